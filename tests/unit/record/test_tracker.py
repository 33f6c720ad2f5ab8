"""A recorded trace, fed block by block, must give the report's figures."""

import pytest

from ckpttrace.record.live.tracker import Tracker
from ckpttrace.record.live.types import Thresholds
from ckpttrace.record.watch.triggers import Triggers
from ckpttrace.trace.reader import Trace
from tests.support.made_up_traces import measure
from tests.support.paths import TRACES

RECORDED = TRACES / "format-1.data"


@pytest.fixture(scope="module")
def trace():
    return Trace.open(RECORDED)


@pytest.fixture(scope="module")
def steps(trace):
    tracker = Tracker()
    return [step for block in trace.blocks if (step := tracker.add(block))]


def test_checkpoints(trace, steps):
    whole = measure(trace).checkpoints
    ended = [checkpoint for step in steps for checkpoint in step.ended]
    assert whole
    for ours, theirs in zip(ended, whole, strict=True):
        assert (ours.causes, ours.buffers) == (theirs.causes, theirs.server.buffers)
        assert (ours.phase_s["write"], ours.phase_s["sync"]) == (theirs.write_s, theirs.sync_s)
        for name in ("bytes_per_request", "sequential_share", "merge_rate", "peak_backlog_bytes"):
            assert getattr(ours, name) == getattr(theirs.io, name)


def test_events_and_wal_flushes(trace, steps):
    report = measure(trace)
    flushes = [duration for step in steps for duration in step.operations["wal_flush"].duration.tolist()]
    assert sum(step.events for step in steps) == report.quality.events
    assert len(flushes) == report.recordings[0].wal.flush.count > 0
    assert sum(flushes) / 1e9 == report.recordings[0].wal.flush.total_s


@pytest.mark.parametrize(("factor", "fired"), [(0.999, ["slow-wal-flush"]), (1.001, [])])
def test_a_trigger_fires_at_its_threshold(trace, steps, factor, fired):
    longest = measure(trace).recordings[0].wal.flush.max_s
    triggers = Triggers(Thresholds(fsync_s=None, wal_flush_s=longest * factor, stall_s=None))
    assert [trigger.name for step in steps for trigger in triggers.check(step)] == fired
