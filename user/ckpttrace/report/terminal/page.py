"""The report in a terminal: which sections it has, and in what order."""

from collections.abc import Callable

from rich.console import Console, RenderableType

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.prose.checkpoints import choose
from ckpttrace.report.prose.serverlog import summary as log_summary
from ckpttrace.report.terminal import (
    detail,
    findings,
    incidents,
    overview,
    recording,
    serverlog,
    throughput,
    waits,
)
from ckpttrace.report.terminal.console import make_console, show
from ckpttrace.report.terminal.widgets import spaced

MakeSection = Callable[[Report], list[RenderableType]]

# The sections between the table of checkpoints and the detail of one.
SECTIONS: list[MakeSection] = [serverlog.section, throughput.section, waits.section]

# The sections after the detail.
CLOSING: list[MakeSection] = [recording.activity, recording.closing, serverlog.questions]


def opening(report: Report) -> list[RenderableType]:
    """The findings, the incidents and the summary, with which the terminal report and the page begin."""
    more = [*log_summary(report), *throughput.summary(report)]
    return spaced([findings.section(report), incidents.section(report), overview.opening(report, more)])


def print_report(report: Report, checkpoint: int | None = None, console: Console | None = None) -> None:
    """Print `report`, with the detail of `checkpoint` or else of the one that `choose` picks."""
    chosen = choose(report.checkpoints, checkpoint)
    parts = [
        opening(report),
        overview.rows(report, chosen[0] if chosen else None),
        *(section(report) for section in SECTIONS),
        detail.detail(report, *chosen) if chosen else [],
        *(section(report) for section in CLOSING),
    ]
    show(console or make_console(), spaced(parts))
