"""A cgroup's limits and dm-multipath, which only a guest may set up."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from ckpttrace.kernel import cgroup_limits as quotas
from ckpttrace.lab.cluster import stock_bindir
from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import Guest, GuestDisk
from ckpttrace.record.preflight import PACKAGED_RECORDER
from ckpttrace.trace.reader import Trace
from tests.matrix.machine import make_clusters
from tests.support.accuracy import report

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def folder(module_bench):
    clusters, folder = module_bench.path / "clusters", module_bench.path / "job"
    make_clusters(clusters, {"buffered": stock_bindir()})
    folder.mkdir(mode=0o755)
    for part in ("storage.sh", "session.sh", "limits.sh"):
        shutil.copy(Path(__file__).with_name(part), folder)
    disks = (
        GuestDisk("data", 128, contents=clusters),
        *(GuestDisk(name, 96, filesystem=None) for name in ("lower", "path")),
    )
    guest = Guest(memory_mb=1024, disks=disks, modules=("dm_multipath", "dm_round_robin"))
    result = run_in_guest(guest, ["bash", "limits.sh", PACKAGED_RECORDER, stock_bindir()], shared=folder)
    assert result.status == 0, result.output + result.console
    return folder


def test_a_read_on_dm_multipath_counts_once(folder):
    (device,) = (each for each in report(folder / "trace")["devices"] if each["name"].startswith("dm-"))
    assert sum(each["read_requests"] for each in device["traffic"]) == 100


def test_a_quota_on_a_logical_volume_is_found(folder):
    trace = Trace.open(folder / "trace")
    (limit,) = quotas.limits(trace, np.array([trace.start, trace.end]))
    volume = (folder / "volume").read_text().strip()
    assert (limit.per_s, limit.disk_name) == (50_000_000, f"the volume {volume} over vdb")


def test_the_cgroups_dirty_limit_is_the_kernels(folder):
    limits = report(folder / "trace")["recordings"][0]["limits"]
    kernels = int(re.search(r"WbDirtyThresh: *(\d+) kB", (folder / "wb_stats").read_text())[1]) << 10
    assert limits["cgroup_dirty_threshold_bytes"] == pytest.approx(kernels, rel=0.1)
    assert limits["dirty_threshold_bytes"] > 3 * kernels
