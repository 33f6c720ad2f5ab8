"""Stalls, from the SQL samples as they arrive."""

from collections import deque
from collections.abc import Mapping
from statistics import median
from typing import Any

from ckpttrace.analysis.traced.arrays import SECOND

# The usual progress is the median over this many busy seconds, and unknown before there are a few.
_BASELINE, _ENOUGH = 300, 5
# A backend in that state for half of the second.
_SOMEONE = 0.5
# Samples further apart than this had a lost connection between them.
_LONGEST_STEP_S = 5


class Stalls:
    """A second is stalled if clients wait while both transactions and WAL are under half the usual.

    Either alone would mislead: a bulk load finishes no transactions, and full-page images swell the WAL.
    """

    def __init__(self) -> None:
        self.total_s: float | None = None
        self.running_s = 0.0
        self._before: tuple[int, int, int] | None = None
        self._busy: deque[tuple[float, float]] = deque(maxlen=_BASELINE)

    def add(self, sample: Mapping[str, Any]) -> float | None:
        """Take an `sql` note. Returns the writing transactions a second since the last, if known."""
        before, self._before = self._before, None
        match sample:
            case {"clock": int(clock), "completed_xid": int(xid), "wal_lsn": int(lsn)}:
                self._before = clock, xid, lsn
        steps = [b - a for a, b in zip(before, self._before, strict=True)] if before and self._before else []
        if not steps or min(steps) < 0 or not 0 < steps[0] <= _LONGEST_STEP_S * SECOND:
            self.running_s = 0.0
            return None
        seconds = steps[0] / SECOND
        rates = steps[1] / seconds, steps[2] / seconds
        match sample:
            case {"active": float(active) | int(active), "waiting": float(waiting) | int(waiting)}:
                stalled = waiting >= _SOMEONE and self._is_slow(rates)
                self.running_s = self.running_s + seconds if stalled else 0.0
                self.total_s = (self.total_s or 0.0) + seconds * stalled
                if active >= _SOMEONE or rates[0]:
                    self._busy.append(rates)
        return rates[0]

    def expire(self, now: int) -> None:
        """When the samples have stopped, a stall is no longer known to go on."""
        if self._before and now - self._before[0] > _LONGEST_STEP_S * SECOND:
            self.running_s = 0.0

    def _is_slow(self, rates: tuple[float, float]) -> bool:
        if len(self._busy) < _ENOUGH:
            return False
        usual = [median(column) for column in zip(*self._busy, strict=True)]
        slow = [rate < typical / 2 for rate, typical in zip(rates, usual, strict=True) if typical]
        return bool(slow) and all(slow)
