"""The checkpoints of any number of log files, on one clock."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import pairwise

from ckpttrace.postgres.checkpoint.types import Checkpoint, FileSync
from ckpttrace.postgres.log.clock import Clock, Moment
from ckpttrace.postgres.log.events import Event, LogEvents, Syncs
from ckpttrace.postgres.log.failures import LoggedError
from ckpttrace.postgres.log.messages import Starting, TooFrequent
from ckpttrace.postgres.log.pairing import SLACK_S, LogLine, PairedLines, Pairing

_HALF_YEAR_S = 182 * 86400
_AT_FULL_SPEED = {"immediate", "fast", "shutdown"}


@dataclass(frozen=True, slots=True)
class Logged:
    """A checkpoint, still to be numbered, with what the report's own record of it has no place for.

    Two checkpoints that share one of their `passes` were seen in one unbroken stretch of a file.
    """

    checkpoint: Checkpoint
    start: Moment | None
    end: Moment | None
    pid: int | None
    passes: set[int]
    syncs: Syncs


@dataclass(frozen=True, kw_only=True)
class Logs:
    """`spans` run from each file's first line to its last. `notes` are warnings about the clock."""

    files: list[LogEvents]
    checkpoints: list[Logged]
    too_frequent: list[LogLine[TooFrequent]]
    failures: list[LogLine[LoggedError]]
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
    """`zone` and `year` serve lines that do not say.

    Without a year, the logs are taken to be from around `near_s`, or else to end before `before_s`.
    """
    before_s = before_s if near_s is None else near_s + _HALF_YEAR_S
    stamps = [event.stamp for log in files for event in log.events if event.stamp]
    clock = Clock(stamps + [edge for log in files for edge in log.edges], zone, year, before_s)
    pairing = Pairing()
    spans = []
    notes = []
    for log in files:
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
            Logged(_checkpoint(entry), entry.start, entry.ended, entry.pid, entry.passes, entry.syncs)
            for entry in entries
        ],
        too_frequent=pairing.warnings(),
        failures=pairing.failures(),
        spans=spans,
        notes=[*clock.notes, *notes],
    )


def _newest_first(events: list[Event]) -> bool:
    stamps = [event.stamp for event in events if event.stamp]
    times = [stamp.wall - (stamp.offset or 0) for stamp in stamps]
    steps = [later - earlier for earlier, later in pairwise(times)]
    return sum(step < 0 for step in steps) > sum(step > 0 for step in steps) and not _pairs_forwards(events)


def _pairs_forwards(events: list[Event]) -> bool:
    """A lone pair in which the start comes first is in order, whatever its clock did in between."""
    return len(events) == 2 and isinstance(events[0].message, Starting)


def _disagrees_with_total(entry: PairedLines) -> bool:
    if not (entry.started and entry.ended and entry.complete):
        return False
    return (entry.complete.figures.total_s or 0) - (entry.ended.s - entry.started.s) > SLACK_S


def _checkpoint(entry: PairedLines) -> Checkpoint:
    """The `complete` line measures the whole checkpoint, so it is complete even if its start is cut off."""
    message = entry.complete or entry.starting
    assert message and message.kind
    flags = entry.starting.flags if entry.starting else message.flags
    figures = entry.complete.figures if entry.complete else None
    checkpoint = Checkpoint(
        number=0,
        kind=message.kind,
        source="log",
        causes=list(flags),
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
