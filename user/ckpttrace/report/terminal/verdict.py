"""The top of a report: the verdict, what to know before trusting it, and the answers."""

from collections.abc import Sequence

from rich.console import RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.report.prose import answers, serverlog, statistics, summary, throughput
from ckpttrace.report.prose.answers import Answer
from ckpttrace.report.terminal.widgets import Indented, facts, heading, note, paragraph, spaced, warning

MOST_ANSWERS = 20


def opening(report: Report) -> list[RenderableType]:
    said = [
        [*answers.lost(report), *report.verdict_reasons],
        statistics.totals(report.statistics) if report.statistics else [],
        throughput.headline(report.throughput, bool(report.recordings)) if report.throughput else [],
    ]
    blocks = [*(paragraph(" ".join(each)) for each in said if each), *map(warning, summary.alerts(report))]
    if not (blocks or report.findings or report.checkpoints):
        blocks = [paragraph("The input has no checkpoint.")]
    return [heading(f"Verdict: {report.verdict}", _span(report)), *blocks]


def section(report: Report, found: Sequence[Answer], most: int, full: bool) -> list[RenderableType]:
    """The opening, the first answers, and a line that names the causes of the rest."""
    title, *said = opening(report)
    parts = [block(each, full) for each in found[:most]]
    return [title, *spaced([said, *parts, left_out(found[most:], "--json" if full else "--full")])]


def block(answer: Answer, full: bool) -> list[RenderableType]:
    return [paragraph(answer.title, "warn bold"), Indented(facts(answer.lines + answer.more * full))]


def left_out(rest: Sequence[Answer], option: str) -> list[RenderableType]:
    causes = units.listing(list(dict.fromkeys(each.cause for each in rest)))
    return [note(f"{option} has {len(rest):,} more: {causes}.")] * bool(rest)


def _span(report: Report) -> str:
    """The time that the inputs cover, with the zone of all the report's times."""
    recordings = report.recordings
    if not recordings:
        return serverlog.span(report.log) if report.log else ""
    length = (
        units.duration(recordings[0].seconds) if len(recordings) == 1 else f"{len(recordings)} recordings"
    )
    return f"{length} from {units.moment(recordings[0].start)}"
