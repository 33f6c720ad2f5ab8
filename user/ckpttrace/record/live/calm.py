"""Tell cheaply that a second was calm, so that the search for stalls can wait for a later one."""

from collections import deque

from ckpttrace.kernel.arrays import distinct
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND

# A slowdown has twice the usual waiting for its work, and half a client more. These are well short of that.
_SLOWER, _LEAST_HELD = 1.5, SECOND // 4


class Calm:
    """Compares each application's waiting for its work with the better quarter of the last `steps`."""

    def __init__(self, steps: int) -> None:
        self._ratios: deque[dict[int, float]] = deque(maxlen=steps)

    def check(self, sums: Table) -> bool:
        """Take one step's rows of `Rounds.sums`. True if nobody was stuck, failed or waited unusually."""
        calm = not (sums.stuck.any() or sums.failures.any())
        ratios: dict[int, float] = {}
        self._ratios.append(ratios)
        for who in distinct(sums.who[sums.who != 0]).tolist():
            own = sums.who == who
            held = int(sums.held[own].sum())
            ratios[who] = held / max(int(sums.work[own].sum()), 1)
            if calm and held >= _LEAST_HELD:
                earlier = sorted(step[who] for step in self._ratios if who in step)
                calm = ratios[who] <= _SLOWER * earlier[len(earlier) // 4]
        return calm
