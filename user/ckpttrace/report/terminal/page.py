"""The report in a terminal: which sections it has, and in what order."""

from collections.abc import Callable

from rich.console import Console, RenderableType

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.prose.answers import answers
from ckpttrace.report.prose.checkpoints import choose
from ckpttrace.report.prose.summary import alerts
from ckpttrace.report.terminal import (
    brief,
    detail,
    instant,
    overview,
    recording,
    serverlog,
    throughput,
    verdict,
    waits,
)
from ckpttrace.report.terminal.console import make_console, show
from ckpttrace.report.terminal.widgets import spaced, warning

MakeSection = Callable[[Report], list[RenderableType]]

# The sections between the table of checkpoints and the detail of one.
SECTIONS: list[MakeSection] = [serverlog.section, throughput.section, waits.section]

# The sections after the detail.
CLOSING: list[MakeSection] = [recording.activity, recording.closing, serverlog.questions]

_BRIEF_ANSWERS, _BRIEF_ROWS, _FULL_ROWS = 3, 5, 15


def print_report(
    report: Report, checkpoint: int | None = None, full: bool = False, console: Console | None = None
) -> None:
    """Print one screen of `report`, or all of it, or only one `checkpoint` or its instant."""
    choice, found = choose(report, checkpoint), answers(report)
    chosen = choice[0] if choice else None
    if full:
        parts = [
            verdict.section(report, found, verdict.MOST_ANSWERS, full),
            instant.section(report),
            overview.section(report, chosen, _FULL_ROWS),
            *(section(report) for section in SECTIONS),
            detail.detail(report, *choice) if choice else [],
            *(section(report) for section in CLOSING),
        ]
    elif report.instant or checkpoint is not None:
        asked = detail.detail(report, *choice) if choice and checkpoint is not None else []
        parts = [[*map(warning, alerts(report))], instant.section(report), asked]
    else:
        parts = [
            verdict.section(report, found, _BRIEF_ANSWERS, full),
            overview.section(report, chosen, _BRIEF_ROWS),
            throughput.section(report, full) if not report.recordings else [],
            brief.order(report, *choice) if choice else [],
            brief.closing(report, found[0] if found else None, chosen),
        ]
    show(console or make_console(), spaced(parts))
