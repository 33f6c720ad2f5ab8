"""Merge chains of explanations into one finding for each cause, and rank the findings."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median

from ckpttrace import units
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.types import Cause, Confidence, Finding, Period

CONFIDENCES: list[Confidence] = ["possible", "likely", "proven"]

_Links = list[tuple[Chain, Explanation]]


def rank(chains: Sequence[Chain], advise: Callable[[Chain, Explanation], str]) -> list[Finding]:
    """Rank root causes by the seconds that they explain, then by confidence. Their effects follow them."""
    links: dict[Cause, _Links] = defaultdict(list)
    for chain in sorted(chains, key=_weight, reverse=True):
        for explanation in chain.explanations:
            links[explanation.cause].append((chain, explanation))
    parents = {cause: _parent(own) for cause, own in links.items()}
    findings = {cause: _finding(own, _root(cause, parents), advise) for cause, own in links.items()}

    def standing(finding: Finding) -> tuple[float, int, float]:
        weight = sum(chain.weight_s for chain, _ in links[finding.cause])
        return -(finding.lost_s or 0), -CONFIDENCES.index(finding.confidence), -weight

    ranked = []
    for root in sorted((each for each in findings.values() if each.effect_of is None), key=standing):
        effects = [each for each in findings.values() if each.effect_of == root.cause]
        ranked += [root, *sorted(effects, key=lambda each: links[each.cause][0][1].precedence)]
    return ranked


def _weight(chain: Chain) -> tuple[float, float]:
    return chain.lost_s or 0, chain.weight_s


def _parent(links: _Links) -> Cause:
    """The root cause of most of the lost seconds in one cause's chains. It may be that cause itself."""
    weights: dict[Cause, float] = defaultdict(float)
    for chain, _ in links:
        weights[chain.explanations[0].cause] += chain.lost_s or 0
    return max(weights, key=weights.__getitem__)


def _root(cause: Cause, parents: dict[Cause, Cause]) -> Cause | None:
    """The root that a cause is an effect of. None if it is a root itself, or is part of a cycle."""
    at = cause
    for _ in parents:
        at = parents[at]
    return at if parents[at] == at != cause else None


def _finding(links: _Links, root: Cause | None, advise: Callable[[Chain, Explanation], str]) -> Finding:
    """One cause's finding, in the words of its heaviest explanation.

    If that is about a stall, the evidence of one explanation that needed no stall is added.
    """
    chain, explanation = links[0]
    measured = [each.lost_s for each, _ in links if each.lost_s is not None]
    others = [other for each, other in links if measured and each.lost_s is None][:1]
    sure = min(chain.confidence, explanation.at_most, key=CONFIDENCES.index)
    periods = _joined([p for each, _ in links if each.lost_s or not measured for p in each.periods])
    # One cause can have several holders, as not-checkpoint has with a lock and a shortage of CPU.
    worded = {e.summary: (c, e) for c, e in links if c.lost_s and e.summary != explanation.summary}
    besides = [] if root else list(worded.values())[:2]
    lines = [line for each in (explanation, *others) for line in each.evidence]
    lines += [f"Also: {each.summary}" for _, each in besides]
    evidence = list(dict.fromkeys(lines))
    alike = _joined([p for c, e in links if c.lost_s and e.summary == explanation.summary for p in c.periods])
    if len(alike) > 1:
        evidence.insert(0, _pattern(alike))
    return Finding(
        cause=explanation.cause,
        confidence=sure,
        summary=explanation.summary,
        lost_s=sum(measured) if measured else None,
        effect_of=root,
        checkpoints=sorted({number for each, _ in links for number in each.checkpoints}),
        periods=periods,
        evidence=evidence,
        figures={
            name: float(value) for each in (*others, explanation) for name, value in each.figures.items()
        },
        processes=list(dict.fromkeys(name for _, each in links for name in each.processes)),
        advice=" ".join(dict.fromkeys(advise(*link) for link in (links[0], *besides))),
    )


def _pattern(periods: list[Period]) -> str:
    apart = median(after.start_s - before.start_s for before, after in pairwise(periods))
    typical = units.duration(median(period.seconds for period in periods))
    return (
        f"It came {len(periods):,} times, typically for {typical} and {units.duration(apart)} apart. "
        "These figures are from the worst."
    )


def _joined(periods: list[Period]) -> list[Period]:
    joined: list[Period] = []
    for period in sorted(periods, key=lambda period: period.start_s):
        if joined and period.start_s <= joined[-1].start_s + joined[-1].seconds + 1e-3:
            first = joined.pop()
            seconds = max(first.seconds, period.start_s + period.seconds - first.start_s)
            period = Period(start_s=first.start_s, seconds=seconds)
        joined.append(period)
    return joined
