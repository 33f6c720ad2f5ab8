"""Every way of writing, against fio's own JSON and /proc/diskstats."""

import ctypes
import os

import pytest

from tests.support.accuracy import disk_counts, report, shown
from tests.support.directories import file_in, recording
from tests.support.fio import ENGINES, MB, fio, lay_out

pytestmark = pytest.mark.live
SIZE = 8 * MB


@pytest.fixture(scope="module")
def disk(module_bench):
    return module_bench.disk()


@pytest.fixture
def traced(disk, tmp_path):
    def run(*options):
        """fio's job, the report, and what the kernel counted for the disk."""
        lay_out(disk.path / "file", SIZE)
        disk.settle()
        with recording(tmp_path / "trace", disk.path, options=["--overwrite"]):
            before = disk.stats()
            job = fio(disk.path / "file", SIZE, *options)
            disk.settle()
            counts = disk_counts(before, disk.stats())
        return job, report(tmp_path / "trace"), counts

    return run


@pytest.mark.parametrize("engine", ENGINES)
def test_bytes_and_syncs_are_fio_s_and_the_disk_s(traced, tmp_path, engine):
    job, found, counts = traced(*ENGINES[engine])
    file, (device,) = file_in(found, "file"), found["devices"]
    way = {"mmap": "page-cache", "libaio": "libaio", "io_uring": "io_uring"}.get(
        engine.split("-")[0], "calls"
    )
    assert job["write"]["io_bytes"] == SIZE
    assert file["bytes_by_way"] == {way: SIZE}
    assert file["device_bytes"] == SIZE
    assert {key: device[key] for key in counts} == counts
    assert file["write_calls"] == (0 if engine == "mmap" else job["write"]["total_ios"])
    assert file["direct_bytes"] == SIZE * ("--direct=1" in ENGINES[engine])
    assert ("came by no traced call" in shown(tmp_path / "trace")) == (engine == "mmap")

    theirs = job["write"]["clat_ns"] if "O_SYNC" in engine else job["sync"]["lat_ns"]
    assert file["sync"]["count"] == theirs["N"]
    if theirs["N"]:
        # fio's clock runs from before the call until it is on a CPU again.
        assert theirs["min"] / 2 <= file["sync"]["p50_s"] * 1e9 <= theirs["max"]
        assert file["sync"]["max_s"] * 1e9 <= theirs["max"] * 1.01
        assert file["sync"]["total_s"] * 1e9 == pytest.approx(theirs["mean"] * theirs["N"], rel=0.25)


@pytest.mark.parametrize(("pattern", "low", "high"), [("write", 0.99, 1), ("randwrite", 0, 0.02)])
def test_direct_writes_reach_the_disk_in_the_program_s_order(traced, pattern, low, high):
    _, found, _ = traced(f"--rw={pattern}", "--direct=1", "--end_fsync=1")
    (flush,) = found["flushes"]
    assert low <= file_in(found, "file")["in_order_share"] <= high
    assert low <= flush["detail"]["io"]["sequential_share"] <= high
    assert (flush["written_bytes"], flush["ended_by"]) == (SIZE, "fsync")


def test_the_predicted_saving_is_what_a_sorted_run_saves(traced):
    paced = ("--sync_file_range=write:32", "--end_fsync=1")
    (scattered,), (ordered,) = (traced(f"--rw={rw}", *paced)[1]["flushes"] for rw in ("randwrite", "write"))
    requests = [each["detail"]["io"]["requests"] for each in (scattered, ordered)]
    assert requests[0] > 10 * requests[1]
    assert scattered["detail"]["sorting"]["requests"] == pytest.approx(requests[1], rel=0.25)


def test_syncfs_ends_the_flush_of_every_file(disk, tmp_path):
    with recording(tmp_path / "trace", disk.path):
        for name in "ab":
            (disk.path / name).write_bytes(bytes(2 * MB))
        descriptor = os.open(disk.path, os.O_RDONLY)
        assert ctypes.CDLL(None).syncfs(descriptor) == 0
        os.close(descriptor)
    found = report(tmp_path / "trace")
    assert [(each["path"], each["ended_by"]) for each in found["flushes"]] == [
        ("a", "syncfs"),
        ("b", "syncfs"),
    ]
    assert found["recordings"][0]["sync_of_all"]["count"] >= 1
