"""What templates/blocks.html needs to know to lay out the terminal's widgets."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape
from rich.console import RenderableType
from rich.text import Text

from ckpttrace.report.html.charts import Chart, from_plot
from ckpttrace.report.terminal import plots, widgets
from ckpttrace.report.terminal.console import make_console, show
from ckpttrace.text import printable

# A table with more columns than this needs the page's whole width.
_MOST_COLUMNS_IN_HALF = 7


@dataclass(frozen=True)
class HtmlFigure:
    """A chart among the widgets. Only a page has these."""

    chart: Chart


Block = RenderableType | HtmlFigure


@dataclass(frozen=True)
class Section:
    """`parts` are what blank lines divide in a terminal."""

    heading: widgets.Heading | None
    parts: list[list[Block]]


def sections(blocks: Sequence[Block]) -> list[Section]:
    """Cut at each heading."""
    found: list[Section] = []
    for block in blocks:
        if isinstance(block, widgets.Heading):
            found.append(Section(block, [[]]))
        elif not found:
            found.append(Section(None, [[block]]))
        elif block is widgets.BLANK:
            found[-1].parts.append([])
        elif not isinstance(block, widgets.TerminalOnly):
            found[-1].parts[-1].append(block)
    return [Section(section.heading, [part for part in section.parts if part]) for section in found]


def fits_half(part: Sequence[Block]) -> bool:
    """Whether it can stand beside another part. Prose alone is read across the page."""
    tables = [block for block in part if isinstance(block, widgets.TextTable)]
    if any(len(columns(table)) > _MOST_COLUMNS_IN_HALF for table in tables):
        return False
    return bool(tables) or any(isinstance(block, HtmlFigure | plots.Plot) for block in part)


def columns(table: widgets.TextTable) -> list[int]:
    """Those with anything in them."""
    used = {index for index, header in enumerate(table.headers or []) if header}
    for row in table.rows:
        used |= {index for index, cell in enumerate(row) if not isinstance(cell, Text) or cell.plain}
    return sorted(used)


def classes(style: object) -> str:
    """A terminal style as class names. A plot's colours become the page's own."""
    names = str(style or "").split()
    return " ".join(f"c{plots.PALETTE.index(name)}" if name in plots.PALETTE else name for name in names)


def prose(value: str) -> Markup:
    """Escaped, and with each number tied to its unit."""
    return escape(widgets.QUANTITY.sub("\xa0", printable(value)))


def as_text(block: RenderableType) -> Markup:
    """What a terminal would show, for a widget that the page does not know."""
    out = io.StringIO()
    show(make_console(file=out, width=100), [block])
    return escape(Text.from_ansi(out.getvalue()).plain)


HELPERS = {
    "kind": lambda block: type(block).__name__,
    "sections": sections,
    "fits_half": fits_half,
    "columns": columns,
    "classes": classes,
    "prose": prose,
    "as_text": as_text,
    "from_plot": from_plot,
}
