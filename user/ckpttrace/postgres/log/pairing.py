"""Join `starting` and `complete` lines into checkpoints, each once, however the files overlap."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ckpttrace.postgres.log.clock import Moment
from ckpttrace.postgres.log.events import LogEvent, SyncSummary
from ckpttrace.postgres.log.failures import LoggedError
from ckpttrace.postgres.log.limits import Comparisons
from ckpttrace.postgres.log.messages import CompleteMessage, StartingMessage, TooFrequent
from ckpttrace.postgres.log.notices import Notice

# Two log destinations give one message timestamps that differ by at most a rounding to seconds.
SAME_LINE_S = 1.0
# The smallest checkpoint_timeout. A `starting` line this much earlier than `total=` implies belongs to an
# earlier checkpoint.
SLACK_S = 30.0

_Message = TypeVar("_Message", TooFrequent, LoggedError, Notice)


@dataclass(slots=True)
class PairedLines:
    """The lines of one checkpoint.

    `stretches` numbers the parts of the input in which it was seen. A new stretch begins with each file, and
    wherever time jumps back or a mail's quoting changes. Only another stretch can repeat a checkpoint.
    """

    pid: int | None
    stretches: set[int]
    starting: StartingMessage | None = None
    started: Moment | None = None
    complete: CompleteMessage | None = None
    ended: Moment | None = None
    syncs: SyncSummary = field(default_factory=SyncSummary)
    failed: bool = False

    @property
    def start(self) -> Moment | None:
        if self.started or not self.ended or not self.complete:
            return self.started
        return self.ended.plus(-(self.complete.figures.total_s or 0))


@dataclass(frozen=True, slots=True)
class LogLine(Generic[_Message]):
    """A message that is no part of a checkpoint."""

    message: _Message
    moment: Moment | None
    stretch: int


class CheckpointPairer:
    def __init__(self) -> None:
        self._entries: list[PairedLines] = []
        self._warnings: list[LogLine[TooFrequent]] = []
        self._failures: list[LogLine[LoggedError]] = []
        self._stretch = 0

    def add_file(self, events: list[LogEvent], moments: list[Moment | None]) -> None:
        """Take one file's events, oldest first."""
        running: dict[int | None, PairedLines] = {}
        since_panic = len(self._entries)
        self._stretch += 1
        previous: LogEvent | None = None
        latest: Moment | None = None
        for event, moment in zip(events, moments, strict=True):
            if (
                event == previous
                and event.stamp
                and not isinstance(event.message, SyncSummary | TooFrequent | LoggedError)
            ):
                continue  # Starts and ends alternate, so a log collector sent this line twice.
            if (moment and latest and moment.s < latest.s) or (
                previous and event.quote_depth != previous.quote_depth
            ):
                self._stretch += 1
            previous, latest = event, moment or latest
            message, entry = event.message, running.get(event.pid)
            if isinstance(message, TooFrequent):
                self._warnings.append(LogLine(message, moment, self._stretch))
            elif isinstance(message, LoggedError):
                self._failures.append(LogLine(message, moment, self._stretch))
                # Without pids, only a PANIC is known to end the checkpoint.
                if message.panic:
                    for each in self._entries[since_panic:]:
                        each.failed |= running.get(each.pid) is each
                    since_panic = len(self._entries)
                elif entry and event.pid:
                    entry.failed = True
            elif isinstance(message, StartingMessage):
                if message.kind or not (entry and entry.starting and entry.starting.kind):
                    running[event.pid] = self._new(event.pid, message, moment)
            elif isinstance(message, SyncSummary):
                running[event.pid] = entry = entry or self._new(event.pid)
                entry.syncs.add(message)
            else:
                running.pop(event.pid, None)
                if not entry or not _is_same_checkpoint(entry, message, moment):
                    entry = self._new(event.pid)
                entry.complete, entry.ended = message, moment

    def checkpoints(self) -> list[PairedLines]:
        """Every checkpoint once, by start. Those with no time come last, in the order read."""
        finished = _without_repeats([entry for entry in self._entries if entry.complete])
        unfinished = [entry for entry in self._entries if entry.starting and not entry.complete]
        kept = {id(entry) for entry in finished + _unmatched_starts(unfinished, finished)}
        return sorted(
            (entry for entry in self._entries if id(entry) in kept),
            key=lambda entry: entry.start.s if entry.start else float("inf"),
        )

    def warnings(self) -> list[LogLine[TooFrequent]]:
        return deduplicated(self._warnings)

    def failures(self) -> list[LogLine[LoggedError]]:
        return deduplicated(self._failures)

    def _new(
        self, pid: int | None, starting: StartingMessage | None = None, at: Moment | None = None
    ) -> PairedLines:
        self._entries.append(PairedLines(pid, {self._stretch}, starting, at))
        return self._entries[-1]


def deduplicated(lines: list[LogLine[_Message]]) -> list[LogLine[_Message]]:
    """Drop the copies of overlapping files: keep each message as often as any one stretch has it."""
    seen: dict[object, dict[int, list[LogLine[_Message]]]] = defaultdict(lambda: defaultdict(list))
    for line in lines:
        seen[int(line.moment.s) if line.moment else None, line.message][line.stretch].append(line)
    return [line for stretches in seen.values() for line in max(stretches.values(), key=len)]


def _is_same_checkpoint(entry: PairedLines, complete: CompleteMessage, ended: Moment | None) -> bool:
    if entry.starting and entry.starting.kind not in (None, complete.kind):
        return False
    if not entry.started or not ended:
        return True
    total_s = complete.figures.total_s or 0
    late_s = entry.started.s - (ended.s - total_s)
    clocks_changed = ended.offset is None and abs(abs(late_s) - 3600) <= 2
    return clocks_changed or -SLACK_S <= late_s <= total_s + SAME_LINE_S


def _without_repeats(entries: list[PairedLines]) -> list[PairedLines]:
    """Merge the copies of each checkpoint.

    An idle server can log the same figures twice in one second, so a copy must come from another stretch.
    """
    kept: list[PairedLines] = []
    index: dict[object, list[PairedLines]] = defaultdict(list)
    comparisons = Comparisons(len(entries))
    for entry in sorted(entries, key=lambda entry: -_precision(entry.ended)):
        duplicate = next(_duplicates(entry, index, comparisons), None)
        if duplicate is None:
            kept.append(entry)
            index[entry.complete, int(entry.ended.s) if entry.ended else None].append(entry)
            index[entry.complete, _clock(entry.ended)].append(entry)
            continue
        duplicate.stretches |= entry.stretches
        if not duplicate.starting:
            duplicate.starting = entry.starting
            duplicate.started = entry.started if _clock(entry.started) == _clock(duplicate.ended) else None
        if entry.syncs.count > duplicate.syncs.count:
            duplicate.syncs = entry.syncs
    return kept


def _duplicates(
    entry: PairedLines, index: dict[object, list[PairedLines]], comparisons: Comparisons
) -> Iterator[PairedLines]:
    """The entries of other stretches that have the same figures at the same time.

    If the times cannot be compared, equal figures suffice, provided that they include an LSN or buffers.
    """
    assert entry.complete

    def elsewhere(when: int | str) -> list[PairedLines]:
        same = index.get((entry.complete, when), ())
        comparisons.spend(len(same))
        return [other for other in same if other.stretches.isdisjoint(entry.stretches)]

    if entry.ended:
        for second in range(int(entry.ended.s) - 1, int(entry.ended.s) + 2):
            for other in elsewhere(second):
                close = other.ended and abs(other.ended.s - entry.ended.s) <= _same_within(
                    entry.ended, other.ended
                )
                if close and _same_process(entry, other):
                    yield other
    if entry.complete.lsn or entry.complete.figures.buffers:
        for clock in ("placed", "unplaced", "none"):
            if clock == "none" or clock != _clock(entry.ended):
                yield from elsewhere(clock)


def _unmatched_starts(unfinished: list[PairedLines], finished: list[PairedLines]) -> list[PairedLines]:
    """Join each `starting` line to the checkpoint that another file completes. Returns those left over."""
    timed = sorted(((entry.start.s, entry) for entry in finished if entry.start), key=lambda pair: pair[0])
    times = [time for time, _ in timed]
    left: list[PairedLines] = []
    left_at: dict[int, list[PairedLines]] = defaultdict(list)
    comparisons = Comparisons(len(unfinished) + len(finished))
    for entry in unfinished:
        assert entry.starting
        if at := entry.started:
            near = timed[bisect_left(times, at.s - SLACK_S) : bisect_right(times, at.s + SLACK_S)]
            others = [other for _, other in sorted(near, key=lambda pair: abs(pair[0] - at.s))]
            others += [other for second in (-1, 0, 1) for other in left_at[int(at.s) + second]]
            comparisons.spend(len(others))
            if any(_takes_start(other, entry) for other in others):
                continue
            left_at[int(at.s)].append(entry)
        if entry.starting.kind:
            left.append(entry)
    return left


def _takes_start(other: PairedLines, lone: PairedLines) -> bool:
    """Whether `lone`, a start without an end, is the start of `other`. If `other` lacks it, it is added."""
    assert lone.started
    if not _same_process(other, lone):
        return False
    if other.starting:
        if other.starting != lone.starting or other.stretches & lone.stretches:
            return False
        return not other.started or abs(other.started.s - lone.started.s) <= _same_within(
            other.started, lone.started
        )
    if not other.complete or not _is_same_checkpoint(lone, other.complete, other.ended):
        return False
    other.starting, other.started = lone.starting, lone.started
    other.stretches |= lone.stretches
    if other.syncs.count != other.complete.figures.sync_files:
        other.syncs.add(lone.syncs)
    return True


def _same_process(one: PairedLines, other: PairedLines) -> bool:
    return one.pid is None or other.pid is None or one.pid == other.pid


def _same_within(one: Moment, other: Moment) -> float:
    """How far two timestamps of one line can differ. A log collector's is a little after the server's."""
    return 0.05 if one.s % 1 and other.s % 1 else SAME_LINE_S


def _clock(moment: Moment | None) -> str:
    return "none" if moment is None else "unplaced" if moment.offset is None else "placed"


def _precision(moment: Moment | None) -> int:
    """A rank for choosing among copies: a known zone counts most, then a fraction of a second."""
    return 0 if moment is None else 1 + 2 * (moment.offset is not None) + bool(moment.s % 1)
