"""Turn the stream of blocks from --dir into one step a second."""

from collections import deque
from typing import TypeVar

from ckpttrace.diagnosis.directory.diagnose import incidents
from ckpttrace.diagnosis.types import Holder
from ckpttrace.directory.calls import DirectoryCalls, as_waiting, is_any_sync
from ckpttrace.directory.files import FileSums
from ckpttrace.directory.holders import find_holds
from ckpttrace.directory.waits import Waiters, waits_beside_calls, waits_in_calls
from ckpttrace.kernel.arrays import total
from ckpttrace.kernel.calls import is_sync_file_range, open_calls
from ckpttrace.kernel.failures import failed
from ckpttrace.kernel.requests import is_timed
from ckpttrace.record.live.held import HeldTrace
from ckpttrace.record.live.stalls import LiveStalls
from ckpttrace.record.live.step import Step
from ckpttrace.trace.blocks import Block
from ckpttrace.trace.facts import File, Label, Task
from ckpttrace.trace.kinds import EVENTS, Kind, Op
from ckpttrace.trace.packed import with_columns
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND

_NAMES_REPEATED_WITHIN = 30 * SECOND
# The steps in which an open call's last pending row, and its return, may have come.
_LATEST_STEPS = 3
_Name = TypeVar("_Name", File, Task, Label)
_Trace = TypeVar("_Trace", bound=Trace)


class DirectoryTracker(LiveStalls):
    """A step ends at each sample block, which the recorder writes each second."""

    def __init__(self) -> None:
        super().__init__()
        self._arrived: list[Block] = []
        self._snapshot: Block | None = None
        self._files: dict[int, File] = {}
        self._tasks: dict[int, Task] = {}
        self._labels: dict[int, Label] = {}
        self._waiters: Waiters | None = None
        self._starts: deque[int] = deque(maxlen=self._sums.maxlen)
        self._rows_until = 0

    def add(self, block: Block) -> Step | None:
        """Take the next block of a stream that began with a snapshot."""
        if block.kind == Kind.SNAPSHOT:
            self._snapshot = block
        else:
            self._arrived.append(block)
        return self._step(self._snapshot) if block.kind == Kind.SAMPLE and self._snapshot else None

    def running(self) -> None:
        """Without checkpoints, nothing is followed from one step to the next."""

    def _step(self, snapshot: Block) -> Step:
        blocks, self._arrived = self._arrived, []
        trace = Trace([snapshot, *blocks])
        now, began = trace.end, trace.snapshots[0].began
        self._files, self._tasks = (
            _recent(self._files | trace.files, now),
            _recent(self._tasks | trace.tasks, now),
        )
        self._labels = _recent(self._labels | trace.labels, now)
        self._steps.append((snapshot, blocks))
        self._starts.append(self._rows_until or began)
        self._rows_until = max(
            [self._starts[-1], *(block.last for block in blocks if block.kind >= Kind.CALL)]
        )

        seen = DirectoryCalls(self._named(trace), began, now)
        calls = Table.join([seen.unreturned[:0], *seen.chunks()])
        latest = list(self._steps)[-_LATEST_STEPS:]
        held = Trace(
            [
                latest[0][0],
                *(
                    b
                    for _, own in latest
                    for b in own
                    if b.kind in (Kind.CALL, Kind.PENDING, Kind.LOSS, Kind.SAMPLE)
                ),
            ]
        )
        unreturned = as_waiting(open_calls(held))
        waiters = self._waiters = self._waiters or Waiters(began)
        self._sums.append(
            waiters.sums(trace, Table.join([waits_in_calls(calls), waits_beside_calls(trace, began, now)]))
        )
        sums = [*self._sums, waiters.sums(trace, waits_in_calls(unreturned, returned=False))]
        self._judge(waiters.stalls(sums, self._starts[0], self._rows_until), self._rows_until, now)

        requests = trace.table(Kind.REQUEST, ["op", "flags", "bytes"], began)
        names = HeldTrace([snapshot], now, {}, self._files, {})
        return Step(
            trace=self._named(names),
            events=sum(trace.rows(kind) for kind in EVENTS),
            lost=total(trace.table(Kind.LOSS, start=began).count),
            operations={
                "sync_file_range": calls[is_sync_file_range(calls)],
                "fsync": calls[is_any_sync(calls)],
                "cache_flush": requests[(requests.op == Op.FLUSH) & is_timed(requests)],
            },
            writes=with_columns(calls, bytes=calls.size)[calls.size > 0],
            requests=requests[requests.op == Op.WRITE] if trace.snapshots[0].disks else None,
            unreturned=unreturned,
            failed=calls[failed(calls)],
            ended=[],
            sql=[],
            stalled_s=self.running_s,
            holder=self.holder,
            stalled_by_holder=dict(self.seconds or {}),
        )

    def _named(self, trace: _Trace) -> _Trace:
        trace.files, trace.tasks, trace.labels = self._files, self._tasks, self._labels
        return trace

    def _follow(self, stall: Table) -> Holder | None:
        assert self._waiters
        trace = self._named(self._held())
        calls = DirectoryCalls(trace, self._starts[-len(self._steps)], trace.end)
        files = FileSums(calls)
        for rows in calls.chunks():
            files.add_calls(rows)
        found = incidents(trace, find_holds(calls, self._waiters, stall, files.writer))
        worst = max(found, key=lambda each: each.lost_s, default=None)
        return Holder(**vars(worst.holder)) if worst else None


def _recent(names: dict[int, _Name], now: int) -> dict[int, _Name]:
    return {key: name for key, name in names.items() if name.time > now - _NAMES_REPEATED_WITHIN}
