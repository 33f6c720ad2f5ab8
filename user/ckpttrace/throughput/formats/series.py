"""The one shape that every kind of benchmark output is read into."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from ckpttrace.throughput.types import BenchKind

Floats = NDArray[np.float64]

# A time between these (1989 and 2128) is seconds since 1970; no benchmark runs for 19 years.
EPOCH_MIN = 600_000_000
EPOCH_MAX = 5_000_000_000

# The columns of `Series.rows`. Rates are as logged: sampling is not yet scaled away.
ROW = np.dtype(
    [
        ("start", "f8"),
        ("end", "f8"),
        ("tps", "f8"),
        ("latency_ms", "f8"),
        ("stddev_ms", "f8"),
        ("max_ms", "f8"),
        ("percentile_ms", "f8"),
        ("partial", "?"),
    ]
)
Rows = NDArray[np.void]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options that settle what a benchmark's file leaves open."""

    tps_column: str | None = None
    time_column: str | None = None
    decimal: Literal["point", "comma"] | None = None
    sampling_rate: float | None = None
    run: int | None = None
    zone: tzinfo | None = None


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The figures that a benchmark prints when it ends."""

    tps: float | None = None
    transactions: int | None = None
    seconds: float | None = None
    latency_ms: float | None = None
    clients: int | None = None
    threads: int | None = None
    skipped: int | None = None
    failed: int | None = None
    new_orders_per_minute: int | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """Report intervals in order of time, never overlapping. Time between two of them is unknown.

    A latency that was not measured is NaN. A row is `partial` if the run began or ended inside it,
    so that its rate is too low by an unknown amount. `incomplete` says that clients are missing.
    """

    kind: BenchKind
    names: tuple[str, ...]
    rows: Rows
    interval_s: float | None = None
    wall_clock: bool = False
    sampling_rate: float = 1.0
    incomplete: bool = False
    skipped: int | None = None
    failed: int | None = None
    percentile: float | None = None
    summary: Summary | None = None
    notes: tuple[str, ...] = ()

    @property
    def first_s(self) -> float | None:
        return float(self.rows["start"][0]) if len(self.rows) else None

    @property
    def last_s(self) -> float | None:
        return float(self.rows["end"][-1]) if len(self.rows) else None

    def starting_at(self, epoch_s: float) -> Self:
        """On the wall clock, given when the benchmark began. A series with its own clock keeps it."""
        if self.wall_clock:
            return self
        rows = self.rows.copy()
        rows["start"] += epoch_s
        rows["end"] += epoch_s
        return replace(self, rows=rows, wall_clock=True)

    def noting(self, *notes: str) -> Self:
        """The same series with more notes for the report."""
        return replace(self, notes=tuple(dict.fromkeys(self.notes + notes)))


def blank_rows(count: int) -> Rows:
    """Rows in which nothing is known yet."""
    return np.full(count, np.array((*[np.nan] * 7, False), ROW))


def usual_step(steps: Floats) -> float:
    """The most common of the positive `steps` and the shortest among equals; 1 if there is none."""
    steps = steps[steps > 0]
    if not len(steps):
        return 1.0
    values, counts = np.unique(steps, return_counts=True)
    return float(values[counts.argmax()])
