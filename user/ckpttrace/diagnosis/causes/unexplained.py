"""Lost time that no other cause explains. It shows the measured waits, and guesses nothing."""

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import Conditions, Facts
from ckpttrace.diagnosis.incidents import waits_of

_MOST_SHOWN = 3


def explain(delay: Delay) -> None:
    """`describe` is used instead, once every other cause has declined."""


def notice(facts: Facts) -> list[Chain]:
    return []


def describe(delay: Delay) -> Explanation:
    hold, failing = delay.hold, delay.hold.kind == "failing"
    waits = [
        f"{units.duration(wait.seconds)} in {wait.event}" + f" ({wait.kernel})" * bool(wait.kernel)
        for wait in waits_of(hold.chains)[:_MOST_SHOWN]
    ]
    spent = f"Between them they spent {units.listing(waits)}." if waits else "Their waits were not examined."
    failed = f"Within {units.duration(delay.seconds)}, {units.plural(hold.failures, 'transaction')} failed."
    return Explanation(
        cause="unexplained",
        summary="Transactions failed."
        if failing
        else "Clients were held up, and nothing traced explains it.",
        evidence=[failed] if failing else [delay.waited("were held up"), spent],
        figures={"failures": hold.failures} if failing else {"held_s": hold.lost_s},
        at_most="possible",
        holder="unknown",
    )


def advise(conditions: Conditions, explanation: Explanation) -> str:
    if "failures" in explanation.figures:
        return "The server's log has their errors."
    return "PostgreSQL's manual describes each wait event. `ckpttrace report --json` has the kernel's stacks."
