"""What a sampled or coarse series can and cannot show."""

import math

import numpy as np

from ckpttrace.throughput.formats.series import Rows, Series
from ckpttrace.throughput.types import Throughput

# A second at the threshold must log this many lines, or an empty second could be one above it.
_RESOLVING_LINES = 5
# The usual rate must be this many of the sampling's standard deviations from the threshold.
# Sampling noise then pushes about one ordinary second in 1,000 below the threshold.
_SIGMAS = 3


def resolves_stalls(series: Series, rows: Rows, stall_tps: float) -> bool:
    """Whether a second at or below `stall_tps` can be told from chance. The `rows` are scaled up."""
    rate = series.sampling_rate
    if rate == 1 and not series.incomplete:
        return True
    # Logged lines above the threshold prove a second to be above it, whatever is missing.
    if (rows["tps"] * rate > stall_tps).all():
        return True
    if series.incomplete or stall_tps * rate < _RESOLVING_LINES:
        return False
    usual = float(np.median(rows["tps"]))
    return abs(usual - stall_tps) >= _SIGMAS * _noise(usual, rate)


def notes(series: Series, rows: Rows, throughput: Throughput) -> list[str]:
    """Sentences on what the sampling and the report interval hide."""
    rate = series.sampling_rate
    sentences = []
    if rate < 1:
        sentences.append(
            f"The log is a sample of {100 * rate:.2g} % of the transactions, and rates are scaled up. "
            f"Sampling alone gives a stddev of {_noise(throughput.mean_tps or 0, rate):,.0f} tps, "
            "widens the quartiles and misses slow transactions."
        )
        if throughput.stalled_percent is None and not series.incomplete:
            sentences.append(
                f"Stalls are unknown: so thin a sample cannot tell {throughput.stall_tps:g} tps from chance. "
                + _remedy(float(np.median(rows["tps"])), rate)
            )
    if (series.interval_s or 1) > 1:
        sentences.append(f"Each report averages {series.interval_s:g} s, so a shorter stall does not show.")
    return sentences


def _noise(tps: float, rate: float) -> float:
    """The standard deviation of a scaled-up second, from sampling alone."""
    return math.sqrt(tps * (1 - rate) / rate)


def _remedy(usual: float, rate: float) -> str:
    low, high = math.ceil(_RESOLVING_LINES / rate), math.floor(usual - _SIGMAS * _noise(usual, rate))
    if low <= high:
        return f"It can with a --stall-tps from {low} to {high}."
    return "No threshold under the usual rate can be told: run pgbench with -P 1, which counts them all."
