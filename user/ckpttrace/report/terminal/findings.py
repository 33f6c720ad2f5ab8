"""The findings, with which a report opens."""

from rich.console import RenderableType

from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Finding
from ckpttrace.report.prose import findings as words
from ckpttrace.report.terminal.widgets import Indented, facts, heading, paragraph, spaced, subheading


def section(report: Report) -> list[RenderableType]:
    parts = [_root_cause(report, each) for each in report.findings if each.effect_of is None]
    body = spaced([*parts, [paragraph(sentence) for sentence in report.verdict_reasons]])
    return [heading("Findings"), *body] if body else []


def _root_cause(report: Report, finding: Finding) -> list[RenderableType]:
    """A root cause with one line for each of its effects, whose evidence and advice are only in the JSON."""
    effects = [each for each in report.findings if each.effect_of == finding.cause]
    pairs = [
        ("Evidence", " ".join(finding.evidence)),
        *(("Effect", f"{each.cause} ({each.confidence}): {each.summary}") for each in effects),
        ("When", words.when(report, finding)),
        ("Advice", finding.advice),
    ]
    return [
        subheading(finding.cause, words.title(finding)),
        Indented(paragraph(finding.summary, "warn")),
        Indented(facts([pair for pair in pairs if pair[1]])),
    ]
