"""The comparison in a terminal."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.text import Text

from ckpttrace.report.compare import sheet
from ckpttrace.report.compare.sheet import SheetCell
from ckpttrace.report.compare.story import stories
from ckpttrace.report.compare.types import Comparison
from ckpttrace.report.terminal.console import make_console, show
from ckpttrace.report.terminal.path import PICTURE_NOTE, position_plot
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
Rows = list[tuple[str, list[SheetCell]]]


def show_comparison(comparison: Comparison, console: Console | None = None) -> None:
    """Print the verdicts, then the figures that they rest on, then the explanation."""
    parts = [
        opening(comparison),
        settings(comparison),
        _figures(comparison),
        throughput(comparison),
        pictures(comparison),
        *explanations(comparison),
    ]
    show(console or make_console(), spaced(parts))


def opening(comparison: Comparison) -> list[RenderableType]:
    """The verdict on each variant, and the reasons for doubt."""
    runs = f"{plural(len(comparison.variants), 'variant')}, {plural(len(comparison.runs), 'run')}"
    verdicts = [
        (subheading(story.title), Indented(paragraph(story.headline))) for story in stories(comparison)
    ]
    return [
        heading("Comparison", f"{comparison.experiment}: {runs}" if comparison.experiment else runs),
        *spaced(
            [
                [block for verdict in verdicts for block in verdict],
                [*map(warning, sheet.warnings(comparison)), *map(note, sheet.remarks(comparison))],
            ]
        ),
    ]


def explanations(comparison: Comparison) -> list[list[RenderableType]]:
    """A walk down the layers for each variant that differs."""
    return [
        [heading(story.title), *([note(story.cause)] if story.cause else []), facts(story.layers)]
        for story in stories(comparison)
        if story.layers
    ]


def settings(comparison: Comparison) -> list[RenderableType]:
    rows = sheet.setting_rows(comparison)
    if not rows:
        return []
    lines = [["", *(variant.name for variant in comparison.variants)], *rows]
    # The longer side goes down the page.
    headers, *body = lines if len(lines) > len(lines[0]) else map(list, zip(*lines, strict=True))
    return [heading("Settings that differ"), _Settings(headers, body)]


def _figures(comparison: Comparison) -> list[RenderableType]:
    groups = {"": sheet.count_rows(comparison), **sheet.figure_rows(comparison)}
    return [
        heading("Figures"),
        _Columns([printable(variant.name) for variant in comparison.variants], groups),
        note(sheet.legend(comparison)),
        *(paragraph(line, "warn") for line in sheet.outliers(comparison)),
    ]


def throughput(comparison: Comparison) -> list[RenderableType]:
    legend, rows = sheet.throughput_rows(comparison)
    return [heading("Throughput"), note(legend), WholeLines(rows)] if rows else []


def pictures(comparison: Comparison) -> list[RenderableType]:
    panels = []
    for name, checkpoint in sheet.pictured(comparison):
        panel = [subheading(name)]
        for layer, drawn in (
            ("write calls", checkpoint.call_positions),
            ("requests", checkpoint.request_positions),
        ):
            if drawn and drawn.time_s:
                panel += [note(layer), position_plot(checkpoint, drawn, _PICTURE_HEIGHT)]
        panels.append(panel)
    if not panels:
        return []
    return [
        heading("Position over time"),
        SideBySide(panels),
        note(f"{PICTURE_NOTE} Each has its own time scale."),
    ]


@dataclass(frozen=True)
class _Columns:
    """One column for each variant, of value, spread and change. Those that do not fit go on below."""

    names: Sequence[str]
    groups: dict[str, Rows]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rows = [row for rows in self.groups.values() for row in rows]
        margin = max(cell_len(label) for label, _ in rows) + 1
        room = options.max_width - margin
        widths = [
            self._widths([entries[index] for _, entries in rows], index) for index in range(len(self.names))
        ]
        pages = _pages([sum(width) for width in widths], room)
        for page in pages:
            if page is not pages[0]:
                yield BLANK
            yield Text(
                " " * margin + "".join(_right(self.names[i], sum(widths[i]) + _GAP) for i in page), "bold"
            )
            for title, group in self.groups.items():
                if title:
                    yield Text(title, "bold")
                for label, entries in group:
                    line = Text(f"{' ' if title else ''}{label}".ljust(margin))
                    for index in page:
                        entry, (value, spread, change) = entries[index], widths[index]
                        line.append(_right(entry.value, value + _GAP))
                        line.append(_right(entry.spread, spread), "dim")
                        line.append(_right(entry.change, change), "accent" if entry.distinct else "dim")
                    yield line

    def _widths(self, entries: Sequence[SheetCell], index: int) -> tuple[int, int, int]:
        spread = max(len(entry.spread) + bool(entry.spread) for entry in entries)
        change = max(len(entry.change) + bool(entry.change) for entry in entries)
        value = max(cell_len(self.names[index]) - spread - change, *(len(entry.value) for entry in entries))
        return value, spread, change


@dataclass(frozen=True)
class _Settings:
    """Columns that do not fit go on below, so that no name is broken."""

    headers: list[str]
    body: list[list[str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        first, *widths = (max(map(cell_len, column)) for column in zip(self.headers, *self.body, strict=True))
        for number, page in enumerate(_pages(widths, options.max_width - first)):
            headers, *body = ([row[0], *(row[1 + i] for i in page)] for row in (self.headers, *self.body))
            if number:
                yield BLANK
            yield table(headers, body, align="l" * len(headers))


def _pages(widths: Sequence[int], room: int) -> list[list[int]]:
    pages: list[list[int]] = [[]]
    for index in range(len(widths)):
        if pages[-1] and sum(widths[i] + _GAP for i in [*pages[-1], index]) > room:
            pages.append([])
        pages[-1].append(index)
    return pages


def _right(value: str, width: int) -> str:
    return " " * (width - cell_len(value)) + value
