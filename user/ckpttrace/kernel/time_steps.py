"""Fold any number of operations into equal steps of time. Times are nanoseconds."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.types import Bucket
from ckpttrace.trace.packed import packed, parts, sorted_parts
from ckpttrace.trace.table import Floats, Ints, Table

MOST_STEPS = 2000
_FINEST_NS = 10_000_000


@dataclass(frozen=True)
class Steps:
    """`count` steps of `length` from `start`. What lies wholly outside them is left out."""

    start: int
    length: int
    count: int

    @classmethod
    def covering(cls, start: int, end: int, finest: int = _FINEST_NS) -> "Steps":
        """The finest round length that needs no more than MOST_STEPS."""
        lengths = (_FINEST_NS * digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
        length = next(length for length in lengths if length >= finest and end - start <= length * MOST_STEPS)
        return cls(start, length, max(math.ceil((end - start) / length), 1))

    def total(self, times: Ints, amounts: Ints | None = None) -> Floats:
        """The sum of the amounts in each step, or the number of times without any."""
        return self._sums(self._slots(times), amounts)[1:-1]

    def concurrency(self, starts: Ints, durations: Ints) -> Floats:
        """The mean number of operations under way."""
        return (self._time_since(starts) - self._time_since(starts + durations)) / self.length

    def spread(self, starts: Ints, durations: Ints, amounts: Ints | Floats) -> Floats:
        """The sum of the amounts in each step, where each is spread evenly over its duration."""
        within = self._slots(starts) == self._slots(starts + durations)
        first, last, rates = (
            starts[~within],
            (starts + durations)[~within],
            amounts[~within] / durations[~within],
        )
        across = self._time_since(first, rates) - self._time_since(last, rates)
        return self._sums(self._slots(starts[within]), amounts[within])[1:-1] + np.maximum(across, 0)

    def step_start(self, times: Ints) -> Ints:
        return times - (times - self.start) % self.length

    def longest(self, starts: Ints, durations: Ints) -> Floats:
        """The whole duration of the longest operation under way at any time in each step, or NaN."""
        first, last = self._slots(starts), self._slots(starts + np.maximum(durations - 1, 0))
        # This is a sparse table in reverse. Two overlapping blocks of 2**level slots cover any operation.
        # Each block then passes its maximum down to its two halves.
        levels = np.frexp(last - first + 1)[1] - 1
        blocks = np.full((int(levels.max(initial=0)) + 1, self.count + 2), -1, np.int64)
        rows = levels.astype(np.int64) * (self.count + 2)
        np.maximum.at(blocks.reshape(-1), rows + first, durations)
        np.maximum.at(blocks.reshape(-1), rows + last + 1 - (1 << levels), durations)
        for level in range(len(blocks) - 1, 0, -1):
            half = 1 << (level - 1)
            blocks[level - 1] = np.maximum(blocks[level - 1], blocks[level])
            blocks[level - 1, half:] = np.maximum(blocks[level - 1, half:], blocks[level, :-half])
        return np.where(blocks[0, 1:-1] < 0, np.nan, blocks[0, 1:-1])

    def peak_level(self, times: Ints, changes: Ints) -> Floats:
        """The highest that a level gets in each step, if it starts at 0 and changes at `times`."""
        edges = self.start + self.length * np.arange(-1, self.count + 1)
        opening, peaks, level = np.zeros(len(edges), np.int64), np.full(len(edges), np.iinfo(np.int64).min), 0
        rows = packed(part for _, part in parts(Table({"time": times, "change": changes})))
        for part in sorted_parts(rows, "time"):
            levels = np.append(0, np.cumsum(part.change))
            opening += levels[np.searchsorted(part.time, edges, side="right")]
            settled = np.append(part.time[1:] != part.time[:-1], True)[: len(part)]
            np.maximum.at(peaks, self._slots(part.time[settled]), level + levels[1:][settled])
            level += int(levels[-1])
        return np.asarray(np.maximum(opening, peaks)[1:-1], np.float64)

    def _slots(self, times: Ints) -> Ints:
        """The slot of each time: 0 before the steps, 1 to `count` in them, and one more after them."""
        return np.clip((times - self.start) // self.length + 1, 0, self.count + 1)

    def _sums(self, slots: Ints, amounts: Ints | Floats | None) -> Floats:
        return np.bincount(slots, amounts, self.count + 2).astype(np.float64)

    def _time_since(self, times: Ints, weights: Floats | None = None) -> Floats:
        """For each step, how much of it comes after each of `times`, summed."""
        slots = self._slots(times)
        earlier, left = np.cumsum(self._sums(slots, weights))[:-2], self.start + slots * self.length - times
        return earlier * self.length + self._sums(slots, left if weights is None else left * weights)[1:-1]


def doubling_buckets(durations: Ints) -> list[Bucket]:
    """A histogram of durations, from shortest to longest. Its bounds, in seconds, double from 1 µs."""
    if not len(durations):
        return []
    counts = np.bincount(np.frexp(np.maximum(durations - 1, 0) // 1000)[1])
    first = int(np.flatnonzero(counts)[0])
    return [Bucket(up_to=2**power / 1e6, count=int(counts[power])) for power in range(first, len(counts))]
