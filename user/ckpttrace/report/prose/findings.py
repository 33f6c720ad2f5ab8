"""Words for a finding's times, and for a holder."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Finding, Holder
from ckpttrace.report.prose.local_time import clock

_Item = TypeVar("_Item")
_MOST_NAMED = 4
_SHORTAGES = {"cpu": "a shortage of CPU", "memory": "a shortage of memory", "filesystem": "a freeze"}


def when(report: Report, finding: Finding) -> str:
    """The checkpoints and the periods that a finding affects."""
    said = []
    if finding.checkpoints:
        noun = "checkpoint" if len(finding.checkpoints) == 1 else "checkpoints"
        said.append(f"{noun} {_some(finding.checkpoints, str)}")
    if finding.periods:
        said.append(
            _some(finding.periods, lambda p: f"{clock(report, p.start_s)} for {units.duration(p.seconds)}")
        )
    return "; ".join(said)


def held_by(holder: Holder | None) -> str:
    """Words that follow the length of a stall. There are none if its holder is unknown."""
    if holder is None or holder.kind == "unknown":
        return ""
    name = holder.name and holder.name + f" (pid {holder.pid})" * bool(holder.pid)
    if holder.kind in _SHORTAGES:
        return f" by {_SHORTAGES[holder.kind]}{f', from {name}' * bool(name)}"
    if not name:
        return f" by a {holder.kind}"
    return f" by {name}" if holder.kind == "checkpoint" else f" by the {holder.kind} {name}"


def _some(items: Sequence[_Item], word: Callable[[_Item], str]) -> str:
    """Only the items that are named are put into words, since a long log can have a great many."""
    rest, words = len(items) - _MOST_NAMED, [word(item) for item in items[:_MOST_NAMED]]
    return units.listing([*words[:-1], f"{rest + 1:,} more"] if rest > 0 else words)
