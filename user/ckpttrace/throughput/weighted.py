"""Statistics over report intervals, each weighted by its length."""

import numpy as np

from ckpttrace.throughput.formats.series import Floats, Rows
from ckpttrace.throughput.types import Spread


def lengths(rows: Rows) -> Floats:
    """Seconds, without the rounding error of subtracting two epoch times."""
    seconds: Floats = np.round(rows["end"] - rows["start"], 5)
    return seconds


def quantiles(values: Floats, weights: Floats, shares: list[float]) -> list[float]:
    """The values below which these `shares` of the weight lie; midway where a share falls between two."""
    order = np.argsort(values)
    values, reached = values[order], np.cumsum(weights[order])
    targets = np.array(shares) * reached[-1]
    slack = 1e-12 * reached[-1]
    below = np.searchsorted(reached, targets - slack)
    above = np.minimum(np.searchsorted(reached, targets + slack), len(values) - 1)
    return [float(value) for value in (values[below] + values[above]) / 2]


def mean_tps(rows: Rows) -> float:
    return float(np.average(rows["tps"], weights=lengths(rows)))


def mean_latency(rows: Rows) -> float | None:
    """Milliseconds, averaged over transactions rather than over time."""
    weights = np.where(np.isfinite(rows["latency_ms"]), rows["tps"] * lengths(rows), 0)
    return float(np.average(np.nan_to_num(rows["latency_ms"]), weights=weights)) if weights.any() else None


def spread(rows: Rows, column: str) -> Spread | None:
    """The distribution of a latency column. An interval in which nothing completed has no latency."""
    known = rows[np.isfinite(rows[column])]
    if not len(known):
        return None
    low, q1, median, q3, p99, high = quantiles(known[column], lengths(known), [0, 0.25, 0.5, 0.75, 0.99, 1])
    return Spread(min_ms=low, q1_ms=q1, median_ms=median, q3_ms=q3, p99_ms=p99, max_ms=high)


def stalled_seconds(rows: Rows, stall_tps: float) -> float:
    return float(lengths(rows)[rows["tps"] <= stall_tps].sum())


def longest_stall(rows: Rows, stall_tps: float) -> float:
    """Seconds in the longest unbroken run of stalled intervals."""
    stalled = rows[rows["tps"] <= stall_tps]
    if not len(stalled):
        return 0.0
    breaks = np.flatnonzero(stalled["start"][1:] > stalled["end"][:-1] + 1e-5) + 1
    return float(np.add.reduceat(lengths(stalled), np.concatenate([[0], breaks])).max())


class RunningTotal:
    """The running total of a rate that is constant within each of some ordered, separate spans."""

    def __init__(self, starts: Floats, ends: Floats, rates: Floats | float = 1.0) -> None:
        amounts = (ends - starts) * rates
        after = np.cumsum(amounts)
        self._times = np.column_stack([starts, ends]).ravel()
        self._totals = np.column_stack([after - amounts, after]).ravel()

    def between(self, starts: Floats, ends: Floats) -> Floats:
        """How much falls between each start and its end."""
        if not len(self._times):
            return np.zeros(np.shape(starts))
        before, after = (np.interp(times, self._times, self._totals) for times in (starts, ends))
        amounts: Floats = np.maximum(after - before, 0)
        return amounts
