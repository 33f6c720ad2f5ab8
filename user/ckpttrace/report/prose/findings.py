"""Words for a finding's confidence, cost and times."""

from datetime import datetime, timedelta

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Finding, Holder

_MOST_NAMED = 4
_SHORTAGES = {"cpu": "a shortage of CPU", "memory": "a shortage of memory", "filesystem": "a freeze"}


def title(finding: Finding) -> str:
    """A finding's confidence, and the lost progress that it explains."""
    cost = f", explains {units.duration(finding.lost_s)} of lost progress" if finding.lost_s else ""
    return f"{finding.confidence}{cost}"


def when(report: Report, finding: Finding) -> str:
    """The checkpoints and the periods that a finding affects."""
    said = []
    if finding.checkpoints:
        noun = "checkpoint" if len(finding.checkpoints) == 1 else "checkpoints"
        said.append(f"{noun} {_some([str(number) for number in finding.checkpoints])}")
    if finding.periods:
        said.append(
            _some([f"{clock(report, p.start_s)} for {units.duration(p.seconds)}" for p in finding.periods])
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


def clock(report: Report, epoch_s: float) -> str:
    """`epoch_s` as a time of day, in the zone of the report's other times."""
    known = [(each.start_s, each.start) for each in report.recordings]
    known = known or [
        (each.start_s, each.start) for each in report.checkpoints if each.start_s and each.start
    ]
    if not known:
        return units.UNKNOWN
    start_s, start = min(known, key=lambda pair: abs(pair[0] - epoch_s))
    return f"{datetime.fromisoformat(start) + timedelta(seconds=epoch_s - start_s):%H:%M:%S}"


def _some(items: list[str]) -> str:
    rest = len(items) - _MOST_NAMED
    return units.listing([*items[: _MOST_NAMED - 1], f"{rest + 1:,} more"] if rest > 0 else items)
