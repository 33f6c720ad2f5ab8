"""The worst incidents: when, who was held up, and the chain to whoever held them."""

from collections import Counter

from rich.console import RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Incident
from ckpttrace.report.prose.findings import clock
from ckpttrace.report.terminal.widgets import Indented, facts, heading, paragraph, spaced

_MOST_SHOWN = 3


def section(report: Report) -> list[RenderableType]:
    """Incidents with the same cause and holder are a pattern, which is shown by its worst."""
    patterns: dict[object, list[Incident]] = {}
    for each in sorted(report.incidents, key=lambda incident: -incident.lost_s):
        patterns.setdefault((each.cause, each.holder.kind, each.holder.name), []).append(each)
    ranked = sorted(patterns.values(), key=lambda own: -sum(each.lost_s for each in own))
    some = f"the worst {_MOST_SHOWN} of {len(ranked):,}" * (len(ranked) > _MOST_SHOWN)
    body = spaced(_pattern(report, own) for own in ranked[:_MOST_SHOWN])
    return [heading("Incidents", some), *body] if body else []


def _pattern(report: Report, own: list[Incident]) -> list[RenderableType]:
    worst, waited = own[0], Counter[str]()
    for victim in worst.victims:
        waited[victim.application or victim.user or ""] += victim.seconds  # type: ignore[assignment]
    clients = [
        f"{units.factor(seconds / worst.seconds)} clients{f' of {name}' * bool(name)}"
        for name, seconds in waited.most_common(_MOST_SHOWN)
    ]
    harm = f"on average {units.listing(clients)} waited" if clients else "clients waited"
    if worst.failures and not worst.waits:
        names = units.listing([name or "a client" for name in waited])
        harm = f"{units.plural(worst.failures, 'transaction')} of {names} failed"
    pairs = [("which waited for" if at else "They waited for", link) for at, link in enumerate(worst.chain)]
    sessions = [("Clients", _session(each.user, each.database, each.query_id)) for each in worst.victims[:1]]
    sessions.append(("Holder", _session(worst.holder.user, worst.holder.database, worst.holder_query_id)))
    pairs += [(who, said) for who, said in sessions if said]
    pairs.append(("Cause", f"{worst.cause} ({worst.confidence})"))
    if rest := own[1:]:
        pairs.append(
            ("Like it", f"{len(rest):,} more, which lost {units.duration(sum(e.lost_s for e in rest))}")
        )
    title = f"{clock(report, worst.start_s)}, {units.duration(worst.seconds)}: {harm}"
    return [paragraph(title, "bold"), Indented(facts(pairs))]


def _session(user: str | None, database: str | None, query_id: str | None) -> str:
    known = {"user": user, "database": database, "query id": query_id}
    return ", ".join(f"{word} {value}" for word, value in known.items() if value)
