"""Data for the scatter plots, line plots and histograms. static/charts.js draws them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ckpttrace.kernel.types import Bucket
from ckpttrace.report.terminal.plots import PALETTE, Plot
from ckpttrace.text import printable

Chart = dict[str, Any]


def rounded(values: Iterable[float | None]) -> list[float | None]:
    """`values` with more digits than a reading shows: every one before the point, and at least four."""
    known = (value if value is not None and math.isfinite(value) else None for value in values)
    return [
        v if v is None else round(v) if abs(v) >= 1000 or v == round(v) else float(f"{v:.4g}") for v in known
    ]


def from_plot(plot: Plot) -> Chart:
    """The chart for a terminal plot whose x is seconds. Groups beyond the palette are shown as "others"."""
    origin = plot.x_range[0]
    order = sorted(range(len(plot.xs)), key=plot.xs.__getitem__)
    names = [printable(name) for name in plot.legend[: len(PALETTE)]]
    groups = [
        plot.groups[i] if plot.groups and 0 <= plot.groups[i] < len(names) else len(names) for i in order
    ]
    return {
        "type": "line" if plot.join else "scatter",
        "x": [round(plot.xs[index] - origin, 6) for index in order],
        "y": rounded(plot.ys[index] for index in order),
        "seconds": plot.x_range[1] - origin,
        "range": plot.y_range,
        "groups": groups,
        "names": [*names, "others"],
    }


def histogram(
    buckets: Sequence[Bucket], show: Callable[[float], str], noun: str, log: bool = False, trim: bool = True
) -> Chart:
    """A histogram. `log` keeps rare values visible, and `trim` drops the empty buckets at both ends."""
    used = [index for index, bucket in enumerate(buckets) if bucket.count] or [0]
    shown = buckets[used[0] : used[-1] + 1] if trim else buckets
    return {
        "type": "histogram",
        "labels": [show(bucket.up_to) for bucket in shown],
        "counts": [bucket.count for bucket in shown],
        "noun": noun,
        "log": log,
    }
