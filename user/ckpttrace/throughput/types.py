"""What a benchmark's clients saw, alone and against the checkpoints."""

from dataclasses import dataclass, field
from typing import Literal

BenchKind = Literal[
    "pgbench-transactions",
    "pgbench-aggregate",
    "pgbench-progress",
    "pgbench-summary",
    "sysbench",
    "hammerdb",
    "per-second-table",
]
PhaseName = Literal["outside", "checkpoint", "prepare", "write", "sync", "cleanup"]

# The threshold that pgsql-hackers posts use for an unresponsive second.
STALL_TPS = 10.0


@dataclass(frozen=True, kw_only=True)
class Spread:
    """The distribution of one latency figure over the report intervals, weighted by time."""

    min_ms: float
    q1_ms: float
    median_ms: float
    q3_ms: float
    p99_ms: float
    max_ms: float


@dataclass(frozen=True, kw_only=True)
class PhaseThroughput:
    """Throughput in one phase; `checkpoint` is all four phases together.

    `seconds` is the time spent in the phase. The figures come from the `measured_s` seconds of
    report intervals that lie mostly inside it, and are null if it was too short to hold one.
    """

    phase: PhaseName
    seconds: float
    measured_s: float
    mean_tps: float | None = None
    stalled_percent: float | None = None
    latency_ms: float | None = None
    max_latency_ms: float | None = None
    median_percentile_ms: float | None = None


@dataclass(frozen=True, kw_only=True)
class Fold:
    """Mean throughput by time since a checkpoint began: `tps[i]` starts `i * step_s` after it.

    The depth is the lowest step against the level just before the start. It is `distinct` if it
    stands out from the noise and most checkpoints show it. `recovery_s` counts from the start until
    nine tenths of the drop are regained; it is null if they never are or the dip is not distinct.
    """

    checkpoints: list[int]
    step_s: float
    tps: list[float]
    before_tps: float
    trough_tps: float
    trough_s: float
    depth_percent: float
    checkpoints_with_dip: int
    distinct: bool
    recovery_s: float | None


@dataclass(frozen=True, kw_only=True)
class ThroughputSeries:
    """One list per column. In a long run a point joins several reports, and `min_tps` is their lowest.

    `start_s` is seconds since 1970 if `wall_clock`, and otherwise since the benchmark began.
    """

    wall_clock: bool
    start_s: list[float]
    seconds: list[float]
    tps: list[float]
    min_tps: list[float]
    latency_ms: list[float | None]
    max_latency_ms: list[float | None]


@dataclass(frozen=True, kw_only=True)
class Throughput:
    """Transactions per second, weighted by time and scaled for sampling.

    `reported_tps` and `reported_s` are the benchmark's own summary of its whole run. `total_tps`
    is that figure if the series covers the run, and otherwise the mean. `new_orders_per_minute` is HammerDB's
    NOPM.
    """

    seconds: float | None
    mean_tps: float | None
    stddev_tps: float | None = None
    min_tps: float | None = None
    q1_tps: float | None = None
    median_tps: float | None = None
    q3_tps: float | None = None
    max_tps: float | None = None
    stalled_percent: float | None = None
    stall_tps: float = STALL_TPS
    stalled_s: float | None = None
    longest_stall_s: float | None = None
    total_tps: float | None = None
    reported_tps: float | None = None
    reported_s: float | None = None
    new_orders_per_minute: int | None = None
    source: BenchKind = "pgbench-progress"
    inputs: list[str] = field(default_factory=list)
    interval_s: float | None = None
    sampling_rate: float | None = None
    skipped: int | None = None
    failed: int | None = None
    latency_ms: float | None = None
    latency_stddev: Spread | None = None
    latency_max: Spread | None = None
    latency_percentile: Spread | None = None
    percentile: float | None = None
    phases: list[PhaseThroughput] = field(default_factory=list)
    fold: Fold | None = None
    series: ThroughputSeries | None = None
    notes: list[str] = field(default_factory=list)
