"""Names outlive a snapshot, or a call that spans one would have neither role nor file."""

import pytest

from ckpttrace.trace.blocks import json_lines
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from tests.support.accuracy import recording
from tests.support.commands import load, until

pytestmark = pytest.mark.live


def test_a_process_that_is_busy_at_one_snapshot_is_still_known_after_the_next(bench, tmp_path):
    cluster, path = bench.cluster(bench.disk()), tmp_path / "trace"
    cluster.pgbench("-i", "-q")

    def snapshot(name):
        """A new tablespace brings one at once. Returns its time, once the recorder is well past it."""
        before = len(Trace.open(path).snapshots)
        cluster.sql(f"CREATE TABLESPACE {name} LOCATION '{cluster.make_directory(bench.path / name)}'")
        until(lambda: len(Trace.open(path).snapshots) > before, every_s=0.1)
        taken = Trace.open(path).snapshots[before].time
        until(lambda: Trace.open(path).end > taken + 1e8, every_s=0.1)
        return taken

    clients = "SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'"
    with recording(cluster, path, "--no-sql"):
        with load(cluster, "-R500"):
            until(lambda: cluster.value("SELECT count(*) FROM pgbench_history"))
            snapshot("busy")
            backend = cluster.value(clients)
        until(lambda: not cluster.sql(clients))
        idle = snapshot("idle")
    trace = Trace.open(path)
    lines = (line for block in trace.blocks if block.kind == Kind.TASK for line in json_lines(block))
    assert any(f'"pid":{backend},' in text for time, text in lines if time >= idle)
