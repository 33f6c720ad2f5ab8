import subprocess
import sys
import time
from pathlib import Path

import pytest

from ckpttrace.errors import Problem
from ckpttrace.lab import disks, workspace

pytestmark = [pytest.mark.live, pytest.mark.alone]

KNOBS = ["queue/scheduler", "bdi/strict_limit", "bdi/max_ratio_fine", "bdi/min_ratio_fine"]
HOLD_A_DISK = """
import sys, time
from pathlib import Path
from ckpttrace.lab import cluster, disks, workspace
with (
    workspace.workspace(Path(sys.argv[1])) as scratch,
    disks.loop_disk(scratch, dirty_limit_bytes=16 << 20) as disk,
    cluster.ScratchCluster(disk.path / "data", home=scratch / "home") as server,
):
    print(disk.name, disk.path, server.pid, flush=True)
    time.sleep(100)
"""


def knobs(name):
    return [Path("/sys/block", name, knob).read_text() for knob in KNOBS]


def attached_under(folder):
    return [f for f in Path("/sys/block").glob("loop*/loop/backing_file") if str(folder) in f.read_text()]


@pytest.mark.parametrize("filesystem", disks.FILESYSTEMS)
def test_a_new_disk_is_quiet(bench, filesystem):
    disk = bench.disk(filesystem)
    before = disk.stats()
    assert f"{disk.device} {disk.path} {filesystem} " in Path("/proc/mounts").read_text()
    time.sleep(1)
    assert disk.stats() == before


def test_the_dirty_limit_forces_writeback_and_is_undone(bench):
    with disks.loop_disk(bench.path) as disk:
        before = knobs(disk.name)
        disk.set_scheduler("mq-deadline")
        disk.set_dirty_limit(8 << 20)
        assert knobs(disk.name) != before
        sectors = disk.stats()[6]
        with (disk.path / "file").open("wb", buffering=0) as file:
            for _ in range(64):
                file.write(bytes(1 << 20))
        assert (disk.stats()[6] - sectors) * 512 > 40 << 20
    assert knobs(disk.name) == before
    assert not attached_under(bench.path)


def test_a_refused_setting_leaves_no_device(bench):
    with pytest.raises(Problem, match="no I/O scheduler elevator"):
        bench.disk(scheduler="elevator")
    with pytest.raises(Problem, match="refused a dirty limit"):
        bench.disk(dirty_limit_bytes=1 << 50)
    assert not attached_under(bench.path)


def test_a_sweep_spares_the_living_and_removes_what_the_dead_left(bench):
    argv = [sys.executable, "-c", HOLD_A_DISK, bench.path]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as owner:
        try:
            name, mount_point, postmaster = owner.stdout.readline().split()
            assert workspace.sweep(bench.path) == []
            assert Path(mount_point).is_mount()
        finally:
            owner.kill()
    assert workspace.sweep(bench.path) == [Path(mount_point).parents[1]]
    assert not Path(mount_point).parents[1].exists()
    assert not attached_under(bench.path)
    assert not Path(f"/proc/{postmaster}/cwd").exists()
    assert Path("/sys/block", name, "bdi/strict_limit").read_text() == "0\n"
