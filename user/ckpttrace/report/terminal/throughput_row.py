"""The one-line result that checkpoint benchmarks on pgsql-hackers are posted in."""

from ckpttrace.throughput.types import Throughput
from ckpttrace.units import UNKNOWN


def row_legend(stall_tps: float) -> str:
    """The names of the fields of `throughput_row`."""
    return f"tps / mean ± stddev [min, q1, median, q3, max] time at or below {stall_tps:g} tps"


def throughput_row(throughput: Throughput) -> str:
    """Plain text without thousands separators, with `?` for what is unknown."""
    t = throughput
    five = ", ".join(_figure(tps) for tps in (t.min_tps, t.q1_tps, t.median_tps, t.q3_tps, t.max_tps))
    total = t.mean_tps if t.total_tps is None else t.total_tps
    spread = f"{_figure(t.mean_tps)} ± {_figure(t.stddev_tps)}"
    return f"{_figure(total)} / {spread} [{five}] {_stalled_share(t.stalled_percent)}"


def _stalled_share(percent: float | None) -> str:
    """A percentage that reads 0.0% only if there was no stall at all."""
    if percent is None:
        return UNKNOWN
    return "<0.1%" if 0 < percent < 0.05 else f"{percent:.1f}%"


def _figure(tps: float | None) -> str:
    return UNKNOWN if tps is None else f"{tps:.1f}"
