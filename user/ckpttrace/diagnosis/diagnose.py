"""Name the causes of what a report shows. docs/causes.md says how each one is recognised."""

from collections.abc import Sequence

from ckpttrace.diagnosis import storage_error
from ckpttrace.diagnosis.delays import Delay, find_delays
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import Conditions, Facts, numbers
from ckpttrace.diagnosis.ranking import rank
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.rules import CAUSES
from ckpttrace.diagnosis.types import Finding
from ckpttrace.postgres.waits.observe import Observed


def diagnose(report: Report, observed: Sequence[Observed] = ()) -> list[Finding]:
    """`observed` has an entry for each of the report's recordings. A healthy server gets no finding."""
    facts = Facts(report, observed)
    found = [
        delay for seen in observed for detail in seen.details for delay in find_delays(facts, seen, detail)
    ]
    chains = [chain for delay in found if (chain := _explain(delay))]
    chains += [chain for cause in CAUSES.values() for chain in cause.notice(facts)]

    def advise(chain: Chain, explanation: Explanation) -> str:
        return CAUSES[explanation.cause].advise(_conditions(observed, chain), explanation)

    return storage_error.findings(report) + rank(chains, advise)


def _explain(delay: Delay) -> Chain | None:
    explanations = [explanation for cause in CAUSES.values() if (explanation := cause.explain(delay))]
    if not explanations:
        return None
    return Chain(
        explanations=sorted(explanations, key=lambda explanation: explanation.precedence),
        confidence="proven" if delay.proven else "likely",
        lost_s=delay.lost_s,
        checkpoints=numbers(delay.checkpoints),
        periods=delay.periods,
    )


def _conditions(observed: Sequence[Observed], chain: Chain) -> Conditions:
    """The settings and limits of the recording that is nearest in time to the chain."""
    if not observed:
        return Conditions({}, {})
    at = chain.periods[0].start_s if chain.periods else observed[-1].end_s
    seen = min(observed, key=lambda seen: max(seen.start_s - at, at - seen.end_s))
    return Conditions(seen.settings, seen.limits)
