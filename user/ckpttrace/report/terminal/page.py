"""The report in a terminal: which sections it has, and in what order."""

from collections.abc import Callable

from rich.console import Console, RenderableType

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.prose.checkpoints import choose
from ckpttrace.report.prose.serverlog import summary as log_summary
from ckpttrace.report.terminal import detail, findings, overview, recording, serverlog, throughput, waits
from ckpttrace.report.terminal.console import make_console, show
from ckpttrace.report.terminal.widgets import spaced

Section = Callable[[Report], list[RenderableType]]

# Sentences for the opening summary.
SUMMARIES: list[Callable[[Report], list[str]]] = [log_summary, throughput.summary]

# Between the table of checkpoints and the detail of one.
SECTIONS: list[Section] = [serverlog.section, throughput.section, waits.section]

# After the detail.
CLOSING: list[Section] = [recording.activity, recording.closing, serverlog.questions]


def opening(report: Report) -> list[RenderableType]:
    """What the reader sees first."""
    more = [sentence for summary in SUMMARIES for sentence in summary(report)]
    return spaced([findings.section(report), overview.opening(report, more)])


def print_report(report: Report, checkpoint: int | None = None, console: Console | None = None) -> None:
    """Print `report`, with the detail of `checkpoint` or else of the most telling one."""
    chosen = choose(report.checkpoints, checkpoint)
    parts = [
        opening(report),
        overview.rows(report, chosen[0] if chosen else None),
        *(section(report) for section in SECTIONS),
        detail.detail(report, *chosen) if chosen else [],
        *(section(report) for section in CLOSING),
    ]
    show(console or make_console(), spaced(parts))
