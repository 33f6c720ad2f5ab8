"""--dir on each kernel, with both kinds of probe, and real servers' stalls on a slow disk."""

import json
import re
import sys
from functools import cache

import pytest

from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import CloudVolume, Guest, GuestDisk
from ckpttrace.record.preflight import PACKAGED_RECORDER
from tests.matrix.directories import SIZE, WAYS
from tests.matrix.test_kernels import GUESTS, on
from tests.support.accuracy import report
from tests.support.directories import file_in, worst
from tests.support.fio import ENGINES
from tests.support.paths import TOP

pytestmark = [pytest.mark.live, pytest.mark.timeout(1500)]
OLDEST_LACKS = ["io_uring_submit_req", "io_uring_complete", "msync"]


def run(folder, guest, job):
    folder.mkdir(mode=0o755)
    command = [sys.executable, "-m", "tests.matrix.directories", PACKAGED_RECORDER, job]
    result = run_in_guest(guest, command, shared=folder, env={"PYTHONPATH": str(TOP)}, timeout_s=1200)
    assert result.status == 0, result.output + result.console
    return json.loads((folder / "found.json").read_text())


@pytest.fixture(scope="module")
def engines(module_bench):
    @cache
    def on_kernel(machine):
        folder = module_bench.path / machine
        found = run(folder, Guest(kernel=machine, memory_mb=1024, disks=(GuestDisk("data", 128),)), "engines")
        return {way: found[way] | {"report": report(folder / way)} for way in WAYS}

    return on_kernel


@on("`--dir` counts the bytes and syncs of every fio engine", GUESTS)
def test_engines(machine, engines, record_property):
    for way, found in engines(machine).items():
        missing = found["report"]["quality"]["missing_probes"]
        assert missing == (OLDEST_LACKS if machine == "5.10" else [])
        for engine, job in found["jobs"].items():
            file = file_in(found["report"], f"{way}.{engine}")
            assert file["written_bytes"] == file["device_bytes"] == job["write"]["io_bytes"] == SIZE, engine
            if not (missing and engine in ("mmap", "io_uring")):
                theirs = job["write"]["clat_ns"] if "O_SYNC" in engine else job["sync"]["lat_ns"]
                assert file["sync"]["count"] == theirs["N"], engine
    record_property("tested", "no calls for io_uring or `msync`" if missing else "")


@on("fentry gives the same counts as tracepoints, and spares other programs' calls", GUESTS)
def test_both_kinds_of_probe(machine, engines, record_property):
    def counts(way):
        files = (file_in(engines(machine)[way]["report"], f"{way}.{engine}") for engine in ENGINES)
        keys = (
            "bytes_by_way",
            "write_calls",
            "direct_bytes",
            "synchronous_writes",
            "in_order_share",
            "flushes",
        )
        return [[file["sync"]["count"], *(file[key] for key in keys)] for file in files]

    assert counts("default") == counts("tracepoints")
    # That kernel's BTF does not describe the argument of libaio's calls, so --dir falls back to tracepoints.
    assert [engines(machine)[way]["taxed"] for way in WAYS] == [machine == "5.10", True]
    record_property("tested", "not with `--dir`" if machine == "5.10" else "")


@pytest.fixture(scope="module")
def stalls(module_bench):
    disk = GuestDisk("data", 512, CloudVolume(iops=300, megabytes_per_s=5))
    folder = module_bench.path / "stalls"
    return folder, run(folder, Guest(memory_mb=1024, disks=(disk,)), "stalls")


@pytest.mark.lengthy
def test_the_neighbour_that_makes_etcd_log_slow_syncs_is_named(stalls):
    folder, _ = stalls
    logged = max(map(float, re.findall(r"sync duration of ([\d.]+)s", (folder / "etcd.log").read_text())))
    incident = worst(report(folder / "etcd"))
    assert (incident["cause"], incident["holder"]["name"]) == ("noisy-neighbour", "dd")
    (victim,) = (each for each in incident["victims"] if each["program"] == "etcd")
    assert victim["longest_s"] == pytest.approx(logged, rel=0.1)


@pytest.mark.lengthy
def test_redis_s_snapshot_is_named_by_the_child_that_wrote_it(stalls):
    folder, pids = stalls
    child = int(re.search(r"saving started by pid (\d+)", (folder / "redis.log").read_text())[1])
    incident = worst(report(folder / "redis"))
    assert (incident["cause"], incident["holder"]["pid"]) == ("dirty-backlog", child)
    assert any(each["pid"] == pids["redis"] and each["path"].endswith(".aof") for each in incident["victims"])
    assert f"a child of {pids['redis']}" in incident["chain"][-1]
