"""Name the causes of what a report shows. docs/causes.md says how each one is recognised."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ckpttrace.diagnosis import empty_syncs, slow_statements, storage_error
from ckpttrace.diagnosis.advice.advise import cures
from ckpttrace.diagnosis.advice.server import Server
from ckpttrace.diagnosis.causes import unexplained
from ckpttrace.diagnosis.delays import MOST, Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Facts, numbers
from ckpttrace.diagnosis.incidents import incident
from ckpttrace.diagnosis.ranking import CONFIDENCES, rank
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.rules import CAUSES
from ckpttrace.diagnosis.types import Holder, Incident
from ckpttrace.diagnosis.verdict import judged
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.observe import Observed


def diagnose(report: Report, observed: Sequence[Observed] = ()) -> Report:
    """Add the incidents, the findings and the verdict. `observed` has an entry for each recording."""
    facts = Facts(report, observed)
    delays = [Delay(facts, seen, hold) for seen in observed for hold in seen.holds]
    explained = [(delay, _explain(delay)) for delay in delays]
    standing = [replace(_explain(delay), lost_s=None, confidence="likely") for delay in _standing(facts)]
    chains = [*(chain for _, chain in explained), *standing]
    chains += [chain for cause in CAUSES.values() for chain in cause.notice(facts)]
    chains += empty_syncs.notice(facts)
    chains += list(slow_statements.notice(facts, chains))
    servers = [Server(report, seen) for seen in observed] or [Server(report, None)]

    def advise(chain: Chain, explanation: Explanation) -> str:
        server = _nearest(servers, chain)
        proposals = cures(server, explanation.cause, chain.by_checkpoint)
        conditions = replace(server.conditions, checkpoint=chain.by_checkpoint)
        return (
            explanation.advice
            or " ".join(each.sentences() for each in proposals)
            or CAUSES[explanation.cause].advise(conditions, explanation)
        )

    findings = storage_error.findings(report) + rank(chains, advise)
    return judged(replace(report, findings=findings, incidents=_incidents(explained, advise)))


def _explain(delay: Delay) -> Chain:
    found = [explanation for cause in CAUSES.values() if (explanation := cause.explain(delay))]
    found = sorted(found, key=lambda explanation: explanation.precedence) or [unexplained.describe(delay)]
    sure = min("proven" if delay.proven else "likely", found[0].at_most, key=CONFIDENCES.index)
    return Chain(
        explanations=found,
        confidence=sure,
        lost_s=delay.hold.lost_s,
        checkpoints=numbers(delay.checkpoints),
        periods=[delay.period],
        by_checkpoint=delay.by_checkpoint or found[0].holder == "checkpoint",
    )


def _standing(facts: Facts) -> Iterator[Delay]:
    """What takes most of the clients' time even in calm seconds, and is no part of any server's usual work.

    A holder that never lets go leaves no better seconds to compare with, so it causes no stall.
    """
    for seen in facts.observed:
        for hold in seen.standing:
            delay, user = Delay(facts, seen, hold), hold.user
            active_s = float(np.nansum((seen.samples.active * seen.samples.seconds)[delay.samples]))
            usage = delay.behind(IoSource.NEIGHBOUR)
            foreign = (
                (usage and usage.share >= MOST)
                or (hold.kind == "cpu" and (not user or user.share >= MOST))
                or (hold.kind == "session" and user and user.who is not hold.chains[0].victim.who)
                or hold.kind in ("checkpoint", "frozen", "memory", "unknown")
            )
            lasting = hold.lost_s >= max(2 * NOTICEABLE_S, delay.seconds / 2)
            # A saturated server is always waiting for something, but not for 0.1 s at a time in one place.
            waits = [
                chain
                for chain in hold.chains
                if hold.kind != "unknown" or (chain.end == "unknown" and chain.victim.stuck)
            ]
            if foreign and lasting and sum(chain.seconds for chain in waits) >= active_s / 2:
                yield delay


def _incidents(
    explained: list[tuple[Delay, Chain]], advise: Callable[[Chain, Explanation], str]
) -> list[Incident]:
    """The parts of a long stall are joined again where they agree. The worst part gives the words."""
    groups: list[tuple[Holder, list[tuple[Delay, Chain]]]] = []
    latest: dict[object, list[tuple[Delay, Chain]]] = {}
    for delay, chain in explained:
        root = chain.explanations[0]
        holder = delay.holder(root.holder)
        before = latest.get(key := (root.cause, chain.confidence, holder))
        if before and before[-1][0].hold.end >= delay.hold.start:
            before.append((delay, chain))
        else:
            latest[key] = [(delay, chain)]
            groups.append((holder, latest[key]))
    found = []
    for holder, own in groups:
        _, worst = max(own, key=lambda pair: pair[0].hold.lost_s)
        found.append(
            incident([delay for delay, _ in own], worst, holder, advise(worst, worst.explanations[0]))
        )
    return found


def _nearest(servers: Sequence[Server], chain: Chain) -> Server:
    """The recording that is nearest in time to the chain."""
    if not chain.periods:
        return servers[-1]
    at = chain.periods[0].start_s
    return min(servers, key=lambda s: max(s.seen.start_s - at, at - s.seen.end_s) if s.seen else 0)
