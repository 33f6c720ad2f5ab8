"""The section on a benchmark: its one-line result, tps over time and by phase, and its latencies."""

import math
from collections.abc import Sequence
from statistics import fmean

from rich.console import RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.figures import MILLISECONDS, PERCENT
from ckpttrace.report.prose import throughput as words
from ckpttrace.report.terminal.plots import Plot
from ckpttrace.report.terminal.throughput_row import row_legend, throughput_row
from ckpttrace.report.terminal.widgets import (
    TerminalOnly,
    heading,
    note,
    paragraph,
    spaced,
    subheading,
    table,
    text,
)
from ckpttrace.throughput.types import Fold, PhaseThroughput, Throughput, ThroughputSeries

_PHASES = {
    "outside": "no checkpoint",
    "checkpoint": "checkpoint",
    "prepare": "  prepare",
    "write": "  write",
    "sync": "  sync",
    "cleanup": "  clean-up",
}
# More checkpoint marks than this would run together on the axis.
_MOST_MARKS = 40
# This is about one step for each column of braille dots. More would only fill the plot with noise.
_MOST_STEPS = 150


def section(report: Report, full: bool = True) -> list[RenderableType]:
    """Unless it is `full`, it has only the row and the plot."""
    t = report.throughput
    if t is None:
        return []
    parts = [
        [text(throughput_row(t), "bold"), note(row_legend(t.stall_tps)), *map(paragraph, words.totals(t))],
        _series(t, report.checkpoints if t.phases else []),
        _phases(t),
        _fold(t.fold) if t.fold else [],
        _latencies(t),
    ]
    return [heading("Throughput", words.origin(t)), *(spaced(parts) if full else parts[0][:2] + parts[1])]


def _series(t: Throughput, checkpoints: Sequence[Checkpoint]) -> list[RenderableType]:
    series = t.series
    if series is None or len(series.tps) < 2:
        return []
    first, last = series.start_s[0], series.start_s[-1] + series.seconds[-1]
    group = math.ceil(len(series.tps) / _MOST_STEPS)
    xs, ys = _plot_points(series, group, t.stall_tps if t.stalled_s else -1)
    spans = [
        (c.start_s, c.start_s + (c.total_s or 0))
        for c in checkpoints
        if c.start_s is not None and c.start_s <= last and c.start_s + (c.total_s or 0) >= first
    ]
    key = "━ is a checkpoint"
    starts = [(start, start) for start, _ in spans if start >= first]
    if starts and sum(min(stop, last) - max(start, first) for start, stop in spans) > 0.7 * (last - first):
        spans = starts
        key = "━ is the start of a checkpoint"
    if not 0 < len(spans) <= _MOST_MARKS:
        spans, key = [], f"{units.count(len(spans))} checkpoints are too many to mark" if spans else ""
    zero = first if series.wall_clock else 0
    top = max(y for y in ys if y is not None)
    plot = Plot(
        xs,
        ys,
        (first, last),
        (0, top),
        x_labels=(units.duration(first - zero), units.duration(last - zero)),
        y_labels=("0", words.rate(top)),
        height=6,
        join=True,
        marks=spans,
    )
    means = f"means of {units.duration(sum(series.seconds[:group]))}" if group > 1 else ""
    if means and t.stalled_s:
        means += ", and every stall"
    return [TerminalOnly(subheading("tps", "; ".join(filter(None, [means, key])))), TerminalOnly(plot)]


def _plot_points(
    series: ThroughputSeries, group: int, stall_tps: float
) -> tuple[list[float], list[float | None]]:
    """The points of the tps plot. Each step averages `group` reports, with a spike down to any stall."""
    steps: list[list[int]] = []
    xs: list[float] = []
    ys: list[float | None] = []
    ends = [start + seconds for start, seconds in zip(series.start_s, series.seconds, strict=True)]
    after_gap = {i for i in range(1, len(ends)) if series.start_s[i] > ends[i - 1] + 0.01}
    for index in range(len(ends)):
        if index % group == 0 or index in after_gap:
            steps.append([])
        steps[-1].append(index)
    for step in steps:
        start, end = series.start_s[step[0]], ends[step[-1]]
        mean = fmean([series.tps[i] for i in step], [max(series.seconds[i], 1e-3) for i in step])
        lowest = min(series.min_tps[i] for i in step)
        xs += [start, start, (start + end) / 2, end]
        ys += [None if step[0] in after_gap else mean, mean, lowest if lowest <= stall_tps else mean, mean]
    return xs, ys


def _phases(t: Throughput) -> list[RenderableType]:
    if not t.phases:
        return []
    latencies = {
        "mean\nlatency": [phase.latency_ms for phase in t.phases],
        "longest\nlatency": [phase.max_latency_ms for phase in t.phases],
        f"median\n{words.percentile_name(t)}": [phase.median_percentile_ms for phase in t.phases],
    }
    known = {name: values for name, values in latencies.items() if any(values)}
    rows = [
        [
            _PHASES[phase.phase],
            units.duration(phase.seconds),
            *_rates(phase),
            *(MILLISECONDS.show(values[index]) if phase.measured_s else "" for values in known.values()),
        ]
        for index, phase in enumerate(t.phases)
    ]
    blocks = [table(["By phase", "time", "tps", "stalled", *known], rows, titled=True)]
    if not all(phase.measured_s for phase in t.phases):
        blocks.append(note("A phase has no figures if no report lies mostly inside it."))
    return blocks


def _rates(phase: PhaseThroughput) -> list[str]:
    return [words.rate(phase.mean_tps), PERCENT.show(phase.stalled_percent)] if phase.measured_s else ["", ""]


def _fold(fold: Fold) -> list[RenderableType]:
    length = len(fold.tps) * fold.step_s
    top = max(*fold.tps, fold.before_tps)
    plot = Plot(
        [0, *((index + 0.5) * fold.step_s for index in range(len(fold.tps)))],
        [fold.before_tps, *fold.tps],
        (0, length),
        (0, top),
        x_labels=("start", units.duration(length)),
        y_labels=("0", words.rate(top)),
        height=5,
        join=True,
    )
    cycles = f"mean of {len(fold.checkpoints)}" if len(fold.checkpoints) > 1 else ""
    return [subheading("By time since a checkpoint began", cycles), plot, paragraph(words.saw_tooth(fold))]


def _latencies(t: Throughput) -> list[RenderableType]:
    spreads = {
        "maximum": t.latency_max,
        words.percentile_name(t): t.latency_percentile,
        "stddev": t.latency_stddev,
    }
    rows = [
        [name, *map(MILLISECONDS.show, (s.min_ms, s.q1_ms, s.median_ms, s.q3_ms, s.p99_ms, s.max_ms))]
        for name, s in spreads.items()
        if s
    ]
    title = "Latency per second" if t.interval_s == 1 else "Latency per report"
    headers = [title, "min", "q1", "median", "q3", "p99", "max"]
    return [table(headers, rows, optional=(1, 2, 4), titled=True)] if rows else []
