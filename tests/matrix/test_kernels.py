"""On each kernel, every probe attaches and agrees with a second source."""

import numpy as np
import pytest

from ckpttrace.lab.guest.kernels import ARM64, SUITES
from ckpttrace.postgres.waits.rounds import SampledWaits
from ckpttrace.trace.kinds import Call, CallFlag, IoFlag, Kind, Mark, Role, Span
from tests.matrix.machine import MACHINES, OPTIONS, stacks_on
from tests.matrix.results import written
from tests.matrix.workload import PAGE

pytestmark = [pytest.mark.live, pytest.mark.timeout(1500)]
GUESTS = [*SUITES]  # they run the host's programs
ALL_GUESTS = [*GUESTS, *ARM64]
PREEMPTS_PROGRAMS = "newest"
# The flags of a CHECKPOINT command: CHECKPOINT_IMMEDIATE, _FORCE, _WAIT and _REQUESTED.
COMMANDED = 0x4 | 0x8 | 0x20 | 0x40
WITHOUT_FENTRY = {"arm64-6.1"}


def on(row, machines=MACHINES):
    marks = {machine: pytest.mark.supports("Kernels", row, column=machine) for machine in machines}
    return pytest.mark.parametrize("machine", [pytest.param(m, marks=mark) for m, mark in marks.items()])


@on("Every probe attaches, and nothing is lost but what the kernel [skips](#skipped-programs)")
def test_nothing_is_missing(machine, run, record_property):
    quality = run.buffered.report["quality"]
    skipped = quality["lost_by_kind"].get("skipped", 0)
    record_property("tested", run.release + f", {skipped} skipped" * bool(skipped))
    assert (quality["missing_probes"], quality["lost_events"], quality["truncated"]) == ([], skipped, False)
    assert skipped <= (quality["events"] / 1000 if machine == PREEMPTS_PROGRAMS else 0)
    assert run.buffered.trace.snapshots[-1].missing == []
    assert skipped or quality["attributed_share"] > 0.98


@on("System calls are traced with fentry where the kernel takes it", ALL_GUESTS)
def test_ways_of_attaching(machine, run, record_property):
    record_property("tested", "tracepoints only" * (machine in WITHOUT_FENTRY))
    for name in ("buffered", "direct"):
        session, options = getattr(run, name), OPTIONS.get((machine, name), [])
        kinds = {probe["name"]: probe["kind"] for probe in session.attached}
        fentry = machine not in WITHOUT_FENTRY and "--no-fentry" not in options
        assert kinds["sys_enter_pwrite64"] == ("fentry" if fentry else "syscall")
        assert session.trace.snapshots[-1].server.probes == ("uprobes" if "--no-usdt" in options else "usdt")


@on("Every request's completion is seen", ALL_GUESTS)
def test_completions(machine, run):
    for session in (run.buffered, run.direct):
        requests = session.trace.table(Kind.REQUEST)
        unseen = requests[requests.flags & IoFlag.END_UNSEEN != 0]
        assert len(requests) > 100
        assert len(unseen) <= session.report["quality"]["lost_by_kind"].get("skipped", 0)


@on("Checkpoints are those in the server's log")
def test_checkpoints(machine, run):
    for session in (run.buffered, run.direct):
        for (round_, checkpoint), line in zip(session.of(), session.log, strict=True):
            assert checkpoint["complete"]
            assert checkpoint["buffers"] == line["buffers"] >= round_.pages * len(round_.stacks)
            assert checkpoint["sync_files"] == line["sync_files"]
            # An emulated CPU can be held up between a probe and the server's own reading of the clock.
            assert checkpoint["total_s"] == pytest.approx(line["total_s"], abs=0.5)


@on("The probes read the server's arguments and its buffers' numbers")
def test_arguments(machine, run):
    for session in (run.buffered, run.direct):
        trace = session.trace
        marks, calls = trace.table(Kind.MARK), trace.table(Kind.CALL)
        assert marks.a[marks.what == Mark.START].tolist() == [COMMANDED] * len(session.log)
        buffers = [line["buffers"] for line in session.log]
        if trace.snapshots[-1].server.probes == "usdt":
            listed = marks.a[marks.what == Mark.LISTED].tolist()
            # The log counts the pages of the commit log too.
            assert all(0 <= logged - ours <= 3 for logged, ours in zip(buffers, listed, strict=True))
        tables = calls[np.isin(calls.file, [session.file_of(stack) for stack in session.rounds[-1].stacks])]
        writes = tables[
            (tables.role == Role.CHECKPOINTER) & np.isin(tables.call, [Call.PWRITE, Call.PWRITEV])
        ]
        # Nothing is evicted, so each page keeps a buffer of its own.
        places = set(zip(writes.file, writes.offset, strict=True))
        assert len(set(writes.buffer)) == len(places) > 100 and writes.buffer.min() >= 0
        assert set(writes.flags) == {CallFlag.DIRECT if session is run.direct else 0}


@on("`sync_file_range` sends the pages")
def test_hints(machine, run):
    ((round_, checkpoint),) = run.buffered.of(kind="hinted")
    assert checkpoint["io"]["sync_file_range_calls"] >= round_.pages * len(round_.stacks) // 32
    senders = {(one["who"], one["how"]): one["bytes"] for one in checkpoint["io"]["submitters"]}
    in_place = sum(stack.filesystem != "btrfs" for stack in round_.stacks)
    taken = min(
        senders.get(("flusher", "periodic"), 0), 32 * PAGE
    )  # it can come between a write and its hint
    left = left_by_range_syncs(run.buffered.trace)
    assert senders["checkpointer", "sync_file_range"] + taken + left >= round_.pages * PAGE * in_place


def left_by_range_syncs(trace):
    """Bytes that an fsync sent from where a range begins inside a memory page, as it can if pages are large.

    sync_file_range passes over such a page while the previous range's part of it is still being written.
    """
    calls, pieces = trace.table(Kind.CALL), trace.table(Kind.PIECE)
    inside = calls.offset % trace.snapshots[-1].limits["page_bytes"] != 0
    ranges = calls[(calls.call == Call.SYNC_FILE_RANGE) & inside]
    late = pieces[(pieces.call == Call.FSYNC) & (pieces.time > ranges.time.min(initial=trace.end))]
    starts = set(zip(ranges.file, ranges.offset, strict=True))
    return PAGE * len(starts.intersection(zip(late.file, late.offset, strict=True)))


@on("Flusher passes and dirty throttling", ALL_GUESTS)
def test_a_tight_dirty_limit(machine, run):
    ((round_, checkpoint),) = run.buffered.of(kind="squeezed")
    flushed = sum(one["bytes"] for one in checkpoint["io"]["submitters"] if one["who"] == "flusher")
    assert flushed > round_.pages * PAGE
    assert sum(one["bytes"] for one in run.buffered.writeback["flusher"]) >= flushed
    assert "background" in {one["reason"] for one in run.buffered.writeback["flusher"]}

    # The kernel sleeps for at most 200 ms at a time, and does so inside the write call.
    trace = run.buffered.trace
    spans, calls = trace.table(Kind.SPAN), trace.table(Kind.CALL)
    pauses = spans[spans.what == Span.THROTTLE]
    assert run.buffered.writeback["throttling"]["count"] == len(pauses) > 0
    for tid, time, duration in zip(pauses.tid, pauses.time, pauses.duration, strict=True):
        assert 0 < duration <= 200_000_000
        (end,) = calls.end[(calls.tid == tid) & (calls.time <= time) & (calls.end >= time)]
        assert end >= time + duration - 10_000_000  # less a tick


@on("ext4's commits are those that jbd2 counts")
def test_journal_commits(machine, run):
    assert run.buffered.writeback["journal_commits"]["count"] == run.buffered.counted(r"info:(\d+)") > 0


@on("xfs's log forces are those that it counts")
def test_log_forces(machine, run):
    theirs = run.buffered.counted(r"stats:log \d+ \d+ \d+ (\d+)")
    # Its counter leaves out a few that nobody waits for. In old kernels, two of the forces in the closing
    # freeze of each filesystem follow each other as a force and its echo do, and count as one.
    freezes = sum(stack.filesystem == "xfs" for stack in stacks_on(machine))
    assert 0 < theirs - freezes <= run.buffered.writeback["log_forces"] <= theirs * 1.25


@on("Another program that dirties a file is named")
def test_who_dirtied(machine, run):
    trace = run.buffered.trace
    spans = trace.table(Kind.SPAN)
    spans = spans[spans.what == Span.DIRTIED]
    by_dd = {
        int(file) for tid, file in zip(spans.tid, spans.amount, strict=True) if trace.tasks[tid].comm == "dd"
    }
    assert by_dd >= {run.buffered.file_of(stack) for stack in stacks_on(machine) if stack.disks}


@on("Sleeps have their wait event and the kernel's reason", ALL_GUESTS)
def test_waits(machine, run):
    trace = run.buffered.trace
    instants = SampledWaits.of(trace).processes(trace.start, trace.end, 10_000)
    seen = {(each.event, each.kernel) for processes in instants.values() for each in processes}
    assert ("IPC:CheckpointDone", None) in seen
    assert {kernel for event, kernel in seen if event.startswith("IO:")} & {
        "page-writeback",
        "journal-commit",
    }
    wakers = {trace.labels[who].role for who in trace.table(Kind.WAKE).who.tolist()}
    assert Role.CHECKPOINTER in wakers and trace.table(Kind.USAGE).resident.any()


@on("A missing probe is named, and its figures are unknown", ALL_GUESTS)
def test_without_the_journal_s_tracepoints(machine, run):
    assert run.direct.report["quality"]["missing_probes"] == ["jbd2_start_commit", "jbd2_end_commit"]
    assert run.direct.writeback["journal_commits"] is None


@on("Writes on a disk under dm-crypt count once", ALL_GUESTS)
def test_copies(machine, run):
    session = run.buffered
    (stack,) = (stack for stack in stacks_on(machine) if stack.name == "beside")
    (upper,), lower = map(written, session.holders(stack)), written(session.devices[session.disk("beside0")])
    assert lower["copy"] >= upper["checkpoint"] + upper["data"]
    assert lower.keys() <= {"copy", "journal", "metadata"}
