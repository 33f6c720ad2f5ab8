"""Stalls and their holders as the report finds them, judged once a second."""

import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from typing import ClassVar
from weakref import WeakSet

from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.facts import Facts
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Holder
from ckpttrace.kernel.stalls import find_stalls, split_stalls
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.waits.observe import Observer
from ckpttrace.postgres.waits.rounds import SampledWaits, Summer, join_rounds
from ckpttrace.record.live.calm import Calm
from ckpttrace.trace.blocks import SETTLED, Block
from ckpttrace.trace.columns import decode
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import COLUMNS, Table
from ckpttrace.units import SECOND

# In steps of a second: how many show what is usual, and how many are kept whole to follow the waits in.
_BASELINE, WHOLE_STEPS = 300, 8
# Searching the whole baseline is most of a step's cost, so it is put off for up to this many calm steps.
# Those are then judged with the next, and must still be among the whole ones.
_PUT_OFF = 3
# The share of one core that may go to following waits, for all clusters together. Until it is time again, the
# holder stays as it was.
_DUTY = 0.2
# Labels are repeated every 10 s while they are in use.
_LABELS_KEPT = (_BASELINE + 30) * SECOND


class LiveStalls(ABC):
    """`running_s` is the length of the present stall, and `holder` is behind that or the latest one.

    `seconds` are all the stalled ones, by the kind of their holder. They are None until waits are seen.
    """

    _all: ClassVar[WeakSet["LiveStalls"]] = WeakSet()

    def __init__(self) -> None:
        self._all.add(self)
        self.seconds: Counter[str] | None = None
        self.running_s = 0.0
        self.holder: Holder | None = None
        self._sums: deque[Table] = deque(maxlen=_BASELINE)
        self._steps: deque[tuple[Block, list[Block]]] = deque(maxlen=WHOLE_STEPS)
        self._counted_until = self._began = 0
        self._due = 0.0

    def _judge(self, rows: Table, now: int, end_of_step: int, put_off: int = 0) -> None:
        """Take the rows of `find_stalls` for the rounds up to `now`, after `put_off` steps without any."""
        self.seconds, running_s = self.seconds or Counter(), 0.0
        # A slowdown is known only once it has lasted, so the last few seconds are judged again.
        for own in split_stalls(rows[rows.end > end_of_step - (WHOLE_STEPS // 2 + put_off) * SECOND]):
            start, end = int(own.time[0]), int(own.end.max())
            if end > self._counted_until and time.monotonic() >= self._due:
                began, cpu = time.monotonic(), time.process_time()
                self.holder = self._follow(own)
                self._due = began + (time.process_time() - cpu) * len(self._all) / _DUTY
            if end > self._counted_until and self.holder:
                self._began = start if start > self._counted_until else self._began
                self.seconds[self.holder.kind] += (end - max(start, self._counted_until)) / SECOND  # type: ignore[assignment]
                self._counted_until = end
            if end == self._counted_until and now - end < SECOND // 2 and end_of_step - now < 2 * SECOND:
                running_s = (end - self._began) / SECOND
        self.running_s = running_s

    def _held(self) -> Trace:
        return Trace([self._steps[0][0], *(block for _, blocks in self._steps for block in blocks)])

    @abstractmethod
    def _follow(self, stall: Table) -> Holder | None:
        """The holder of the latest stall. There is none if its victims only waited for their own work."""


class ServerStalls(LiveStalls):
    def __init__(self) -> None:
        super().__init__()
        self._summer: Summer | None = None
        self._calm = Calm(_BASELINE)
        self._put_off = self._uneasy_until = 0

    def add(self, snapshot: Block, blocks: list[Block], facts: Trace) -> None:
        """Take the blocks of one step, the latest snapshot, and both of these as a trace."""
        summer = self._summer = self._summer or Summer(facts.snapshots[0].server.major)
        labels = (summer.labels | facts.labels).items()
        summer.labels = {key: label for key, label in labels if label.time > facts.end - _LABELS_KEPT}
        work, waits = (decode([b for b in blocks if b.kind == k], COLUMNS[k]) for k in (Kind.WORK, Kind.WAIT))
        self._sums.append(Table.join([summer.work(work), summer.waits(waits)]))
        self._steps.append((snapshot, blocks))
        # A slowdown is known only once it has lasted, so the steps after an uneasy one are judged too.
        if not self._calm.check(self._sums[-1]) or self.running_s or self.seconds is None:
            self._uneasy_until = facts.end + SETTLED
        if facts.end > self._uneasy_until and self._put_off < _PUT_OFF:
            self._put_off += 1
            return
        rounds = join_rounds(self._sums)
        if len(rounds.ends):
            self._judge(find_stalls(rounds), int(rounds.ends[-1]), facts.end, self._put_off)
        self._put_off = 0

    def _follow(self, stall: Table) -> Holder | None:
        assert self._summer
        trace = self._held()
        trace.labels = self._summer.labels
        scan = Scan(trace, trace.epoch(self._steps[0][1][-1].last))
        scan.run(observer := Observer(scan))
        seen = observer.observed(SampledWaits(trace, self._summer, join_rounds(self._sums)))
        holds = (hold for hold in seen.holds if hold.end > stall.time[0])
        hold = max(holds, key=lambda hold: hold.lost_s, default=None)
        return Delay(Facts(Report(), [seen]), seen, hold).holder() if hold else None
