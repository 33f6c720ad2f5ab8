"""The comparison's tables and pictures as plain values, for the terminal, Markdown and the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ckpttrace.kernel.sequentiality import FEWEST_PAGES
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.compare.repeats import FEWEST_RUNS
from ckpttrace.report.compare.types import Change, Comparison, Figure, Run, Variant
from ckpttrace.report.prose.throughput import latency, stalled
from ckpttrace.report.terminal.throughput_row import row_legend, throughput_row
from ckpttrace.units import UNKNOWN, count, duration, factor, number, percent, size, times


@dataclass(frozen=True)
class Measure:
    """How a figure is shown. A `share` gets no ratio: 0.3 % against 0.1 % is not three times anything."""

    key: str
    label: str
    show: Callable[[float], str]
    share: bool = False


GROUPS = {
    "Each checkpoint": [
        Measure("buffers", "buffers", count),
        Measure("write_s", "write", duration),
        Measure("sync_s", "sync", duration),
        Measure("total_s", "total", duration),
        Measure("total_s_per_buffer", "total per buffer", duration),
        Measure("longest_sync_s", "longest fsync of all", duration),
    ],
    "Write calls": [
        Measure("backward_call_share", "going backwards", percent, share=True),
        Measure("adjacent_call_share", "adjacent", percent, share=True),
    ],
    "Page cache": [
        Measure("window_density", "window density", percent, share=True),
        Measure("sweeps", "sweeps", factor),
        Measure("backlog_at_sync_bytes", "left for the sync", size),
    ],
    "Block layer": [
        Measure("pages_per_bio", "pages per bio", factor),
        Measure("merge_rate", "merge rate", percent, share=True),
        Measure("requests", "requests", count),
        Measure("requests_per_buffer", "requests per buffer", number),
        Measure("bytes_per_request", "request size", size),
    ],
    "Device": [
        Measure("sequential_share", "sequential blocks", percent, share=True),
        Measure("adjacent_request_share", "adjacent requests", percent, share=True),
        Measure("seek_bytes", "seek distance", size),
        Measure("device_busy_s", "time on requests", duration),
    ],
    "WAL flushes": [
        Measure("wal_flush_p99_s", "p99", duration),
        Measure("wal_flush_max_s", "longest", duration),
    ],
    "Clients": [
        Measure("mean_tps", "mean tps", number),
        Measure("stddev_tps", "stddev of tps", number),
        Measure("stalled_percent", "time stalled", stalled, share=True),
        Measure("latency_ms", "mean latency", latency),
        Measure("latency_stddev_p99_ms", "latency stddev, p99", latency),
        Measure("latency_max_p99_ms", "latency max, p99", latency),
    ],
}
MEASURES = {measure.key: measure for measures in GROUPS.values() for measure in measures}


@dataclass(frozen=True)
class SheetCell:
    """One variant's figure. It is `distinct` if it really differs from the baseline's."""

    value: str
    spread: str = ""
    change: str = ""
    distinct: bool = False


def figure_rows(comparison: Comparison) -> dict[str, list[tuple[str, list[SheetCell]]]]:
    """By group, a label and an entry for each variant. Figures that no variant has are left out."""
    variants = comparison.variants
    groups = {
        title: [
            (measure.label, [_entry(measure, variant, variant is variants[0]) for variant in variants])
            for measure in measures
            if any(variant.figures[measure.key] for variant in variants)
        ]
        for title, measures in GROUPS.items()
    }
    return {title: rows for title, rows in groups.items() if rows}


def count_rows(comparison: Comparison) -> list[tuple[str, list[SheetCell]]]:
    """How much each column rests on."""
    variants = comparison.variants
    rows = [("runs", [SheetCell(count(variant.runs)) for variant in variants])]
    whole = [
        sum(run.figures["checkpoints"] or 0 for run in runs_of(comparison, variant)) for variant in variants
    ]
    if any(whole):
        rows.append(
            ("checkpoints", [SheetCell(count(amount)) if amount else SheetCell("none") for amount in whole])
        )
    return rows


def legend(comparison: Comparison) -> str:
    """How to read the table of figures."""
    variants = comparison.variants
    repeated = any(variant.runs > 1 for variant in variants)
    said = ["Medians over all runs, ± half their range."] if repeated else []
    if len(variants) > 1:
        said.append(
            f"Ratios are to {variants[0].name}; = marks no difference, and ~ one that could be chance."
        )
        if any(variant.runs < FEWEST_RUNS for variant in variants):
            said.append(f"With fewer than {FEWEST_RUNS} runs, only large differences count.")
    return " ".join(said)


def setting_rows(comparison: Comparison) -> list[list[str]]:
    """The name of each setting that differs, then its value in each variant."""
    return [[s.name, *(value or UNKNOWN for value in s.values)] for s in comparison.settings]


def throughput_rows(comparison: Comparison) -> tuple[str, list[tuple[str, str]]]:
    """The legend, and for each run with a benchmark its name and the row that pgsql-hackers posts give."""
    measured = [(run, t) for run in comparison.runs if (t := run.report.throughput)]
    rows = [(run_name(comparison, run) + "*" * bool(run.outlying), throughput_row(t)) for run, t in measured]
    return row_legend(measured[0][1].stall_tps) if measured else "", rows


def outliers(comparison: Comparison) -> list[str]:
    """A sentence for each run that strays from its repeats."""
    said = []
    for run in comparison.runs:
        others = [other for other in comparison.runs if other.name == run.name and other is not run]
        gaps = []
        for key in run.outlying:
            show, rest = MEASURES[key].show, [v for other in others if (v := other.figures[key]) is not None]
            span = " to ".join(dict.fromkeys([show(min(rest)), show(max(rest))]))
            gaps.append(f"{MEASURES[key].label} {show(run.figures[key] or 0)} against {span}")
        if gaps:
            said.append(f"* {run_name(comparison, run)} is outlying: {'; '.join(gaps)}.")
    return said


def remarks(comparison: Comparison) -> list[str]:
    """What the lab and the recordings say about themselves."""
    own = [note for run in comparison.runs for recording in run.report.recordings for note in recording.notes]
    return list(dict.fromkeys([*comparison.notes, *own]))


def warnings(comparison: Comparison) -> list[str]:
    """Doubts about the comparison, then what went wrong in reading each run."""
    sufferers: dict[str, list[str]] = {}
    for run in comparison.runs:
        for warning in run.report.quality.warnings:
            sufferers.setdefault(warning, []).append(run_name(comparison, run))
    return [
        *comparison.warnings,
        *(
            warning if len(names) == len(comparison.runs) else f"{', '.join(names)}: {warning}"
            for warning, names in sufferers.items()
        ),
    ]


def pictured(comparison: Comparison) -> list[tuple[str, Checkpoint]]:
    """For each variant that has one to draw, the largest checkpoint of its middle run."""
    found = []
    for variant in comparison.variants:
        run = typical_run(comparison, variant)
        drawable = [
            c
            for c in run.report.checkpoints
            if c.number in run.checkpoints
            and c.call_positions
            and not c.lost_events
            and (c.buffers or 0) >= FEWEST_PAGES
        ]
        if drawable:
            found.append((variant.name, max(drawable, key=lambda c: c.buffers or 0)))
    return found


def typical_run(comparison: Comparison, variant: Variant) -> Run:
    """The middle run, by throughput or else by checkpoint time."""
    runs = runs_of(comparison, variant)
    ranked = sorted(runs, key=lambda run: (run.figures["mean_tps"] or 0, run.figures["total_s"] or 0))
    return ranked[(len(ranked) - 1) // 2]


def runs_of(comparison: Comparison, variant: Variant) -> Sequence[Run]:
    return [run for run in comparison.runs if run.name == variant.name]


def run_name(comparison: Comparison, run: Run) -> str:
    """With its repeat, if it has others."""
    repeated = any(variant.name == run.name and variant.runs > 1 for variant in comparison.variants)
    return f"{run.name} #{run.repeat}" if repeated else run.name


def _entry(measure: Measure, variant: Variant, baseline: bool) -> SheetCell:
    figure, change = variant.figures[measure.key], variant.changes[measure.key]
    if figure is None:
        return SheetCell(UNKNOWN)
    value, spread = measure.show(figure.median), _spread(measure, figure)
    if baseline or change is None:
        return SheetCell(value, spread)
    return SheetCell(value, spread, _change(measure, change), change.verdict in ("higher", "lower"))


def _spread(measure: Measure, figure: Figure) -> str:
    """Relative to the median, except for a share, whose spread is in percentage points."""
    if figure.runs < 2:
        return ""
    half = (figure.max - figure.min) / 2
    if measure.share:
        return f"±{half * (1 if measure.key.endswith('percent') else 100):.0f}pt"
    if not figure.median:
        return f"±{measure.show(half)}" if half else "±0%"
    return f"±{100 * half / figure.median:.0f}%"


def _change(measure: Measure, change: Change) -> str:
    if change.verdict == "same":
        return "="
    unclear = "~" if change.verdict == "unclear" else ""
    if measure.share or not change.ratio:
        return unclear or ("↑" if change.verdict == "higher" else "↓")
    ratio = change.ratio
    return unclear + (f"{ratio:.2f}×" if 0.1 <= ratio < 2 else times(ratio))
