"""When a report may say healthy, and the figures that a verdict rests on."""

import errno
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.cli.main import build_parser
from ckpttrace.diagnosis.verdict import judged
from ckpttrace.kernel import cgroup_limits
from ckpttrace.kernel.types import DiskCounts
from ckpttrace.kernel.writeback import limits_at
from ckpttrace.postgres.checkpoint.types import Checkpoint, ServerFigures
from ckpttrace.postgres.settings import page_bytes, settings_at
from ckpttrace.postgres.waits.client_samples import read_client_samples
from ckpttrace.report.prose.summary import overview
from ckpttrace.trace.blocks import make_json_block
from ckpttrace.trace.kinds import Call, IoFlag, Kind, Lost, Op, Role, Span
from ckpttrace.trace.reader import Trace
from tests.support.made_up_server import (
    CHECKPOINTER,
    FILES,
    FLUSHED,
    KB,
    TABLE,
    Server,
    call,
    marks,
    note,
    observe,
    reported,
    request,
)
from tests.support.made_up_traces import SNAPSHOT, START, at, made_up, measure


@pytest.fixture(scope="module")
def healthy():
    report = reported(Server().trace())
    assert report.verdict == "healthy"
    return report


def with_blocks(trace, kind, lines):
    return Trace([*trace.blocks, make_json_block(kind, lines)])


@pytest.mark.parametrize(
    ("kind", "count", "verdict"),
    [(Lost.CALL, 20, "healthy"), (Lost.CALL, 20_000, "unknown"), (Lost.MARK, 1, "unknown")],
)
def test_lost_events(kind, count, verdict):
    report = reported(Server().trace(loss=[{"time": at(3), "kind": kind, "count": count}]))
    assert report.verdict == verdict
    assert ("healthy" in report.verdict_reasons[0]) == (verdict == "healthy")


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"), [(6, 7, "healthy"), (2031, 2032, "healthy"), (0, 2032, "unknown")]
)
def test_the_servers_own_count(healthy, ours, theirs, verdict):
    checkpoint = Checkpoint(number=1, kind="checkpoint", source="trace", causes=[], complete=True)
    checkpoint = replace(
        checkpoint, buffers=ours, server=ServerFigures(buffers=theirs), agrees_with_server=False
    )
    assert judged(replace(healthy, checkpoints=[checkpoint])).verdict == verdict


@pytest.mark.parametrize(("factor", "agreement"), [(1, "exact"), (2, "differs")])
def test_a_trace_without_edges_is_checked_between_its_samples(factor, agreement):
    def sample(writes):
        return {"diskstats": [[0, 0, 0, 0, writes, 0, writes * 16, *[0] * 10]], "totals": [[0, 0, 0, 0]]}

    trace = made_up(10, request=[request(second + 0.5, 0.001) for second in range(10)])
    trace = with_blocks(trace, Kind.SAMPLE, [(at(s), sample(500 + s * factor)) for s in range(2, 9)])
    (device,) = measure(trace).devices
    assert (device.write_requests, device.agreement) == (10, agreement)
    assert device.compared == DiskCounts(write_requests=6, write_bytes=48 * KB, write_merges=0, flushes=0)
    assert ("/proc/diskstats" in reported(trace).verdict_reasons[0]) == (agreement == "differs")


def test_an_idle_server_and_a_gap_in_the_samples_prove_nothing():
    assert reported(made_up(30)).verdict == "unknown"
    notes = [note(second, 500 * second, [(None, 1)]) for second in [*range(15), *range(45, 61)]]
    report = reported(made_up(60, notes=notes))
    assert (report.verdict, report.recordings[0].waits.unsampled_s) == ("unknown", 31)


@pytest.mark.parametrize(("back", "verdict", "unsampled_s"), [(10, "healthy", 0), (13, "unknown", 4)])
def test_the_time_before_a_reconnection_is_neither_busy_nor_waited(back, verdict, unsampled_s):
    notes = [note(second, 500 * second, [(None, 1)]) for second in [*range(10), *range(back, 21)]]
    notes[10]["first"] = True
    report = reported(made_up(20, notes=notes))
    waits = report.recordings[0].waits
    assert (report.verdict, waits.unsampled_s, waits.busy_s) == (verdict, unsampled_s, 20 - unsampled_s)


@pytest.mark.parametrize(
    ("words", "failing"),
    [("trouble", ["trouble"]), ("unknown,trouble", ["trouble", "unknown"]), ("any", [])],
)
def test_fail_on_a_verdict(healthy, words, failing):
    fail_on = build_parser("report").parse_args(["report", "--fail-on", words]).fail_on
    verdicts = ("healthy", "trouble", "unknown")
    assert [each for each in verdicts if fail_on.matches(replace(healthy, verdict=each))] == failing


@pytest.mark.parametrize(
    ("what", "result", "said"),
    [
        (Call.PWRITE, -errno.ENOSPC, "The disk is full."),
        (Call.FALLOCATE, -errno.EDQUOT, "The disk is full."),
        (Call.PWRITE, 4096, "The disk is full."),
        (Call.FSYNC, -errno.EIO, "The storage returned an error."),
        (Call.FALLOCATE, -errno.EOPNOTSUPP, None),
        (Call.SYNC_FILE_RANGE, -errno.ENOSYS, None),
        (Call.PWRITE, -errno.EINTR, None),
    ],
)
def test_a_failed_call_comes_before_any_stall(what, result, said):
    server = Server(
        paused=[(8, 12, [("Lock:relation", 4)])], calls=[call(3, 0.001, what, TABLE, result=result)]
    )
    first = reported(server.trace()).findings[0]
    assert (
        (first.cause, first.summary) == ("storage-error", said) if said else first.cause == "not-checkpoint"
    )


@pytest.mark.parametrize(("op", "causes"), [(Op.WRITE, ["storage-error"]), (Op.DISCARD, [])])
def test_a_failed_request(op, causes):
    report = reported(made_up(9, request=[request(1, 0.001, op=op, flags=IoFlag.ERROR)]))
    assert [each.cause for each in report.findings] == causes


@given(st.lists(st.integers(1, 40_000), min_size=1, max_size=60))
def test_wal_volume_is_the_pages_that_the_lsn_reached(records):
    page, segment, lsn, calls = 8 * KB, 64 * KB, 0, []
    for size in records:
        first, lsn = lsn // page * page, lsn + size
        while first < lsn:
            last = min(-(-lsn // page) * page, (first // segment + 1) * segment)
            row = call(len(calls) / 100, 1e-5, Call.PWRITE, offset=first % segment, result=last - first)
            calls.append(row | {"file": 2 + 8 * (first // segment), "tid": size % 3})
            first = last
    (recording,) = measure(made_up(call=calls)).recordings
    assert recording.wal.volume_bytes == sum(recording.timeline.wal_bytes) == -(-lsn // page) * page
    assert recording.wal.bytes == sum(row["result"] for row in calls)


def test_the_flushers_bytes_are_those_of_its_requests():
    passes = [{"time": at(1), "duration": 10**9, "what": Span.FLUSHER, "reason": 2, "amount": 5000}]
    sent = [request(1.1, 0.001, **FLUSHED), request(1.2, 0.001, **FLUSHED), request(1.3, 0.001)]
    (flusher,) = measure(made_up(span=passes, request=sent)).recordings[0].writeback.flusher
    assert (flusher.reason, flusher.passes, flusher.bytes) == ("periodic", 1, 16 * KB)


def test_the_longest_fsync_is_the_sync_phases_everywhere():
    own = {"tid": CHECKPOINTER, "role": Role.CHECKPOINTER}
    syncs = [call(2.1, 0.2, Call.FSYNC, TABLE, **own), call(3.001, 2, Call.FSYNC, 17, **own)]
    rows = marks(1, 1, 1)
    rows[-1]["time"] = at(6)
    report = measure(made_up(files=[*FILES, (17, 0, "global/pg_control")], call=syncs, mark=rows))
    assert report.checkpoints[0].longest_sync_s == 0.2
    assert overview(report.checkpoints) == [
        "The longest fsync took 200 ms, on base/5/16384.",
        "Outside the sync phase, an fsync of global/pg_control took 2.00 s.",
    ]


def test_a_quota_counts_while_it_is_in_force_and_through_a_volume():
    roots = [{"path": "", "disks": [0], "volumes": [253 << 20]}, {"path": "pg_wal", "disks": [0]}]
    limited = SNAPSHOT | {"roots": roots, "quotas": [{"file": "io.max", "text": "253:0 wbps=32768"}]}
    trace = with_blocks(made_up(10), Kind.SNAPSHOT, [(at(2.5), limited), (at(6.5), SNAPSHOT)])
    ((limit, in_force),) = cgroup_limits.limits(trace, np.array([at(second) for second in range(10)])).items()
    assert (limit.per_s, limit.disks, limit.disk_name) == (32768, (0,), "the volume 253:0 over sda")
    assert np.flatnonzero(in_force).tolist() == [3, 4, 5]


def test_writes_far_beyond_a_quota_were_not_held_by_it():
    def causes(per_s):
        quota = {"quotas": [{"file": "io.max", "text": f"0:0 wbps={per_s}"}]}
        report = reported(Server(usual_waits=[("IO:WALSync", 1)]).trace(snapshot=quota))
        return [each.figures["used_per_s"] / per_s for each in report.findings]

    assert causes(32768) == []
    assert causes(1_900_000) == [pytest.approx(1, abs=0.02)]


def test_a_standbys_progress_is_not_its_primarys():
    def notes(queries):
        return [
            note(s, 900 * min(s, 8), [(None, 1)], standby=True, counters={"xact_commit": queries * s})
            for s in range(20)
        ]

    samples = read_client_samples(notes(500))
    assert (samples.measure, set(samples.progress)) == ("commits", {500})
    assert observe(made_up(20, notes=notes(10))).waits.usual_per_s is None


def test_a_block_size_and_a_cgroups_dirty_limit_come_from_the_snapshot():
    server = SNAPSHOT["server"] | {"variables": {"block_size": 32768, "shared_buffers": 4096}}
    trace = made_up(snapshot={"server": server, "limits": {"cgroup_dirty_ppm": 50_000}})
    sample = {"diskstats": [], "totals": [], "background_threshold_bytes": 2000 << 20}
    trace = with_blocks(trace, Kind.SAMPLE, [(START, sample)])
    assert (page_bytes(trace), settings_at(trace, START)["shared_buffers"]) == (32768, "128MB")
    assert limits_at(trace, START)["cgroup_background_threshold_bytes"] == 100 << 20
