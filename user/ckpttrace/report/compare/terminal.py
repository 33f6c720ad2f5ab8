"""The comparison in a terminal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.text import Text

from ckpttrace.report.compare import tables
from ckpttrace.report.compare.explain import explain
from ckpttrace.report.compare.tables import FigureCell, FigureRow
from ckpttrace.report.compare.types import Comparison
from ckpttrace.report.terminal.checkpoint_io import PICTURE_NOTE, position_plots
from ckpttrace.report.terminal.console import make_console, show
from ckpttrace.report.terminal.plots import SideBySide
from ckpttrace.report.terminal.widgets import (
    BLANK,
    Indented,
    WholeLines,
    facts,
    heading,
    note,
    paragraph,
    spaced,
    subheading,
    table,
    warning,
)
from ckpttrace.text import printable
from ckpttrace.units import plural

_GAP = 2
_PICTURE_HEIGHT = 6
PICTURES_NOTE = f"{PICTURE_NOTE} Each has its own time scale."


def show_comparison(comparison: Comparison, console: Console | None = None) -> None:
    """Print the verdicts, then the figures that they rest on, then the explanation."""
    parts = [
        opening(comparison),
        settings(comparison),
        figures(comparison),
        throughput(comparison),
        _pictures(comparison),
        *explanations(comparison),
    ]
    show(console or make_console(), spaced(parts))


def opening(comparison: Comparison) -> list[RenderableType]:
    """The headline for each variant, then the warnings and notes."""
    runs = f"{plural(len(comparison.variants), 'variant')}, {plural(len(comparison.runs), 'run')}"
    verdicts = [
        (
            subheading(each.title),
            *(Indented(paragraph(said)) for said in (each.outcome, each.headline) if said),
        )
        for each in explain(comparison)
    ]
    return [
        heading("Comparison", f"{comparison.experiment}: {runs}" if comparison.experiment else runs),
        *spaced(
            [
                [block for verdict in verdicts for block in verdict],
                [*map(warning, tables.warnings(comparison)), *map(note, tables.remarks(comparison))],
            ]
        ),
    ]


def explanations(comparison: Comparison) -> list[list[RenderableType]]:
    """A section for each variant that differs, with a paragraph for each layer."""
    return [
        [heading(each.title), *([note(each.cause)] if each.cause else []), facts(each.layers)]
        for each in explain(comparison)
        if each.layers
    ]


def settings(comparison: Comparison) -> list[RenderableType]:
    rows = tables.setting_rows(comparison)
    if not rows:
        return []
    lines = [["", *(variant.name for variant in comparison.variants)], *rows]
    # The table is turned so that it has more rows than columns.
    headers, *body = lines if len(lines) > len(lines[0]) else map(list, zip(*lines, strict=True))
    return [heading("Settings that differ"), SettingTable(headers, body)]


def figures(comparison: Comparison) -> list[RenderableType]:
    return [
        heading("Figures"),
        FigureTable(
            [printable(variant.name) for variant in comparison.variants], tables.figure_rows(comparison)
        ),
        note(tables.legend(comparison.variants)),
        *(paragraph(line, "warn") for line in tables.outliers(comparison)),
    ]


def throughput(comparison: Comparison) -> list[RenderableType]:
    legend, rows = tables.throughput_rows(comparison)
    return [heading("Throughput"), note(legend), WholeLines(rows)] if rows else []


def _pictures(comparison: Comparison) -> list[RenderableType]:
    panels = []
    for name, checkpoint in tables.pictured(comparison):
        panel = [subheading(name)]
        for layer, plot in position_plots(checkpoint, _PICTURE_HEIGHT):
            panel += [note(layer.lower()), plot]
        panels.append(panel)
    if not panels:
        return []
    return [
        heading("Position over time"),
        SideBySide(panels),
        note(PICTURES_NOTE),
    ]


@dataclass(frozen=True)
class FigureTable:
    """The table of figures, with a column for each variant. Columns that do not fit continue below."""

    names: Sequence[str]
    groups: dict[str, list[FigureRow]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        groups = _spelt_out(self.groups) if options.ascii_only else self.groups
        rows = [row for rows in groups.values() for row in rows]
        margin = max(cell_len(row.label) for row in rows) + 1
        room = options.max_width - margin
        widths = [self._widths([row.cells[index] for row in rows], index) for index in range(len(self.names))]
        pages = _pages([sum(width) for width in widths], room)
        for page in pages:
            if page is not pages[0]:
                yield BLANK
            yield Text(
                " " * margin + "".join(_right(self.names[i], sum(widths[i]) + _GAP) for i in page), "bold"
            )
            for title, group in groups.items():
                if title:
                    yield Text(title, "bold")
                for row in group:
                    line = Text(f"{' ' if title else ''}{row.label}".ljust(margin))
                    for index in page:
                        entry, (value, spread, change) = row.cells[index], widths[index]
                        line.append(_right(entry.value, value + _GAP))
                        line.append(_right(entry.spread, spread), "dim")
                        line.append(_right(entry.change, change), entry.style)
                    yield line

    def _widths(self, entries: Sequence[FigureCell], index: int) -> tuple[int, int, int]:
        spread = max(len(entry.spread) + bool(entry.spread) for entry in entries)
        change = max(len(entry.change) + bool(entry.change) for entry in entries)
        value = max(cell_len(self.names[index]) - spread - change, *(len(entry.value) for entry in entries))
        return value, spread, change


@dataclass(frozen=True)
class SettingTable:
    """The table of settings. Columns that do not fit continue below, so that no name is broken."""

    headers: list[str]
    body: list[list[str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        first, *widths = (max(map(cell_len, column)) for column in zip(self.headers, *self.body, strict=True))
        for number, page in enumerate(_pages(widths, options.max_width - first)):
            headers, *body = ([row[0], *(row[1 + i] for i in page)] for row in (self.headers, *self.body))
            if number:
                yield BLANK
            yield table(headers, body, align="l" * len(headers))


def _spelt_out(groups: dict[str, list[FigureRow]]) -> dict[str, list[FigureRow]]:
    """The usual stand-in for ± is ~, which has another meaning here."""

    def row(old: FigureRow) -> FigureRow:
        return replace(
            old, cells=[replace(each, spread=each.spread.replace("±", "+-")) for each in old.cells]
        )

    return {title: [*map(row, rows)] for title, rows in groups.items()}


def _pages(widths: Sequence[int], room: int) -> list[list[int]]:
    """Split the column indexes into groups that each fit in `room` cells."""
    pages: list[list[int]] = [[]]
    for index in range(len(widths)):
        if pages[-1] and sum(widths[i] + _GAP for i in [*pages[-1], index]) > room:
            pages.append([])
        pages[-1].append(index)
    return pages


def _right(value: str, width: int) -> str:
    return " " * (width - cell_len(value)) + value
