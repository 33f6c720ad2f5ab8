"""The checkpoints of any number of log files, on one clock."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import pairwise

from ckpttrace.postgres.checkpoint.types import Checkpoint, FileSync
from ckpttrace.postgres.log.clock import LogClock, Moment
from ckpttrace.postgres.log.events import LogEvent, LogEvents, SyncSummary
from ckpttrace.postgres.log.failures import LoggedError
from ckpttrace.postgres.log.messages import StartingMessage, TooFrequent
from ckpttrace.postgres.log.notices import Notice
from ckpttrace.postgres.log.pairing import SLACK_S, CheckpointPairer, LogLine, PairedLines, deduplicated
from ckpttrace.postgres.log.wording import EARLIER_NAME

_HALF_YEAR_S = 182 * 86400
_AT_FULL_SPEED = {"immediate", "shutdown"}


@dataclass(frozen=True, slots=True)
class LoggedCheckpoint:
    """A checkpoint from a log, not yet numbered, with the details that `Checkpoint` has no field for.

    Two checkpoints that share one of their `stretches` were read from one unbroken part of a file, so no
    other checkpoint can be missing between them. `since_19` says that its `complete` line has flags.
    """

    checkpoint: Checkpoint
    start: Moment | None
    end: Moment | None
    pid: int | None
    stretches: set[int]
    syncs: SyncSummary
    newest_version: float | None = None
    since_19: bool = False


@dataclass(frozen=True, kw_only=True)
class Logs:
    """All the log files together.

    `spans` run from each file's first line to its last. `notes` are warnings about their timestamps.
    """

    files: list[LogEvents]
    checkpoints: list[LoggedCheckpoint]
    too_frequent: list[LogLine[TooFrequent]]
    failures: list[LogLine[LoggedError]]
    notices: list[LogLine[Notice]]
    spans: list[tuple[Moment, Moment]]
    notes: list[str]


def combine(
    files: list[LogEvents],
    *,
    zone: tzinfo | None,
    year: int | None,
    before_s: float,
    near_s: float | None = None,
) -> Logs:
    """Put the files on one timeline, and list each checkpoint once.

    `zone` and `year` are for timestamps that lack them. Without `year`, the logs are taken to be from around
    `near_s`, or else to end before `before_s`.
    """
    before_s = before_s if near_s is None else near_s + _HALF_YEAR_S
    stamps = [event.stamp for log in files for event in log.events if event.stamp]
    stamps += [each.stamp for log in files for each in log.notices if each.stamp]
    clock = LogClock(stamps + [edge for log in files for edge in log.edges], zone, year, before_s)
    pairing = CheckpointPairer()
    spans = []
    notes = []
    notices: list[LogLine[Notice]] = []
    for index, log in enumerate(files):
        placed = zip(log.notices, clock.place(each.stamp for each in log.notices), strict=True)
        notices += [LogLine(each.notice, moment, index) for each, moment in placed]
        events = log.events[::-1] if _newest_first(log.events) else log.events
        moments = clock.place(event.stamp for event in events)
        pairing.add_file(events, moments)
        if untimed := moments.count(None):
            notes.append(
                f"{log.name}: {untimed} of {len(moments)} checkpoint lines have no time that can be read, so "
                "they cannot be placed. Put %m in log_line_prefix, and keep it as the server writes it."
            )
        known = [moment for moment in moments + clock.place(log.edges) if moment]
        if known:
            spans.append((min(known, key=lambda moment: moment.s), max(known, key=lambda moment: moment.s)))
    entries = pairing.checkpoints()
    if odd := sum(map(_disagrees_with_total, entries)):
        notes.append(
            f"The times on the lines of {odd} of {len(entries)} checkpoints are closer together than their "
            "total= says: the clock was changed, or the prefix holds some other time."
        )
    return Logs(
        files=files,
        checkpoints=[
            LoggedCheckpoint(
                _checkpoint(entry),
                entry.start,
                entry.ended,
                entry.pid,
                entry.stretches,
                entry.syncs,
                entry.complete.newest_version if entry.complete else None,
                bool(entry.complete and entry.complete.flags),
            )
            for entry in entries
        ],
        too_frequent=pairing.warnings(),
        failures=pairing.failures(),
        notices=deduplicated(notices),
        spans=spans,
        notes=[*clock.notes, *notes],
    )


def _newest_first(events: list[LogEvent]) -> bool:
    stamps = [event.stamp for event in events if event.stamp]
    times = [stamp.wall - (stamp.offset or 0) for stamp in stamps]
    steps = [later - earlier for earlier, later in pairwise(times)]
    return sum(step < 0 for step in steps) > sum(step > 0 for step in steps) and not _is_ordered_pair(events)


def _is_ordered_pair(events: list[LogEvent]) -> bool:
    """Whether the file is just one `starting` line and its end, which are in order whatever the clock did."""
    return len(events) == 2 and isinstance(events[0].message, StartingMessage)


def _disagrees_with_total(entry: PairedLines) -> bool:
    if not (entry.started and entry.ended and entry.complete):
        return False
    return (entry.complete.figures.total_s or 0) - (entry.ended.s - entry.started.s) > SLACK_S


def _checkpoint(entry: PairedLines) -> Checkpoint:
    """The `complete` line has all the figures, so a checkpoint is complete without its `starting` line."""
    message = entry.complete or entry.starting
    assert message and message.kind
    flags = [EARLIER_NAME.get(flag, flag) for flag in (entry.starting or message).flags]
    figures = entry.complete.figures if entry.complete else None
    checkpoint = Checkpoint(
        number=0,
        kind=message.kind,
        source="log",
        causes=flags,
        complete=figures is not None,
        partial=[] if figures else ["abandoned" if entry.failed else "end-not-seen"],
        paced=_AT_FULL_SPEED.isdisjoint(flags) if flags else None,
        start=entry.start.iso() if entry.start else None,
        start_s=entry.start.epoch if entry.start else None,
        slowest_syncs=[FileSync(name=s.path, path=s.path, seconds=s.seconds) for s in entry.syncs.slowest],
    )
    if figures is None:
        return checkpoint
    return replace(
        checkpoint,
        buffers=figures.buffers,
        write_s=figures.write_s,
        sync_s=figures.sync_s,
        total_s=figures.total_s,
        sync_files=figures.sync_files,
        longest_sync_s=figures.longest_sync_s,
        server=figures,
    )
