"""Describe a delay as an incident: who waited, for what, and the chain to whoever held them up."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import TypeVar

from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.types import Cause, Confidence, Holder, Incident, IncidentVictim, IncidentWait
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.waits.chains import WaitChain
from ckpttrace.postgres.waits.rounds import Process
from ckpttrace.postgres.waits.users import User
from ckpttrace.trace.kinds import Status

_MOST_LISTED = 10
_Key = TypeVar("_Key", bound=Hashable)


def incident(delays: Sequence[Delay], cause: Cause, confidence: Confidence, holder: Holder) -> Incident:
    """`delays` follow one another, and have the same cause and holder."""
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
        cause=cause,
        confidence=confidence,
        holder=holder,
        holder_query_id=_query_id(held_by),
        table=worst.table,
        chain=_phrases(worst, commonest, holder) if commonest else [],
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


def doing(process: Process, awaited: str = wait_events.RUNNING) -> str:
    """What a process was doing, to follow "was". Another may have `awaited` it in some event."""
    if process.status == Status.STOPPED:
        return "stopped by a signal"
    if process.status == Status.RUNNING or (
        process.status == Status.RUNNABLE and process.event == wait_events.RUNNING
    ):
        return "running" if process.status == Status.RUNNING else "waiting for a CPU"
    idle = (*wait_events.CLIENT, *wait_events.MAIN_LOOP)
    if process.status == Status.ASLEEP and process.who.sender and wait_events.is_in(process.event, idle):
        return "a standby that had not answered"
    if process.status == Status.ASLEEP and wait_events.is_in(process.event, wait_events.CLIENT):
        # Only an advisory lock outlasts a transaction.
        outside = wait_events.is_in(awaited, wait_events.ADVISORY)
        return (
            ("idle" if outside else "idle in a transaction") if process.who.client else "waiting for its peer"
        )
    kernel = (
        process.kernel if wait_events.holds_up(process.event) or process.status != Status.ASLEEP else None
    )
    event = "asleep" if process.event == wait_events.RUNNING else f"in {process.event}"
    return event + f" ({kernel})" * bool(kernel)


def _phrases(delay: Delay, chain: WaitChain, holder: Holder) -> list[str]:
    victim = chain.victim
    on_table = f" on {delay.table}" * bool(delay.table and wait_events.is_in(victim.event, wait_events.LOCKS))
    special: dict[int, str] = {Status.RUNNABLE: "a CPU", Status.STOPPED: "SIGCONT"}
    said = [special.get(victim.status) or doing(victim).removeprefix("in ") + on_table]
    said += [
        f"{User(link.who, None).name} (pid {link.pid}), {doing(link, waiter.event)}"
        for waiter, link in pairwise(chain.links)
        if link.who.user or not link.who.client
    ]
    if delay.hold.disk:
        said.append(delay.disk)
    if holder.name and holder.kind not in ("device", "standby") and (delay.hold.kind != "session"):
        named = holder.name + f" (pid {holder.pid})" * bool(holder.pid)
        said.append(f"the I/O of {named}" if delay.hold.disk else named)
    return said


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
