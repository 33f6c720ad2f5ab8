"""Small pieces of arithmetic on columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpttrace.model.io import Bucket, Latency
from ckpttrace.sources.trace.table import Bools, Ints

SECOND = 1_000_000_000
SECTOR = 512


def total(values: NDArray[Any]) -> int:
    return int(values.sum(dtype=np.int64))


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def latency(durations: Ints) -> Latency:
    """Nanoseconds in, seconds out. A quantile is a duration that occurred: the nearest rank's."""
    count = len(durations)
    if not count:
        return Latency(count=0, total_s=0.0, p50_s=None, p99_s=None, max_s=None)
    ranks = [-(-count * percent // 100) - 1 for percent in (50, 99, 100)]
    p50, p99, longest = (int(value) / SECOND for value in np.partition(durations, ranks)[ranks])
    return Latency(count=count, total_s=total(durations) / SECOND, p50_s=p50, p99_s=p99, max_s=longest)


def buckets(values: Ints, least: int, factor: int) -> list[Bucket]:
    """Counts up to `least`, up to `factor` times that, and so on to the largest value."""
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


def sums(groups: NDArray[Any], values: NDArray[Any], count: int) -> Ints:
    """The sum of the values in each of `count` numbered groups. Exact up to 2**53."""
    return np.bincount(groups, values, minlength=count).astype(np.int64)


def positions(wanted: Ints, ascending: Ints) -> Ints:
    """Where each wanted value is in `ascending`, or -1."""
    if not len(ascending):
        return np.full(len(wanted), -1, np.int64)
    at = np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)
    return np.where(ascending[at] == wanted, at, -1)


def spread(counts: Ints) -> tuple[Ints, Ints]:
    """Row i, counts[i] times over: the row of each repetition, and its number within that row."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]


def covered(starts: Ints, ends: Ints) -> int:
    """The length of the union of intervals."""
    order = np.argsort(starts, kind="stable")
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    starts[1:] = np.maximum(starts[1:], reach[:-1])
    return total(np.maximum(reach - starts, 0))
