"""Join `starting` and `complete` lines into checkpoints, each once, however the files overlap."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ckpttrace.postgres.log.clock import Moment
from ckpttrace.postgres.log.events import Event, Syncs
from ckpttrace.postgres.log.failures import LoggedError
from ckpttrace.postgres.log.messages import Complete, Starting, TooFrequent

# Two destinations stamp one message apart by at most a rounding to seconds.
SAME_LINE_S = 1.0
# The least checkpoint_timeout. A start that far before `total=` says belongs to an earlier checkpoint.
SLACK_S = 30.0

_Message = TypeVar("_Message", TooFrequent, LoggedError)


@dataclass(slots=True)
class PairedLines:
    """One checkpoint. `passes` are the stretches of input, each in time order, that it was seen in."""

    pid: int | None
    passes: set[int]
    starting: Starting | None = None
    started: Moment | None = None
    complete: Complete | None = None
    ended: Moment | None = None
    syncs: Syncs = field(default_factory=Syncs)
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
    pass_number: int


class Pairing:
    def __init__(self) -> None:
        self._entries: list[PairedLines] = []
        self._warnings: list[LogLine[TooFrequent]] = []
        self._failures: list[LogLine[LoggedError]] = []
        self._pass = 0

    def add_file(self, events: list[Event], moments: list[Moment | None]) -> None:
        """Take one file's events, oldest first."""
        running: dict[int | None, PairedLines] = {}
        self._pass += 1
        previous: Event | None = None
        latest: Moment | None = None
        for event, moment in zip(events, moments, strict=True):
            if (
                event == previous
                and event.stamp
                and not isinstance(event.message, Syncs | TooFrequent | LoggedError)
            ):
                continue  # Sent twice by a collector: a start and an end always alternate.
            if (moment and latest and moment.s < latest.s) or (
                previous and event.replies != previous.replies
            ):
                self._pass += 1
            previous, latest = event, moment or latest
            message, entry = event.message, running.get(event.pid)
            if isinstance(message, TooFrequent):
                self._warnings.append(LogLine(message, moment, self._pass))
            elif isinstance(message, LoggedError):
                self._failures.append(LogLine(message, moment, self._pass))
                # Without pids, only a PANIC is known to end the checkpoint.
                for pid in [pid for pid in running if message.panic or (pid and pid == event.pid)]:
                    running[pid].failed = True
            elif isinstance(message, Starting):
                if message.kind or not (entry and entry.starting and entry.starting.kind):
                    running[event.pid] = self._new(event.pid, message, moment)
            elif isinstance(message, Syncs):
                running[event.pid] = entry = entry or self._new(event.pid)
                entry.syncs.add(message)
            else:
                running.pop(event.pid, None)
                if not entry or not _belongs(entry, message, moment):
                    entry = self._new(event.pid)
                entry.complete, entry.ended = message, moment

    def checkpoints(self) -> list[PairedLines]:
        """Every checkpoint once, by start. Those with no time come last, in the order read."""
        finished = _without_repeats([entry for entry in self._entries if entry.complete])
        unfinished = [entry for entry in self._entries if entry.starting and not entry.complete]
        kept = {id(entry) for entry in finished + _unclaimed(unfinished, finished)}
        return sorted(
            (entry for entry in self._entries if id(entry) in kept),
            key=lambda entry: entry.start.s if entry.start else float("inf"),
        )

    def warnings(self) -> list[LogLine[TooFrequent]]:
        return _once(self._warnings)

    def failures(self) -> list[LogLine[LoggedError]]:
        return _once(self._failures)

    def _new(
        self, pid: int | None, starting: Starting | None = None, at: Moment | None = None
    ) -> PairedLines:
        self._entries.append(PairedLines(pid, {self._pass}, starting, at))
        return self._entries[-1]


def _once(lines: list[LogLine[_Message]]) -> list[LogLine[_Message]]:
    """Each as often as the pass that has it most often."""
    seen: dict[object, dict[int, list[LogLine[_Message]]]] = defaultdict(lambda: defaultdict(list))
    for said in lines:
        seen[int(said.moment.s) if said.moment else None, said.message][said.pass_number].append(said)
    return [said for passes in seen.values() for said in max(passes.values(), key=len)]


def _belongs(entry: PairedLines, complete: Complete, ended: Moment | None) -> bool:
    if entry.starting and entry.starting.kind not in (None, complete.kind):
        return False
    if not entry.started or not ended:
        return True
    total_s = complete.figures.total_s or 0
    late_s = entry.started.s - (ended.s - total_s)
    clocks_changed = ended.offset is None and abs(abs(late_s) - 3600) <= 2
    return clocks_changed or -SLACK_S <= late_s <= total_s + SAME_LINE_S


def _without_repeats(entries: list[PairedLines]) -> list[PairedLines]:
    """An idle server logs the same figures twice in a second, so a repeat must be from another pass."""
    kept: list[PairedLines] = []
    index: dict[object, list[PairedLines]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: -_precision(entry.ended)):
        twin = next((other for other in _twins(entry, index) if not other.passes & entry.passes), None)
        if twin is None:
            kept.append(entry)
            index[entry.complete, int(entry.ended.s) if entry.ended else None].append(entry)
            index[entry.complete, _clock(entry.ended)].append(entry)
            continue
        twin.passes |= entry.passes
        if not twin.starting:
            twin.starting = entry.starting
            twin.started = entry.started if _clock(entry.started) == _clock(twin.ended) else None
        if entry.syncs.count > twin.syncs.count:
            twin.syncs = entry.syncs
    return kept


def _twins(entry: PairedLines, index: dict[object, list[PairedLines]]) -> Iterator[PairedLines]:
    """Entries with the same figures at the same time or, if the clocks differ, with figures past chance."""
    assert entry.complete
    if entry.ended:
        for second in range(int(entry.ended.s) - 1, int(entry.ended.s) + 2):
            for other in index.get((entry.complete, second), ()):
                close = other.ended and abs(other.ended.s - entry.ended.s) <= _same_within(
                    entry.ended, other.ended
                )
                if close and _same_process(entry, other):
                    yield other
    if entry.complete.lsn or entry.complete.figures.buffers:
        for clock in ("placed", "unplaced", "none"):
            if clock == "none" or clock != _clock(entry.ended):
                yield from index.get((entry.complete, clock), ())


def _unclaimed(unfinished: list[PairedLines], finished: list[PairedLines]) -> list[PairedLines]:
    """Give each start to the checkpoint that another file finishes. Returns the starts left over."""
    timed = sorted(((entry.start.s, entry) for entry in finished if entry.start), key=lambda pair: pair[0])
    times = [time for time, _ in timed]
    left: list[PairedLines] = []
    left_at: dict[int, list[PairedLines]] = defaultdict(list)
    for entry in unfinished:
        assert entry.starting
        if at := entry.started:
            near = timed[bisect_left(times, at.s - SLACK_S) : bisect_right(times, at.s + SLACK_S)]
            others = [other for _, other in sorted(near, key=lambda pair: abs(pair[0] - at.s))]
            others += [other for second in (-1, 0, 1) for other in left_at[int(at.s) + second]]
            if any(_claims(other, entry) for other in others):
                continue
            left_at[int(at.s)].append(entry)
        if entry.starting.kind:
            left.append(entry)
    return left


def _claims(other: PairedLines, lone: PairedLines) -> bool:
    """Whether the lone start is the one that `other` lacks, which then takes it, or has already."""
    assert lone.started
    if not _same_process(other, lone):
        return False
    if other.starting:
        if other.starting != lone.starting or other.passes & lone.passes:
            return False
        return not other.started or abs(other.started.s - lone.started.s) <= _same_within(
            other.started, lone.started
        )
    if not other.complete or not _belongs(lone, other.complete, other.ended):
        return False
    other.starting, other.started = lone.starting, lone.started
    other.passes |= lone.passes
    if other.syncs.count != other.complete.figures.sync_files:
        other.syncs.add(lone.syncs)
    return True


def _same_process(one: PairedLines, other: PairedLines) -> bool:
    return one.pid is None or other.pid is None or one.pid == other.pid


def _same_within(one: Moment, other: Moment) -> float:
    """A collector's own stamp trails the server's a little, even when both have a fraction."""
    return 0.05 if one.s % 1 and other.s % 1 else SAME_LINE_S


def _clock(moment: Moment | None) -> str:
    return "none" if moment is None else "unplaced" if moment.offset is None else "placed"


def _precision(moment: Moment | None) -> int:
    """Of several copies, the one with the best time is kept."""
    return 0 if moment is None else 1 + 2 * (moment.offset is not None) + bool(moment.s % 1)
