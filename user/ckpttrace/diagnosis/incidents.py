"""Describe a delay as an incident: who waited, for what, and the chain to whoever held them up."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain
from ckpttrace.diagnosis.links import links
from ckpttrace.diagnosis.types import Holder, Incident, IncidentVictim, IncidentWait
from ckpttrace.postgres.waits.chains import WaitChain
from ckpttrace.postgres.waits.rounds import Process

_MOST_LISTED = 10
_Key = TypeVar("_Key", bound=Hashable)


def incident(delays: Sequence[Delay], causes: Chain, holder: Holder, advice: str) -> Incident:
    """`delays` follow one another, and have the same root cause and holder."""
    root, *effects = causes.explanations
    chains = [chain for delay in delays for chain in delay.hold.chains]
    worst = max(delays, key=lambda delay: delay.hold.lost_s)
    waiting = [] if worst.hold.kind == "failing" else chains
    shapes = _largest(
        waiting, lambda chain: tuple((link.who.label, link.event, link.kernel) for link in chain.links)
    )
    commonest = shapes[0][2] if shapes else None
    held_by = next((link for chain in chains for link in chain.links[1:] if link.pid == holder.pid), None)
    return Incident(
        start_s=delays[0].period.start_s,
        seconds=delays[-1].period.start_s + delays[-1].seconds - delays[0].period.start_s,
        lost_s=sum(delay.hold.lost_s for delay in delays),
        failures=sum(delay.hold.failures for delay in delays),
        clients=worst.clients,
        cause=root.cause,
        confidence=causes.confidence,
        summary=root.summary,
        evidence=root.evidence,
        effects=[each.cause for each in effects],
        advice=advice,
        holder=holder,
        holder_query_id=_query_id(held_by),
        table=worst.table,
        chain=links(worst, commonest, holder) if commonest else [],
        stack=list(commonest.last.stack) if commonest and commonest.end != "session" else [],
        waits=waits_of(waiting),
        victims=[
            IncidentVictim(
                application=chain.victim.who.name,
                user=chain.victim.who.user,
                database=chain.victim.who.database,
                query_id=_query_id(chain.victim),
                seconds=seconds,
            )
            for _, seconds, chain in _largest(
                chains, lambda chain: (chain.victim.who.label, chain.victim.query)
            )
        ],
    )


def waits_of(chains: Sequence[WaitChain]) -> list[IncidentWait]:
    found = _largest(
        chains, lambda chain: (chain.victim.event, chain.last.kernel if chain.end != "session" else None)
    )
    return [
        IncidentWait(event=event, kernel=kernel, seconds=seconds) for (event, kernel), seconds, _ in found
    ]


def _query_id(process: Process | None) -> str | None:
    return str(process.query) if process and process.query else None


def _largest(
    chains: Sequence[WaitChain], key: Callable[[WaitChain], _Key]
) -> list[tuple[_Key, float, WaitChain]]:
    """The groups of chains that waited longest: each one's key, its seconds and one of its chains."""
    groups = defaultdict(list)
    for chain in chains:
        groups[key(chain)].append(chain)
    found = [(name, sum(chain.seconds for chain in own), own[len(own) // 2]) for name, own in groups.items()]
    return sorted(found, key=lambda group: -group[1])[:_MOST_LISTED]
