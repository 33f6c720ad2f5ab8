"""Another program's I/O holds up the server's: in the disk, in the journal or at the dirty limit."""

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import Conditions, Facts
from ckpttrace.postgres.waits.io_sources import IoSource


def explain(delay: Delay) -> Explanation | None:
    if not (usage := delay.behind(IoSource.NEIGHBOUR)):
        return None
    names = [delay.hold.user.name] if delay.hold.user else []
    sent = f"{units.size(usage.bytes)} in {units.plural(usage.requests, 'request')}"
    return Explanation(
        cause="noisy-neighbour",
        summary=f"Another program{''.join(f', {name},' for name in names)} took up the disk.",
        evidence=[delay.waited(f"queued behind its {sent} on {delay.disk}")],
        figures={"neighbour_bytes": usage.bytes, "neighbour_requests": usage.requests},
        processes=names,
        precedence=Precedence.NEIGHBOUR,
    )


def notice(facts: Facts) -> list[Chain]:
    """A program that holds nobody up is no fault."""
    return []


def advise(conditions: Conditions, explanation: Explanation) -> str:
    return (
        f"Move {units.listing(explanation.processes) or 'the other program'} to another disk or a quiet "
        "hour, or limit it with io.max in a cgroup, which makes it take longer."
    )
