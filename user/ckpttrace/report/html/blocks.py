"""Functions with which templates/blocks.html lays out the terminal's widgets as HTML."""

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
class HtmlChart:
    """A chart that only the HTML page has."""

    chart: Chart


Block = RenderableType | HtmlChart


@dataclass(frozen=True)
class Section:
    """A heading and the parts under it, which a terminal separates with blank lines."""

    heading: widgets.Heading | None
    parts: list[list[Block]]


def sections(blocks: Sequence[Block]) -> list[Section]:
    """Split `blocks` into sections at each heading, and into parts at each blank line."""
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
    """Whether a part fits in half the width of the page. Narrow tables and charts do, and prose does not."""
    tables = [block for block in part if isinstance(block, widgets.FittedTable)]
    if any(len(columns(table)) > _MOST_COLUMNS_IN_HALF for table in tables):
        return False
    return bool(tables) or any(isinstance(block, HtmlChart | plots.Plot) for block in part)


def columns(table: widgets.FittedTable) -> list[int]:
    """The indexes of the columns that have a header or any content."""
    used = {index for index, header in enumerate(table.headers or []) if header}
    for row in table.rows:
        used |= {index for index, cell in enumerate(row) if not isinstance(cell, Text) or cell.plain}
    return sorted(used)


def classes(style: object) -> str:
    """The CSS classes for a terminal style. The colours of plots become the page's series colours."""
    names = str(style or "").split()
    return " ".join(f"c{plots.PALETTE.index(name)}" if name in plots.PALETTE else name for name in names)


def prose(value: str) -> Markup:
    """`value` escaped for HTML, with a no-break space between each number and its unit."""
    return escape(widgets.QUANTITY.sub("\xa0", printable(value)))


def as_text(block: RenderableType) -> Markup:
    """The terminal rendering of a widget that the template has no HTML for."""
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
