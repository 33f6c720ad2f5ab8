"""Lost time that no other cause explains. It shows the measured waits, and guesses nothing."""

from collections.abc import Iterator

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts
from ckpttrace.diagnosis.incidents import waits_of
from ckpttrace.postgres.waits.stalls import runs

_MOST_SHOWN = 3


def explain(delay: Delay) -> None:
    """`describe` is used instead, once every other cause has declined."""


def notice(facts: Facts) -> Iterator[Chain]:
    """Find the stalls of a brisk benchmark that no log or trace lies beside."""
    run = facts.report.throughput
    if facts.observed or not (
        run and run.series and not run.phases and (run.stalled_s or 0) >= 2 * NOTICEABLE_S
    ):
        return
    if (run.median_tps or 0) < 10 * run.stall_tps:
        return
    series = run.series
    stalls = runs(np.array(series.min_tps) <= run.stall_tps)
    origin = series.start_s[0] if series.wall_clock else 0
    begins = [units.duration(series.start_s[each.start] - origin) for each in stalls[:_MOST_SHOWN]]
    more = [f"{len(stalls) - _MOST_SHOWN:,} more times"] * (len(stalls) > _MOST_SHOWN)
    explanation = Explanation(
        cause="unexplained",
        summary="The benchmark stalled, and its output cannot tell why.",
        evidence=[f"Counted from its start, stalls began after {units.listing(begins + more)}."],
        figures={"stalled_s": run.stalled_s or 0},
        advice="Give `ckpttrace report` the server's log of the same time too, or run the benchmark under "
        "`sudo ckpttrace record`.",
    )
    yield Chain(explanations=[explanation], confidence="possible")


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
    return (
        "PostgreSQL's manual describes each wait event. `ckpttrace report --at TIME` shows the "
        "kernel's stacks."
    )
