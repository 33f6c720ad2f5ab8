"""Judge a log's slow statements by whether they fall in a phase of checkpoints more often than by chance."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime

from ckpttrace import units
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Facts
from ckpttrace.diagnosis.types import Cause, Period
from ckpttrace.postgres.log.types import InPhase, SlowStatements

_CHANCE = 0.05
_PLAINLY_SLOW_S, _FEWEST_STALLS = 3 * NOTICEABLE_S, 3
_RECORD = "Record the next stall with `sudo ckpttrace record`, or leave `watch` running."


def notice(facts: Facts, found: Sequence[Chain]) -> Iterator[Chain]:
    """Commits count unless mild and rare. Other statements may be slow by nature, so must follow a phase.

    Those that are already evidence for what was `found` make no finding of their own.
    """
    # A recording that saw stalls explains them better.
    if any(seen.holds for seen in facts.observed):
        return
    for slow in _logged(facts):
        phase = next((name for name in ("sync", "write") if _follows(slow, getattr(slow, name))), None)
        cited = any(describe(slow) in each.evidence for chain in found for each in chain.explanations)
        mild = (slow.longest_s or 0) < _PLAINLY_SLOW_S and slow.stalls < _FEWEST_STALLS
        if cited or (not phase and (slow.kind != "commit" or mild)):
            continue
        noun = "Commits" if slow.kind == "commit" else "Statements"
        cause: Cause = "unexplained"
        summary, advice = f"{noun} stalled during {phase} phases.", _RECORD
        if phase == "write" and slow.kind == "commit":
            cause, summary = (
                "wal-contention",
                "Commits stalled while checkpoints wrote, as when WAL shares their disk.",
            )
            advice = f"{_RECORD} If WAL's flushes queue behind the data, move pg_wal to a disk of its own."
        elif not phase:
            summary = "Commits stalled, and the log does not tie that to a checkpoint."
        evidence = [describe(slow), "What they waited for cannot be told from a log."]
        figures = {"slow": slow.count, "in_write_phase": slow.write.count, "in_sync_phase": slow.sync.count}
        worst = datetime.fromisoformat(slow.worst_start)
        yield Chain(
            explanations=[
                Explanation(
                    cause=cause, summary=summary, evidence=evidence, figures=dict(figures), advice=advice
                )
            ],
            confidence="possible",
            weight_s=slow.longest_s or 0,
            checkpoints=getattr(slow, phase).checkpoints if phase else [],
            periods=[Period(start_s=worst.timestamp(), seconds=slow.worst_s)] * bool(worst.tzinfo),
        )


def during_sync(facts: Facts) -> list[str]:
    """Evidence that slow sync phases did harm."""
    return [describe(slow) for slow in _logged(facts) if _follows(slow, slow.sync)]


def describe(slow: SlowStatements) -> str:
    """How many there were, how slow, and in which phases."""
    times = units.listing(list(dict.fromkeys(map(units.duration, (slow.shortest_s, slow.longest_s)))), "to")
    what = f"{units.plural(slow.count, slow.kind)} took {times}"
    if slow.kind == "timeout":
        what = f"{units.plural(slow.count, 'statement')} timed out"
    parts = [
        f"{'all' if phase.count == slow.count > 1 else f'{phase.count:,}'} in {name} phases, which fill "
        f"{units.percent(phase.time_share)} of the log"
        for name, phase in (("write", slow.write), ("sync", slow.sync))
        if phase.count
    ]
    if slow.write.time_share or slow.sync.time_share:
        what += f": {units.listing(parts) or 'none while a checkpoint wrote or synced'}"
    together = f"{slow.worst_count:,} ran together, from" if slow.worst_count > 1 else "The worst began at"
    return f"{what}. {'It began at' if slow.count == 1 else together} {units.moment(slow.worst_start)}."


def _logged(facts: Facts) -> list[SlowStatements]:
    return facts.report.log.slow_statements if facts.report.log else []


def _follows(slow: SlowStatements, phase: InPhase) -> bool:
    """Whether stalls came at least twice as often in the phase as outside it, and not by chance."""
    share, inside, count = phase.time_share, phase.stalls, slow.stalls
    if not (share and share < 1 and inside) or inside / share < 2 * (count - inside) / (1 - share):
        return False

    def exactly(hits: int) -> float:
        ways = math.lgamma(count + 1) - math.lgamma(hits + 1) - math.lgamma(count - hits + 1)
        return math.exp(ways + hits * math.log(share) + (count - hits) * math.log1p(-share))

    return sum(map(exactly, range(inside, count + 1))) <= _CHANCE
