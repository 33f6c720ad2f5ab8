"""The report in a terminal: which sections it has, and in what order."""

from collections.abc import Callable

from rich.console import Console, RenderableType

from ckpttrace.model.report import Report
from ckpttrace.render.console import make_console, show
from ckpttrace.render.widgets import BLANK

Section = Callable[[Report], list[RenderableType]]

# Sentences for the opening summary.
SUMMARIES: list[Callable[[Report], list[str]]] = []

# Between the table of checkpoints and the detail of one.
SECTIONS: list[Section] = []


def print_report(report: Report, checkpoint: int | None = None, console: Console | None = None) -> None:
    """Print `report`, with the detail of `checkpoint` or else of the most telling one."""
    parts = [section(report) for section in SECTIONS]
    show(console or make_console(), [block for part in parts if part for block in (BLANK, *part)][1:])
