"""Trends and outliers in a series of figures. Both use ranks, as checkpoint times are far from normal."""

import math

import numpy as np
from numpy.typing import NDArray

from ckpttrace.postgres.log.types import Trend

Floats = NDArray[np.float64]

# With fewer than six values in each third, not even thirds without any overlap reach _TREND_Z (p = 0.002).
FEWEST_FOR_TREND = 18
FEWEST_FOR_OUTLIERS = 8
_TREND_Z = 2.85
_TREND_FACTOR = 1.5
_OUTLIER_FACTOR = 3


def trend(values: Floats, least_change: float) -> Trend | None:
    """The medians of the first and the last third, if they differ clearly.

    One must be 1.5 times the other, they must be `least_change` apart, and a Mann-Whitney test must rule out
    chance.
    """
    if len(values) < FEWEST_FOR_TREND:
        return None
    size = len(values) // 3
    first, last = np.sort(values[:size]), values[-size:]
    earlier, later = float(np.median(first)), float(np.median(last))
    low, high = sorted((earlier, later))
    if high < _TREND_FACTOR * low or high - low < least_change:
        return None
    above = (np.searchsorted(first, last, "left") + np.searchsorted(first, last, "right")).sum() / 2
    z = (above - size * size / 2) / (size * math.sqrt((2 * size + 1) / 12))
    return Trend(earlier=earlier, later=later) if z * math.copysign(1, later - earlier) >= _TREND_Z else None


def outliers(values: Floats, least_excess: float) -> list[int]:
    """The positions of values above Tukey's far fence, 3 times the median, and median + `least_excess`."""
    if len(values) < FEWEST_FOR_OUTLIERS:
        return []
    q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75])
    fence = max(q3 + 3 * (q3 - q1), _OUTLIER_FACTOR * median, median + least_excess)
    return [int(position) for position in np.flatnonzero(values > fence)]
