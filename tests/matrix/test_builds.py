"""The recorder where a kernel is not the one it was built on."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from ckpttrace.record.preflight import PACKAGED_RECORDER


def tried_with(tmp_path, tracepoint, other, options=("--try-kernel",)):
    """The first status line of a copy of the recorder in which one program asks for another tracepoint."""
    assert len(tracepoint) >= len(other)
    other = other.ljust(len(tracepoint), "\0")
    copy = Path(shutil.copy(PACKAGED_RECORDER, tmp_path))
    copy.write_bytes(
        PACKAGED_RECORDER.read_bytes().replace(f"/{tracepoint}\0".encode(), f"/{other}\0".encode())
    )
    done = subprocess.run([copy, *options, "--status-fd", "1"], capture_output=True, text=True)
    return json.loads(done.stdout.splitlines()[0])


@pytest.mark.live
@pytest.mark.parametrize("other", ["writeback_never", "writeback_lazytime"], ids=["absent", "refused"])
def test_an_optional_probe_that_does_not_fit_is_named(tmp_path, other):
    tried = tried_with(tmp_path, "balance_dirty_pages", other)
    assert other in tried["missing"]
    assert "block_rq_issue" in {probe["name"] for probe in tried["attached"]}


@pytest.mark.live
@pytest.mark.parametrize(("filesystem", "named"), [("ext4", False), ("xfs", True)])
def test_a_filesystem_s_probe_is_missed_only_on_that_filesystem(bench, tmp_path, filesystem, named):
    cluster = bench.cluster(bench.disk(filesystem))
    options = ["-p", str(cluster.pid), "-d", "0.1", "-o", tmp_path / "trace"]
    ready = tried_with(tmp_path, "xfs_log_force", "xfs_not_there", options)
    assert ready["missing"] == ["xfs_not_there"] * named


@pytest.mark.live
def test_without_a_probe_that_the_counts_need_there_is_no_recording(tmp_path):
    tried = tried_with(tmp_path, "block_rq_merge", "no_such_thing_")
    assert tried["event"] == "error"
    assert "refused the BPF programs" in tried["message"]


@pytest.mark.live
@pytest.mark.parametrize("usable", [True, False], ids=["as built", "refused"])
def test_direct_reads_are_used_where_the_kernel_takes_them(tmp_path, usable):
    copy = Path(shutil.copy(PACKAGED_RECORDER, tmp_path))
    if not usable:  # a function that the kernel has, and lets no program call
        copy.write_bytes(copy.read_bytes().replace(b"bpf_rdonly_cast\0", b"vfs_fsync_range\0"))
    tried = json.loads(subprocess.check_output([copy, "--try-kernel", "--status-fd", "1"]))
    offered = b"\0bpf_rdonly_cast\0" in Path("/sys/kernel/btf/vmlinux").read_bytes()
    assert tried["direct_reads"] == (usable and offered)
    assert "writeback_start" not in tried["missing"]
