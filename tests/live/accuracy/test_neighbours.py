"""Whose buffered writes the kernel's flusher sent."""

import subprocess

import numpy as np
import pytest

from ckpttrace.kernel.usage import dirtiers
from ckpttrace.trace.kinds import Kind, Owner, Role, Span
from ckpttrace.trace.reader import Trace
from tests.support.accuracy import QUIET, recording

pytestmark = pytest.mark.live


@pytest.mark.parametrize("filesystem", ["ext4", "xfs"])
def test_each_program_gets_the_bytes_of_the_files_that_it_dirtied(bench, filesystem, tmp_path):
    disk = bench.disk(filesystem)
    cluster = bench.cluster(disk, settings=QUIET)
    subprocess.run(["sync", "-f", disk.path], check=True)
    with recording(cluster, tmp_path / "trace", "--no-sql"):
        subprocess.run(["dd", "if=/dev/zero", f"of={disk.path}/large", "bs=1M", "count=8"], check=True)
        subprocess.run(["tee", *(disk.path / f"small{n}" for n in range(16))], input=b"x" * 4096, check=True)
        subprocess.run(["sync", "-f", disk.path], check=True)

    trace = Trace.open(tmp_path / "trace")
    sent = trace.table(Kind.REQUEST, where=lambda r: (r.owner == Owner.NEIGHBOUR) & (r.role == Role.KWORKER))
    tids = dirtiers(trace.table(Kind.SPAN, where=lambda spans: spans.what == Span.DIRTIED), sent)
    written = {trace.tasks[tid].comm: sent.bytes[tids == tid].sum() for tid in np.unique(tids).tolist()}
    # A request that merges two files counts with the first.
    assert written["dd"] == pytest.approx(8 << 20, rel=0.2)
    assert set(written) <= {"dd", "tee"}
