"""The answers and the incidents on the page, with their links to the timeline and to checkpoints."""

import re
from collections.abc import Collection, Iterable

from markupsafe import Markup

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.html.blocks import prose
from ckpttrace.report.html.timelines import Marker
from ckpttrace.report.prose.answers import Answer, of_incident

_MOST_MARKED = 200
# As in "checkpoint 7" and "Restartpoints 2, 3 and 5", but not the count in "checkpoints 2, 3 and 40 more".
_CHECKPOINTS = re.compile(r"(?:check|restart)points? \d{1,9}\b(?:(?:,| and) \d{1,9}\b(?! more|,\d))*", re.I)
_NUMBER = re.compile(r"\d+")


def marked(report: Report) -> list[tuple[Marker, Answer]]:
    """The worst incidents, the worst first."""
    worst = sorted(report.incidents, key=lambda each: -each.lost_s)[:_MOST_MARKED]
    told = [of_incident(report, each) for each in worst]
    return [
        (Marker(each.start_s, each.seconds, "incident", answer.title, f"incident-{rank}"), answer)
        for rank, (each, answer) in enumerate(zip(worst, told, strict=True), 1)
    ]


def named_checkpoints(answers: Iterable[Answer]) -> set[int]:
    texts = (said for answer in answers for _, said in answer.lines + answer.more)
    return {int(n) for said in texts for found in _CHECKPOINTS.findall(said) for n in _NUMBER.findall(found)}


def linked(said: str, opening: Collection[int]) -> Markup:
    """`said` as HTML, in which each of the `opening` checkpoints is a link."""

    def link(number: re.Match[str]) -> str:
        return (
            f'<a href="#checkpoint-{number[0]}">{number[0]}</a>' if int(number[0]) in opening else number[0]
        )

    html = re.sub("`([^`]+)`", r"<code>\1</code>", str(prose(said)))
    return Markup(_CHECKPOINTS.sub(lambda found: _NUMBER.sub(link, found[0]), html))
