"""top and watch, fed a trace second by second, find the report's stalls."""

from itertools import groupby

import pytest

from ckpttrace.record.live.tracker import Tracker
from ckpttrace.record.live.types import Thresholds
from ckpttrace.record.watch.triggers import Triggers
from ckpttrace.trace.blocks import make_json_block
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import COLUMNS
from tests.support.made_up_server import NEIGHBOUR, reported
from tests.support.made_up_sessions import Episode, Sessions, disk_hog, locked
from tests.support.made_up_traces import SECOND, START, at, made_up, rows_block
from tests.support.paths import TRACES


def steps(trace, monkeypatch):
    monkeypatch.setattr("ckpttrace.record.live.stalls._DUTY", 1e9)
    tracker, blocks = (
        Tracker(),
        [block for block in trace.blocks if block.kind < Kind.CALL and block.kind != Kind.END],
    )
    for kind in (Kind.CALL, Kind.REQUEST, Kind.WAIT, Kind.USAGE, Kind.WORK):
        rows = [dict(zip(COLUMNS[kind], row, strict=True)) for row in trace.table(kind).rows(*COLUMNS[kind])]
        blocks += [rows_block(kind, list(own)) for _, own in groupby(rows, lambda row: row["time"] // SECOND)]
    for second in range(1, (trace.end - START) // SECOND + 1):
        blocks.append(make_json_block(Kind.SAMPLE, [(at(second) - 1, {"diskstats": [], "totals": []})]))
    return [step for block in sorted(blocks, key=lambda block: block.first) if (step := tracker.add(block))]


@pytest.mark.parametrize(
    ("server", "words"),
    [
        (Sessions(episodes=[Episode(4, 7, locked(8))]), "the session migrate (pid 50)"),
        (disk_hog(NEIGHBOUR), "the program rsync (pid 900)"),
    ],
)
def test_a_stall_its_holder_and_its_trigger(server, words, monkeypatch):
    trace, triggers = server.trace(), Triggers(Thresholds(fsync_s=None, wal_flush_s=None, stall_s=2))
    found, (incident,) = steps(trace, monkeypatch), reported(trace).incidents
    assert [step.stalled_s for step in found] == [0, 0, 0, 0, 1, 2, 3, 0, 0, 0, 0, 0]
    assert (found[-1].stalled_by_holder, found[-1].holder) == ({incident.holder.kind: 3}, incident.holder)
    fired = [(each.text, each.new) for step in found for each in triggers.check(step)]
    assert fired == [(f"clients had been stalled for {n}.0 s by {words}", n == 2) for n in (2, 3)]


def test_pauses_add_up(monkeypatch):
    pauses = [Episode(second + 0.2, second + 0.4, locked(8)) for second in range(3, 8)]
    assert steps(Sessions(episodes=pauses).trace(), monkeypatch)[-1].stalled_by_holder == {
        "session": pytest.approx(1)
    }


def test_no_stall_is_0_and_no_sample_is_unknown(monkeypatch):
    assert steps(Sessions().trace(), monkeypatch)[-1].stalled_by_holder == {}
    assert steps(made_up(5), monkeypatch)[-1].stalled_by_holder is None


@pytest.mark.parametrize("name", ["stall.data", "waits.data"])
def test_putting_off_calm_steps_changes_no_stall(name, monkeypatch):
    def stalls():
        tracker = Tracker()
        found = [step for block in Trace.open(TRACES / name).blocks if (step := tracker.add(block))]
        return [step.stalled_s for step in found], found[-1].stalled_by_holder

    monkeypatch.setattr("ckpttrace.record.live.stalls._DUTY", 1e9)
    thrifty = stalls()
    monkeypatch.setattr("ckpttrace.record.live.stalls._PUT_OFF", 0)
    assert thrifty == stalls()
    assert thrifty[1]


def test_a_stall_in_steps_that_seemed_calm_is_still_counted(monkeypatch):
    monkeypatch.setattr("ckpttrace.record.live.calm.Calm.check", lambda self, sums: True)
    found = steps(Sessions(episodes=[Episode(4, 5, locked(8))]).trace(), monkeypatch)
    assert (found[4].stalled_by_holder, found[-1].stalled_by_holder) == ({}, {"session": 1})
