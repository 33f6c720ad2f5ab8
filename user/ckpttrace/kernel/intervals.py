"""Arithmetic on intervals of time, in nanoseconds. An interval includes its start and not its end."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ckpttrace.kernel.arrays import ascending, distinct
from ckpttrace.trace.table import Bools, Floats, Ints, Table
from ckpttrace.units import SECOND


class Intervals(NamedTuple):
    """Intervals in any order. They may overlap."""

    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, *tables: Table) -> "Intervals":
        """The intervals of some tables' rows. A request's interval begins when it is queued."""
        starts = [rows.time - rows.queued if "queued" in rows.columns else rows.time for rows in tables]
        return cls(np.concatenate(starts), np.concatenate([rows.end for rows in tables]))

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[int, int]]) -> "Intervals":
        both = np.array(list(pairs), np.int64).reshape(-1, 2)
        return cls(both[:, 0], both[:, 1])

    def hold(self, times: Ints) -> Bools:
        """Which of `times` lie inside at least one interval."""
        if not len(times):
            return np.zeros(0, np.bool_)
        first, last = times.min(), times.max()
        near = (np.maximum(*self) > first) & (np.minimum(*self) <= last)
        if not near.any():
            return np.zeros(len(times), np.bool_)
        begun, ended = (np.searchsorted(ascending(side[near]), times, side="right") for side in self)
        return np.greater(begun, ended)

    def united(self) -> "Intervals":
        """The same time as intervals that are in order, and do not touch."""
        order = np.argsort(self.starts)
        starts, ends = self.starts[order], np.maximum.accumulate(self.ends[order])
        apart = starts[1:] > ends[:-1]
        return Intervals(np.append(starts[:1], starts[1:][apart]), np.append(ends[:-1][apart], ends[-1:]))

    def seconds_between(self, edges: Ints) -> Floats:
        """The intervals' summed seconds in each step between the ascending `edges`."""
        return self.nanoseconds_between(edges) / SECOND

    def nanoseconds_between(self, edges: Ints) -> Floats:
        return _time_since(self.starts, edges) - _time_since(self.ends, edges)


def reached(edges: Ints, *times: Ints) -> tuple[slice, Ints]:
    """The steps between `edges` that the times span, and the edges of those steps.

    Summing a chunk of rows into only these steps keeps its cost independent of the trace's length.
    """
    known = [bound for each in times if len(each) for bound in (each.min(), each.max())] or [edges[0]]
    low, high = np.searchsorted(edges, [min(known), max(known)], side="right").tolist()
    steps = slice(max(low - 1, 0), min(high, len(edges) - 1))
    return steps, edges[steps.start : steps.stop + 1]


def cut(start: int, end: int, *borders: Ints) -> tuple[Ints, Floats]:
    """Split `start` to `end` at all the `borders`. Returns each part's start and its seconds."""
    edges = distinct(np.clip(np.concatenate([[start, end], *borders]), start, end))
    return edges[:-1], np.diff(edges) / SECOND


def totals_between(edges: Ints, times: Ints, amounts: Ints | Floats | None = None) -> Floats:
    """The sum of the amounts, or else the number of times, between each edge and the next."""
    slots = np.searchsorted(edges, times, side="right")
    return np.bincount(slots, amounts, len(edges) + 1).astype(np.float64)[1:-1]


def _time_since(times: Ints, edges: Ints) -> Floats:
    """For each step between edges, how much of it comes after each of `times`, summed."""
    slots = np.searchsorted(edges, times, side="right")
    earlier = np.cumsum(np.bincount(slots, minlength=len(edges) + 1))[:-2]
    rest = np.append(edges, edges[-1])[slots] - times
    within: Floats = np.bincount(slots, rest, len(edges) + 1).astype(np.float64)[1:-1]
    return within + earlier * np.diff(edges)
