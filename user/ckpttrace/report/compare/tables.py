"""The comparison's tables and pictures as plain values, for the terminal, Markdown and the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckpttrace.kernel.sequentiality import FEWEST_PAGES
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.compare.pooling import largest
from ckpttrace.report.compare.repeats import FEWEST_RUNS, resized, run_name
from ckpttrace.report.compare.types import Change, Comparison, FigureRange, Run, Variant
from ckpttrace.report.figures import FIGURES, LAYERS, OF_ONE_CHECKPOINT, Figure, Unit
from ckpttrace.report.terminal.throughput_row import row_legend, throughput_row
from ckpttrace.units import UNKNOWN, count, times


@dataclass(frozen=True)
class FigureCell:
    """One variant's figure. `style` tells a real change from the baseline, and whether it is a gain."""

    value: str
    spread: str = ""
    change: str = ""
    style: str = "dim"


@dataclass(frozen=True)
class FigureRow:
    label: str
    definition: str
    cells: list[FigureCell]


def figure_rows(comparison: Comparison) -> dict[str, list[FigureRow]]:
    """The rows of each layer, after an untitled group of counts. A figure that no variant has is left out."""
    variants = comparison.variants
    layers = {
        title: [
            FigureRow(
                figure.label + (" of all" if figure.pool is largest else ""),
                figure.definition,
                [figure_cell(figure, variant, variant is variants[0]) for variant in variants],
            )
            for figure in figures
            if not figure.json_only and any(variant.figures.get(figure.key) for variant in variants)
        ]
        for title, figures in LAYERS.items()
    }
    return {"": _count_rows(comparison)} | {title: rows for title, rows in layers.items() if rows}


def _count_rows(comparison: Comparison) -> list[FigureRow]:
    """The number of runs and of checkpoints behind each column."""
    variants, figure = comparison.variants, FIGURES["checkpoints"]
    rows = [FigureRow("runs", "Repeats of the variant.", [FigureCell(count(each.runs)) for each in variants])]
    whole = [sum(run.figures[figure.key] or 0 for run in _runs_of(comparison, each)) for each in variants]
    if any(whole):
        cells = [FigureCell(count(amount) if amount else "none") for amount in whole]
        rows.append(FigureRow(figure.label, figure.definition, cells))
    return rows


def legend(variants: Sequence[Variant]) -> str:
    """The sentences that explain the marks in the table of figures."""
    repeated = any(variant.runs > 1 for variant in variants)
    said = ["Medians over all runs, give or take half their range."] if repeated else []
    if len(variants) > 1:
        said.append(
            f"Ratios are to {variants[0].name}; = marks a difference too small to matter, and ~ one that "
            "could be chance."
        )
        if any(variant.runs < FEWEST_RUNS for variant in variants):
            said.append(f"With fewer than {FEWEST_RUNS} runs, only large differences count.")
    return " ".join(said)


def setting_rows(comparison: Comparison) -> list[list[str]]:
    """The name of each setting that differs, then its value in each variant."""
    return [[s.name, *(value or UNKNOWN for value in s.values)] for s in comparison.settings]


def throughput_rows(comparison: Comparison) -> tuple[str, list[tuple[str, str]]]:
    """The legend of the throughput rows, then the name and the row of each run that has a benchmark."""
    measured = [(run, t) for run in comparison.runs if (t := run.report.throughput)]
    rows = [
        (run_name(run, comparison.runs) + "*" * bool(run.outlying), throughput_row(t)) for run, t in measured
    ]
    return row_legend(measured[0][1].stall_tps) if measured else "", rows


def outliers(comparison: Comparison) -> list[str]:
    """A sentence for each run that is far from the other repeats of its variant."""
    said = []
    for run in comparison.runs:
        others = [other for other in comparison.runs if other.name == run.name and other is not run]
        gaps = []
        for key in run.outlying:
            show, rest = (
                FIGURES[key].unit.show,
                [v for other in others if (v := other.figures[key]) is not None],
            )
            span = " to ".join(dict.fromkeys([show(min(rest)), show(max(rest))]))
            gaps.append(f"{FIGURES[key].label} {show(run.figures[key] or 0)} against {span}")
        if gaps:
            said.append(f"* {run_name(run, comparison.runs)} is outlying: {'; '.join(gaps)}.")
    return said


def remarks(comparison: Comparison) -> list[str]:
    """The notes of the lab and of the recordings, each once."""
    own = [note for run in comparison.runs for recording in run.report.recordings for note in recording.notes]
    return list(dict.fromkeys([*comparison.notes, *own]))


def warnings(comparison: Comparison) -> list[str]:
    """The comparison's own warnings, then those of the reports, with the names of the runs affected."""
    affected: dict[str, list[str]] = {}
    for run in comparison.runs:
        for warning in run.report.quality.warnings:
            affected.setdefault(warning, []).append(run_name(run, comparison.runs))
    return [
        *comparison.warnings,
        *(
            warning if len(names) == len(comparison.runs) else f"{', '.join(names)}: {warning}"
            for warning, names in affected.items()
        ),
    ]


def pictured(comparison: Comparison) -> list[tuple[str, Checkpoint]]:
    """The checkpoint to plot for each variant: the largest of its median run that lost no events."""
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
    """The median run of a variant, by throughput or else by checkpoint time."""
    runs = _runs_of(comparison, variant)
    ranked = sorted(runs, key=lambda run: (run.figures["mean_tps"] or 0, run.figures["total_s"] or 0))
    return ranked[(len(ranked) - 1) // 2]


def _runs_of(comparison: Comparison, variant: Variant) -> Sequence[Run]:
    return [run for run in comparison.runs if run.name == variant.name]


def figure_cell(figure: Figure, variant: Variant, baseline: bool) -> FigureCell:
    values, change = variant.figures[figure.key], variant.changes[figure.key]
    if values is None:
        return FigureCell(UNKNOWN)
    median, spread = figure.unit.show(values.median), _spread(figure.unit, values)
    if baseline or change is None:
        return FigureCell(median, spread)
    style = "dim"
    if change.verdict in ("higher", "lower"):
        neutral = not figure.better or (figure.key in OF_ONE_CHECKPOINT and resized(variant.changes))
        style = "accent" if neutral else "good" if change.verdict == figure.better else "warn"
    return FigureCell(median, spread, _change(figure.unit, change), style)


def _spread(unit: Unit, values: FigureRange) -> str:
    """Half the range, relative to the median. The spread of a share is in percentage points."""
    if values.runs < 2:
        return ""
    half = (values.max - values.min) / 2
    if unit.points:
        return f"±{half * unit.points:.0f}pt"
    if not values.median:
        return f"±{unit.show(half)}" if half else "±0%"
    return f"±{100 * half / values.median:.0f}%"


def _change(unit: Unit, change: Change) -> str:
    """A share gets an arrow, since a ratio would make a large change of 0.3 % against 0.1 %."""
    if change.verdict == "same":
        return "="
    unclear = "~" if change.verdict == "unclear" else ""
    if unit.points or not change.ratio:
        return unclear or ("↑" if change.verdict == "higher" else "↓")
    ratio = change.ratio
    return unclear + (f"{ratio:.2f}×" if 0.1 <= ratio < 2 else times(ratio))
