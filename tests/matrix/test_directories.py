"""--dir on each kernel, with both kinds of probe, and real servers' stalls on a slow disk."""

import json
import re
import sys
from functools import cache

import pytest

from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import CloudVolume, Guest, GuestDisk
from ckpttrace.record.preflight import PACKAGED_RECORDER
from tests.matrix.directories import WAYS
from tests.matrix.test_kernels import GUESTS, on
from tests.support.accuracy import report
from tests.support.directories import file_in, worst
from tests.support.paths import TOP

pytestmark = [pytest.mark.live, pytest.mark.timeout(1500)]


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
def test_engines(machine, engines):
    for way, found in engines(machine).items():
        for engine, job in found["jobs"].items():
            file = file_in(found["report"], f"{way}.{engine}")
            print(
                way,
                engine,
                file["bytes_by_way"],
                file["device_bytes"],
                file["sync"]["count"],
                job["sync"]["lat_ns"]["N"],
                file["write_calls"],
                found["taxed"],
                found["report"]["quality"]["lost_by_kind"],
                found["report"]["quality"]["missing_probes"],
            )
    assert 0


@pytest.fixture(scope="module")
def stalls(module_bench):
    disk = GuestDisk("data", 512, CloudVolume(iops=300, megabytes_per_s=5))
    folder = module_bench.path / "stalls"
    return folder, run(folder, Guest(memory_mb=1024, disks=(disk,)), "stalls")


@pytest.mark.lengthy
def test_the_neighbour_that_makes_etcd_log_slow_syncs_is_named(stalls):
    folder, _ = stalls
    import shutil

    shutil.copytree(folder, "/var/tmp/w/stalls", dirs_exist_ok=True)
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
    assert "a child of redis-server" in incident["chain"][-1]
