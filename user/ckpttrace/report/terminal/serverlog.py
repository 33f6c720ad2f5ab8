"""The server logs as a whole: causes, spread, trends, outliers, and what needs a recording."""

from rich.console import Group, RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.log.types import ServerLog
from ckpttrace.report.figures import FIGURES
from ckpttrace.report.prose import serverlog as words
from ckpttrace.report.terminal.plots import sparkline
from ckpttrace.report.terminal.widgets import (
    Cell,
    facts,
    hanging,
    heading,
    note,
    paragraph,
    spaced,
    subheading,
    table,
    text,
)

# Fewer checkpoints than this get no statistics, since their table already shows every value.
_FEWEST_SUMMARISED = 4
_COURSE_CELLS = 20


def section(report: Report) -> list[RenderableType]:
    """The section "Server log". Empty if the logs add no checkpoint to the traces and every line was read."""
    log = report.log
    if log is None:
        return []
    parts = []
    if log.checkpoints >= _FEWEST_SUMMARISED and any(each.source == "log" for each in report.checkpoints):
        outliers = Group(*map(paragraph, words.outliers(log)))
        parts += [
            _causes(log),
            _measures(log),
            [facts([("Trends", words.trends(log)), ("Outliers", outliers)])],
        ]
    if log.unreadable:
        shown = f"{len(log.unreadable)} of {log.unreadable_lines:,}"
        lines = [hanging(text(">", "dim"), text(line), gap=1) for line in log.unreadable]
        parts.append([subheading("Lines that could not be read", shown), *lines])
    body = spaced([*parts, [note(sentence) for sentence in words.skipped(log)]])
    return [heading("Server log", words.span(log)), *body] if body else []


def questions(report: Report) -> list[RenderableType]:
    """The section that lists what only a recording can answer."""
    asked = words.open_questions(report)
    if not asked:
        return []
    return [
        heading("Needs a recording"),
        *(hanging(text("-", "dim"), paragraph(question), gap=1) for question in asked),
        paragraph("On the server: sudo ckpttrace record --checkpoints 2"),
    ]


def _causes(log: ServerLog) -> list[RenderableType]:
    rows = [
        [
            words.CAUSES[group.cause],
            units.count(group.checkpoints),
            units.percent(group.checkpoints / log.checkpoints),
            units.duration(group.median_interval_s),
            units.count(group.median_buffers),
            units.duration(group.median_total_s),
        ]
        for group in log.causes
    ]
    headers = ["Started by", "count", "share", "median\ninterval", "median\nbuffers", "median\ntotal"]
    return [table(headers, rows, optional=(2,), titled=True)]


def _measures(log: ServerLog) -> list[RenderableType]:
    rows: list[list[Cell]] = []
    for measure in log.measures:
        figure = FIGURES[measure.measure]
        spread = map(figure.unit.show, (measure.min, measure.median, measure.p90, measure.max))
        rows.append([figure.label, *spread, text(sparkline(_peaks(measure.course), _COURSE_CELLS), "accent")])
    headers = ["Per checkpoint", "min", "median", "p90", "max", "peaks, first to last"]
    return [table(headers, rows, align="lrrrrl", optional=(3, 1, 5), titled=True)] if rows else []


def _peaks(course: list[float]) -> list[float]:
    """The maximum in each cell of the sparkline, which would otherwise average a spike away."""
    cells = min(len(course), _COURSE_CELLS)
    return [max(course[at * len(course) // cells : (at + 1) * len(course) // cells]) for at in range(cells)]
