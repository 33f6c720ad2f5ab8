"""Headings, paragraphs and tables, of which every section is made. Each makes its strings safe to print.

They keep their content as fields, from which report/html lays out the same sections as a page.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.measure import Measurement
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ckpttrace.text import printable

Cell = RenderableType
BLANK = Text("")

# Matches the blank between a number and its unit, where no line may break.
QUANTITY = re.compile(r"(?<=\d) (?=%|(?:[kMGTP]?B|[µm]?s|min|h|tps)\b)")
# rich breaks lines at a no-break space too, so a private-use character holds the place while it wraps.
_GLUE = "\ue000"
_NARROWEST_FOLD = 12


def text(value: str, style: str = "") -> Text:
    """`value` as plain text: never markup, never a terminal escape."""
    return Text(printable(value), style=style, overflow="fold")


def heading(title: str, note: str = "") -> RenderableType:
    """A section's title and a remark on it, ruled to the right edge."""
    return Heading(title, note)


def subheading(title: str, note: str = "") -> RenderableType:
    """The title of one part of a section."""
    return Subheading(title, note)


def spaced(parts: Iterable[Sequence[RenderableType]]) -> list[RenderableType]:
    """The parts that are not empty, with a blank line between them."""
    return [block for part in parts if part for block in (BLANK, *part)][1:]


def paragraph(value: str, style: str = "") -> RenderableType:
    """Prose, wrapped so that a number stays with its unit."""
    return Paragraph(value, style)


def note(value: str) -> RenderableType:
    """A dim paragraph, for a remark that the reader may skip."""
    return paragraph(value, "dim")


def warning(value: str) -> RenderableType:
    """A paragraph marked with `!`, so that it stands out without colour too."""
    return hanging(text("!", "warn"), paragraph(value, "warn"), gap=1)


def hanging(label: Text, body: RenderableType, gap: int = 2) -> RenderableType:
    """`body` with every line indented past `label`."""
    return Hanging(label, body, gap)


def facts(pairs: Iterable[tuple[str, Cell]]) -> RenderableType:
    """A list of labels, each with a value that wraps beside it."""
    return FactList(
        [(label, paragraph(value) if isinstance(value, str) else value) for label, value in pairs]
    )


def table(
    headers: Sequence[str] | None,
    rows: Iterable[Sequence[Cell]],
    align: str = "",
    flexible: int = 0,
    optional: Sequence[int] = (),
    titled: bool = False,
    definitions: Mapping[int, str] | None = None,
) -> RenderableType:
    """Columns with no rules. `align` has an l or r for each; without it, all but the first go right.

    A table that is too wide drops its `optional` columns, in that order, and then folds the `flexible`
    one. No cell is ever cut short. If it is `titled`, its first header is its title. The HTML page shows
    the `definitions` of columns as tooltips.
    """
    cells = [[text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    return FittedTable(headers, cells, align or "l", flexible, optional, titled, definitions or {})


@dataclass(frozen=True)
class Heading:
    title: str
    note: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        line = Text.assemble(text(self.title, "title"), text(f"  {self.note}" if self.note else ""))
        room = options.max_width - line.cell_len - 1
        if room > 0:
            line.append(" " + "─" * room, "dim")
        yield line


@dataclass(frozen=True)
class Subheading:
    title: str
    note: str

    def __rich__(self) -> RenderableType:
        return Text.assemble(text(self.title, "bold"), text(f"  {self.note}" if self.note else "", "dim"))


@dataclass(frozen=True)
class Hanging:
    label: Text
    body: RenderableType
    gap: int

    def __rich__(self) -> RenderableType:
        grid = Table.grid(padding=(0, self.gap, 0, 0))
        grid.add_column(no_wrap=True)
        grid.add_column()
        grid.add_row(self.label, self.body)
        return grid


@dataclass(frozen=True)
class FactList:
    pairs: Sequence[tuple[str, RenderableType]]

    def __rich__(self) -> RenderableType:
        grid = Table.grid(padding=(0, 2, 0, 0))
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for label, value in self.pairs:
            grid.add_row(text(label, "bold"), value)
        return grid


@dataclass(frozen=True)
class Indented:
    """A block indented by two cells under the line that it belongs to."""

    body: RenderableType

    def __rich__(self) -> RenderableType:
        return Padding(self.body, (0, 0, 0, 2))


@dataclass(frozen=True)
class WholeLines:
    """Labelled lines that are meant to be copied. A label moves above its line before the line would wrap."""

    pairs: Sequence[tuple[str, str]]

    def aligned(self) -> list[str]:
        labels = [printable(label) for label, _ in self.pairs]
        width = max(map(cell_len, labels)) + 2
        return [
            label + " " * (width - cell_len(label)) + printable(line)
            for label, (_, line) in zip(labels, self.pairs, strict=True)
        ]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = self.aligned()
        if max(map(cell_len, lines)) > options.max_width:
            lines = [part for label, line in self.pairs for part in (label, f"  {line}")]
        yield from map(text, lines)


@dataclass(frozen=True)
class TerminalOnly:
    """A block that the HTML page leaves out."""

    body: RenderableType

    def __rich__(self) -> RenderableType:
        return self.body


@dataclass(frozen=True)
class Paragraph:
    value: str
    style: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        glued = Text(QUANTITY.sub(_GLUE, printable(self.value)))
        for line in glued.wrap(console, options.max_width, overflow="fold"):
            yield Text(line.plain.replace(_GLUE, " ").rstrip(), style=self.style)

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        width = cell_len(printable(self.value))
        return Measurement(min(width, 10), width)


@dataclass(frozen=True)
class FittedTable:
    """A table that fits itself to the terminal's width. `table` explains its fields."""

    headers: Sequence[str] | None
    rows: Sequence[Sequence[RenderableType]]
    align: str
    flexible: int
    optional: Sequence[int]
    titled: bool
    definitions: Mapping[int, str]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        titles = [
            Text("\n".join(printable(line) for line in header.split("\n")), style="dim")
            for header in self.headers or []
        ]
        if self.titled:
            titles[0].style = "bold"
        lines: list[Sequence[RenderableType]] = [titles, *self.rows]
        widths: dict[int, int] = {}
        for row in lines:
            for index, cell in enumerate(row):
                widths[index] = max(widths.get(index, 0), Measurement.get(console, options, cell).maximum)
        widths = {index: width for index, width in widths.items() if width}
        if not widths:
            return
        grid = Table.grid(padding=(0, self._fit(widths, options.max_width), 0, 0))
        grid.show_header = bool(titles)
        grid.header_style = ""
        for index, width in widths.items():
            grid.add_column(
                titles[index] if index < len(titles) else "",
                justify="left" if self.align[index : index + 1] == "l" else "right",
                overflow="fold",
                width=max(width, 1),
            )
        for row in self.rows:
            grid.add_row(*(row[index] for index in widths if index < len(row)))
        yield grid

    def _fit(self, widths: dict[int, int], room: int) -> int:
        """Drop and narrow columns until they fit. Returns the gap to leave between them."""

        def excess(gap: int) -> int:
            return sum(widths.values()) + gap * (len(widths) - 1) - room

        for index in self.optional:
            if excess(2) > 0:
                widths.pop(index, None)
        for gap in (2, 1):
            if excess(gap) <= 0:
                return gap
            if excess(gap) <= widths.get(self.flexible, 0) - _NARROWEST_FOLD:
                widths[self.flexible] -= excess(gap)
                return gap
        for _ in range(excess(1)):
            widths[max(widths, key=widths.__getitem__)] -= 1
        return 1
