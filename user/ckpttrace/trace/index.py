"""Find, among many things that each cover some time, those that touch an interval."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate


class TimeIndex:
    """An index of intervals. A search is quick if they are roughly in order of time."""

    def __init__(self, firsts: Sequence[int], lasts: Sequence[int]) -> None:
        self._firsts, self._lasts = firsts, lasts
        self._latest_so_far = list(accumulate(lasts, max))
        self._earliest_to_come = list(accumulate(reversed(firsts), min))[::-1]

    def touching(self, start: int | None, end: int | None) -> list[int]:
        """The ascending positions of the intervals that touch `start` to `end`. None means no limit."""
        low = 0 if start is None else bisect_left(self._latest_so_far, start)
        high = len(self._firsts) if end is None else bisect_right(self._earliest_to_come, end)
        return [
            at
            for at in range(low, high)
            if (start is None or self._lasts[at] >= start) and (end is None or self._firsts[at] <= end)
        ]
