"""Find where each checkpoint and each of its phases begins and ends, from the trace's marks."""

from dataclasses import dataclass, field

from ckpttrace.trace.kinds import Kind, Lost, Mark
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Table

PHASES = (Mark.START, Mark.WRITE, Mark.SYNC, Mark.CLEANUP)
# The CHECKPOINT_* flags, in the order of the server's log line. 0x40 is set on every requested checkpoint,
# and is not logged. 19 renamed two of them, and their earlier names stand for every version.
_CAUSES = {
    "shutdown": 0x1,
    "end-of-recovery": 0x2,
    "immediate": 0x4,
    "force": 0x8,
    "wait": 0x20,
    "wal": 0x80,
    "time": 0x100,
    "flush-all": 0x10,
}
# An idle server skips a checkpoint within microseconds. One that has prepared for this many nanoseconds is
# real.
_LONGER_THAN_A_SKIP = 50_000_000
_SEQUENCE_WRAPS_AT = 1 << 16


@dataclass(kw_only=True)
class CheckpointBounds:
    """The part of one checkpoint that the trace saw.

    `entered` has the time at which each phase opened, and `marked` has the phases whose own mark was seen.
    `abandoned` means that the server gave up, after an error or a crash. `cut` means that later marks were
    lost, so that `end` is only the last moment at which the checkpoint is known to have run.
    """

    entered: dict[int, int]
    end: int = 0
    tid: int | None = None
    flags: int | None = None
    restartpoint: bool = False
    start_seen: bool = False
    end_seen: bool = False
    abandoned: bool = False
    cut: bool = False
    marked: set[int] = field(default_factory=set)

    @property
    def start(self) -> int:
        return min(self.entered.values())

    @property
    def last_seen(self) -> int:
        return max(self.entered.values())

    @property
    def complete(self) -> bool:
        return self.start_seen and self.end_seen and not self.abandoned

    @property
    def causes(self) -> list[str]:
        return [cause for cause, bit in _CAUSES.items() if (self.flags or 0) & bit]

    def phase(self, mark: Mark) -> tuple[int, int] | None:
        """The start and end of the part seen of the phase that `mark` opens, or None if none was."""
        if mark not in self.entered:
            return None
        later = [time for other, time in self.entered.items() if other > mark]
        return self.entered[mark], min(later, default=self.end)


def find_checkpoints(trace: Trace) -> list[CheckpointBounds]:
    """Every checkpoint of which some part was seen. Skipped ones are left out, as the log leaves them."""
    marks = trace.table(Kind.MARK, where=lambda marks: marks.what <= Mark.END)
    losses = trace.table(Kind.LOSS, where=lambda losses: losses.kind == Lost.MARK)
    found: list[CheckpointBounds] = []
    current, last_sequence = _under_way(trace), 0
    for time, what, tid, a, b, sequence in zip(
        *(marks.columns[name].tolist() for name in ("time", "what", "tid", "a", "b", "sequence")), strict=True
    ):
        if current and current.tid not in (None, tid) and what == Mark.END:
            continue
        # After lost marks, this one may belong to any later checkpoint. A gap in the task's sequence shows
        # the loss exactly. Before its first mark, only the times of the losses can tell.
        if current and current.marked and current.tid == tid:
            if (sequence - last_sequence) % _SEQUENCE_WRAPS_AT > 1:
                _cut(current, time, losses, found)
                current = None
        elif current and _lost_between(losses, current.last_seen, time):
            _cut(current, time, losses, found)
            current = None
        last_sequence = sequence
        if current and (what == Mark.START or current.tid not in (None, tid)):
            # If it has no mark, it came from stale memory of a checkpoint that failed before the recording.
            if current.marked:
                current.abandoned = True
                _close(current, time, found)
            current = None
        if what == Mark.END:
            if current:
                current.tid, current.end_seen, current.abandoned = tid, True, not a
                _close(current, time, found)
            current = None
            continue
        if not current:
            # Only a checkpoint that was preparing when the recording began opens with its write phase.
            preparing = what == Mark.WRITE and time == marks.time[0]
            preparing = preparing and not _lost_between(losses, trace.start, time)
            current = CheckpointBounds(entered={Mark.START: trace.start} if preparing else {})
        if what == Mark.START:
            current.flags, current.restartpoint, current.start_seen = a, bool(b), True
        elif what not in current.marked and current.entered.get(what) == trace.start:
            # The server's memory was read just after this mark, so the phase before it was seen too.
            del current.entered[what]
            current.entered[what - 1] = trace.start
        current.entered.setdefault(what, time)
        current.marked.add(what)
        current.tid = tid
    if current and _lost_between(losses, current.last_seen, trace.end):
        _cut(current, trace.end, losses, found)
    elif current:
        _close(current, trace.end, found)
    return found


def _under_way(trace: Trace) -> CheckpointBounds | None:
    """The checkpoint that the server's memory showed to be running when the recording began."""
    known = trace.snapshots[0].checkpoint
    if known is None:
        return None
    return CheckpointBounds(
        entered={known.phase: trace.start}, tid=known.tid, flags=known.flags, restartpoint=known.restartpoint
    )


def _lost_between(losses: Table, start: int, end: int) -> list[int]:
    """The start times of the losses of marks that touch `start` to `end`."""
    began: list[int] = losses.time[(losses.end >= start) & (losses.time <= end)].tolist()
    return began


def _cut(bounds: CheckpointBounds, before: int, losses: Table, found: list[CheckpointBounds]) -> None:
    """End a checkpoint whose later marks were lost, at the last time when it is known to have run."""
    bounds.cut = True
    last_seen = bounds.last_seen
    _close(bounds, max(last_seen, min(_lost_between(losses, last_seen, before), default=0)), found)


def _close(bounds: CheckpointBounds, time: int, found: list[CheckpointBounds]) -> None:
    """End a checkpoint at `time`, and add it to `found` unless the server skipped it."""
    bounds.end = time
    got_going = max(bounds.entered) > Mark.START
    still_preparing = not bounds.end_seen and not bounds.abandoned
    if got_going or (still_preparing and time - bounds.start > _LONGER_THAN_A_SKIP):
        found.append(bounds)
