"""What happened, to whom, why and what to change: one answer for each pattern of incidents or finding."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise, starmap

from ckpttrace import units
from ckpttrace.diagnosis.facts import span_of
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Cause, Finding, Incident, Period
from ckpttrace.report.prose.findings import when
from ckpttrace.report.prose.local_time import clock

Lines = list[tuple[str, str]]
_MOST_NAMED = 3


@dataclass(frozen=True)
class Answer:
    """A title and labelled `lines`. `more` are for a reader who digs, and `period` is where to look."""

    cause: Cause
    title: str
    lines: Lines
    more: Lines
    period: Period | None


def answers(report: Report) -> list[Answer]:
    """A storage error, then the incidents by the time that they lost, then the findings that have none."""
    patterns = defaultdict(list)
    for each in sorted(report.incidents, key=lambda incident: -incident.lost_s):
        patterns[each.cause, each.holder.kind, each.holder.name].append(each)
    ranked = sorted(patterns.values(), key=lambda own: -sum(each.lost_s for each in own))
    told = {each.cause for each in report.incidents}
    rest = [each for each in report.findings if each.effect_of is None and each.cause not in told]
    found = [*(_pattern(report, own) for own in ranked), *(_finding(report, each) for each in rest)]
    found.sort(key=lambda answer: answer.cause != "storage-error")
    return [*found[:1], *starmap(_after, pairwise(found))]


def _after(before: Answer, answer: Answer) -> Answer:
    lines = [("Change", "The same.") if e[0] == "Change" and e in before.lines else e for e in answer.lines]
    return replace(answer, lines=lines)


def lost(report: Report) -> list[str]:
    """A sentence on all the incidents together, unless the one answer says it all."""
    if len(report.incidents) < 2:
        return []
    seconds = units.duration(sum(each.lost_s for each in report.incidents))
    return [f"Clients were held up {len(report.incidents):,} times, and lost {seconds} of work in all."]


def of_incident(report: Report, incident: Incident) -> Answer:
    holder = incident.holder
    lines = [
        *chain_lines(incident.chain),
        ("Holder", session(holder.user, holder.database, incident.holder_query_id)),
        ("Cause", f"{incident.cause} ({incident.confidence}). {incident.summary}"),
        ("Change", incident.advice),
    ]
    waits = (
        f"{each.event}{f' ({each.kernel})' * bool(each.kernel)} {units.duration(each.seconds)}"
        for each in incident.waits[:_MOST_NAMED]
    )
    more = [
        ("Evidence", " ".join(incident.evidence)),
        *(("Clients", session(each.user, each.database, each.query_id)) for each in incident.victims[:1]),
        ("Time in waits", ", ".join(waits)),
        ("Kernel stack", stack(incident.stack)),
    ]
    title = (
        f"{clock(report, incident.start_s, zone=True)}, {units.duration(incident.seconds)}: {_harm(incident)}"
    )
    period = Period(start_s=incident.start_s, seconds=incident.seconds)
    return Answer(incident.cause, title, _filled(lines), _filled(more), period)


def chain_lines(chain: list[str]) -> Lines:
    return [("which waited for" if at else "They waited for", link) for at, link in enumerate(chain)]


def session(user: str | None, database: str | None, query_id: str | None) -> str:
    known = {"user": user, "database": database, "query id": query_id}
    return ", ".join(f"{word} {value}" for word, value in known.items() if value)


def stack(functions: list[str]) -> str:
    """The innermost function first, each followed by its caller."""
    return " < ".join(functions)


def _pattern(report: Report, own: list[Incident]) -> Answer:
    """Incidents with the same cause and holder are told by their worst."""
    worst, *rest = own
    findings = {each.cause: each for each in report.findings}
    # The finding has more evidence, if it is about this incident.
    if (finding := findings.get(worst.cause)) and set(worst.evidence) <= set(finding.evidence):
        worst = replace(worst, evidence=finding.evidence)
    answer = of_incident(report, worst)
    again = f"{units.plural(len(rest), 'time')}, losing {units.duration(sum(each.lost_s for each in rest))}"
    effects = [findings[cause] for cause in worst.effects if cause in findings]
    return replace(
        answer,
        lines=answer.lines + [("Again", again)] * bool(rest),
        more=answer.more + [("Effect", f"{_effect(each)} {each.advice}") for each in effects],
    )


def _finding(report: Report, finding: Finding) -> Answer:
    effects = [each for each in report.findings if each.effect_of == finding.cause]
    cost = f", which lost {units.duration(finding.lost_s)} of work" * bool(finding.lost_s)
    lines = [
        ("Evidence", " ".join(finding.evidence)),
        ("When", when(report, finding)),
        ("Cause", f"{finding.cause} ({finding.confidence}){cost}"),
        *(("Effect", _effect(each)) for each in effects),
        ("Change", finding.advice),
    ]
    more: Lines = [(each.cause, " ".join([*each.evidence, each.advice])) for each in effects]
    named = set(finding.checkpoints)
    spans = filter(None, (span_of(each) for each in report.checkpoints if each.number in named))
    periods = finding.periods or [Period(start_s=start, seconds=end - start) for start, end in spans]
    longest = max(periods, key=lambda period: period.seconds, default=None)
    return Answer(finding.cause, finding.summary, _filled(lines), more, longest)


def _effect(finding: Finding) -> str:
    return f"{finding.cause} ({finding.confidence}). {finding.summary}"


def _harm(incident: Incident) -> str:
    """The mean number of clients that waited, and their applications."""
    waiting: dict[str, float] = defaultdict(float)
    for victim in incident.victims:
        waiting[victim.application or victim.user or ""] += victim.seconds / incident.seconds
    names = sorted(filter(None, waiting), key=lambda name: -waiting[name])[:_MOST_NAMED]
    if incident.failures and not incident.waits:
        return (
            f"{units.plural(incident.failures, 'transaction')} of {units.listing(names) or 'clients'} failed"
        )
    if not (mean := sum(each.seconds for each in incident.waits) / incident.seconds):
        return "clients waited"
    among = f" of {incident.clients:,}" if incident.clients and incident.clients >= round(mean, 1) else ""
    shares = [f"{name} {_mean(waiting[name])}" for name in names] if len(waiting) > 1 else names
    noun = "client" if not among and _mean(mean) == "1" else "clients"
    return (
        f"{'on average ' * ('.' in _mean(mean))}{_mean(mean)}{among} {noun} waited"
        + f" ({', '.join(shares)})" * bool(shares)
    )


def _mean(clients: float) -> str:
    return units.factor(clients).removesuffix(".0")


def _filled(lines: Lines) -> Lines:
    return [(label, said) for label, said in lines if said]
