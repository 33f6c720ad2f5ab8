"""Stalls by the report's rule, judged as each SQL sample arrives."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

from ckpttrace.postgres.waits.client_samples import LONGEST_STEP_S, read_client_samples
from ckpttrace.postgres.waits.stalls import find_stalls
from ckpttrace.units import SECOND

# The usual rate of transactions is taken from this many of the latest samples, one a second.
_BASELINE = 300


class LiveStalls:
    """`running_s` is the length of the present stall. `total_s` is unknown until waits have been seen."""

    def __init__(self) -> None:
        self.total_s: float | None = None
        self.running_s = 0.0
        self._samples: deque[Mapping[str, Any]] = deque(maxlen=_BASELINE)
        self._judged_until = 0

    def add(self, sample: Mapping[str, Any]) -> float | None:
        """Take an `sql` note. Returns the transactions a second since the last, if known."""
        self._samples.append({**sample, "slru": None, "background": None})
        ticks = read_client_samples(self._samples)
        if ticks is None or ticks.edges[-1] <= self._judged_until:
            return None
        self._judged_until, seconds = int(ticks.edges[-1]), float(ticks.seconds[-1])
        unbroken = not ticks.unsampled[-1]
        stalled = unbroken and bool(find_stalls(ticks).stalled[-1])
        self.running_s = self.running_s + seconds if stalled else 0.0
        if not math.isnan(ticks.waiting[-1]):
            self.total_s = (self.total_s or 0.0) + seconds * stalled
        rate = float(ticks.transactions[-1])
        return rate if unbroken and not math.isnan(rate) else None

    def expire(self, now: int) -> None:
        """End the present stall if samples have stopped coming, since it is no longer known to go on."""
        if now - self._judged_until > LONGEST_STEP_S * SECOND:
            self.running_s = 0.0
