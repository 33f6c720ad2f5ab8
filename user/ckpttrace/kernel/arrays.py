"""Arithmetic on numpy columns that many measures share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpttrace.kernel.types import Bucket, Latency
from ckpttrace.trace.table import Bools, Ints
from ckpttrace.units import SECOND

SECTOR = 512


def total(values: NDArray[Any]) -> int:
    return int(np.count_nonzero(values) if values.dtype == np.bool_ else values.sum(dtype=np.int64))


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


class Durations:
    """Collects durations in nanoseconds, for exact quantiles. One under 2 s takes only four bytes."""

    def __init__(self, parts: Iterable[Ints] = ()) -> None:
        self._short: list[NDArray[np.int32]] = [np.zeros(0, np.int32)]
        self._long: list[Ints] = [np.zeros(0, np.int64)]
        self.count, self._total = 0, 0
        for part in parts:
            self.add(part)

    def add(self, durations: Ints) -> None:
        long = durations >= 1 << 31
        if long.any():
            self._long.append(durations[long])
        self._short.append((durations[~long] if long.any() else durations).astype(np.int32))
        self.count += len(durations)
        self._total += total(durations)

    def at_ranks(self, ranks: list[int]) -> list[int]:
        """The values at these places in ascending order, counted from 0."""
        short, long = np.concatenate(self._short), np.sort(np.concatenate(self._long))
        self._short, found, settled = [short], {}, 0
        for rank in sorted(set(ranks)):
            if rank < len(short):
                short[settled:].partition(rank - settled)
                settled = rank
            found[rank] = int(short[rank] if rank < len(short) else long[rank - len(short)])
        return [found[rank] for rank in ranks]

    def latency(self) -> Latency:
        """Summarize in seconds. Quantiles use the nearest rank, so each is a duration that occurred."""
        if not self.count:
            return Latency(count=0, total_s=0.0, p50_s=None, p99_s=None, max_s=None)
        ranks = [-(-self.count * percent // 100) - 1 for percent in (50, 99, 100)]
        p50, p99, longest = (value / SECOND for value in self.at_ranks(ranks))
        return Latency(count=self.count, total_s=self._total / SECOND, p50_s=p50, p99_s=p99, max_s=longest)


def latency(durations: Ints) -> Latency:
    """Summarize, in seconds, durations that are given in nanoseconds."""
    return Durations([durations]).latency()


def buckets(values: Ints, least: int, factor: int) -> list[Bucket]:
    """A histogram whose first bound is `least`, and each further bound `factor` times the one before."""
    if not len(values):
        return []
    bounds, largest = [least], int(values.max())
    while bounds[-1] < largest:
        bounds.append(bounds[-1] * factor)
    counts = np.bincount(np.searchsorted(np.array(bounds, np.float64), values), minlength=len(bounds))
    return [Bucket(up_to=bound, count=int(count)) for bound, count in zip(bounds, counts, strict=True)]


def firsts(*keys: NDArray[Any]) -> Bools:
    """True for each row that differs in any key from the row before, and for the first."""
    new = np.zeros(len(keys[0]), np.bool_)
    new[:1] = True
    for key in keys:
        new[1:] |= key[1:] != key[:-1]
    return new


def narrowed(values: Ints) -> NDArray[Any]:
    """The values in half the memory, if they fit. Widen them before multiplying."""
    fits = values.min(initial=0) >= -(1 << 31) and values.max(initial=0) < 1 << 31
    return values.astype(np.int32) if fits else values


def ascending(values: Ints) -> Ints:
    """As np.sort, and many times quicker on values that are nearly in order, as most of a trace's are."""
    return np.sort(values, kind="stable")


def distinct(values: Ints) -> Ints:
    """As np.unique, and many times quicker on values that come in runs or nearly in order."""
    ordered = ascending(values[firsts(values)])
    return ordered[firsts(ordered)]


def among(values: Ints, few: Iterable[int]) -> Bools:
    """As np.isin, and many times quicker for a handful."""
    found = np.zeros(len(values), np.bool_)
    for one in few:
        found |= values == one
    return found


def grouped(keys: Ints) -> Ints:
    """A stable argsort. It is linear in time if the keys span under 16 bits, as most here do."""
    if len(keys) and int(keys.max()) - int(keys.min()) < 1 << 16:
        return np.argsort((keys - keys.min()).astype(np.uint16), kind="stable")
    return np.argsort(keys, kind="stable")


def sums(groups: NDArray[Any], values: NDArray[Any], count: int) -> Ints:
    """The sum of the values in each of `count` numbered groups."""
    found = np.zeros(count, np.int64)
    np.add.at(found, groups, values.astype(np.int64, copy=False))
    return found


def positions(wanted: Ints, ordered: Ints) -> Ints:
    """Where each wanted value is in `ordered`, which ascends, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1, np.int64)
    at = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return np.where(ordered[at] == wanted, at, -1)


def covered(starts: Ints, ends: Ints) -> int:
    """The length of the union of intervals."""
    order = np.argsort(starts, kind="stable")
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    starts[1:] = np.maximum(starts[1:], reach[:-1])
    return total(np.maximum(reach - starts, 0))
