"""Lost time that no other cause explains. It shows the measured waits, and guesses nothing."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts
from ckpttrace.diagnosis.incidents import waits_of
from ckpttrace.diagnosis.types import Period
from ckpttrace.kernel.stalls import runs
from ckpttrace.postgres.checkpoint.measure import iso

_MOST_SHOWN = 3


def explain(delay: Delay) -> None:
    """`describe` is used instead, once every other cause has declined."""


def notice(facts: Facts) -> Iterator[Chain]:
    yield from _unfinished(facts)
    yield from _benchmark(facts)


def _unfinished(facts: Facts) -> Iterator[Chain]:
    """Find a checkpoint that is still running at the log's end, long after any other would have been done."""
    log, serving = facts.report.log, facts.serving
    if not (log and log.end and facts.logged and (last := serving[-1]).source == "log" and last.start):
        return
    end, start = (datetime.fromisoformat(each) for each in (log.end, last.start))
    if last.partial != ["end-not-seen"] or bool(end.tzinfo) != bool(start.tzinfo):
        return
    cycles = [each.max for each in log.measures if each.measure == "interval_s"]
    usual_s = max([*cycles, *(each.total_s or 0 for each in facts.logged)])
    # A paced checkpoint may take its whole cycle, which one earlier checkpoint does not show.
    if cycles and (ran_s := (end - start).total_seconds()) > 2 * usual_s:
        explanation = Explanation(
            cause="unexplained",
            summary=f"{last.kind.capitalize()} {last.number} had not finished after {units.duration(ran_s)}.",
            evidence=[f"The log ends then. No cycle before it took over {units.duration(usual_s)}."],
            figures={"running_s": ran_s},
            advice="If it still runs, `sudo ckpttrace top` shows the call that it hangs in. Read the "
            "kernel's log too. Meanwhile pg_wal grows, so watch the free space.",
        )
        yield Chain(
            explanations=[explanation],
            confidence="likely",
            weight_s=ran_s,
            checkpoints=[last.number],
            periods=[Period(start_s=last.start_s, seconds=ran_s)] if last.start_s else [],
        )


def _benchmark(facts: Facts) -> Iterator[Chain]:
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
    starts = [series.start_s[each.start] for each in stalls[:_MOST_SHOWN]]
    begins = [units.moment(iso(at)) if series.wall_clock else units.duration(at) for at in starts]
    began = "Stalls began at" if series.wall_clock else "Counted from its start, stalls began after"
    more = [f"{len(stalls) - _MOST_SHOWN:,} more times"] * (len(stalls) > _MOST_SHOWN)
    explanation = Explanation(
        cause="unexplained",
        summary="The benchmark stalled, and its output cannot tell why.",
        evidence=[f"{began} {units.listing(begins + more)}."],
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
