"""Name the causes of what a report shows. docs/causes.md says how each one is recognised."""

from collections.abc import Sequence

from ckpttrace.diagnosis import storage_error
from ckpttrace.diagnosis.blame import Blame, blames
from ckpttrace.diagnosis.case import Case, Chain, Claim, Conditions, numbers
from ckpttrace.diagnosis.ranking import rank
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.rules import CAUSES
from ckpttrace.diagnosis.types import Finding
from ckpttrace.postgres.waits.observe import Observed


def diagnose(report: Report, observed: Sequence[Observed] = ()) -> list[Finding]:
    """`observed` has an entry for each of the report's recordings. A healthy server gets no finding."""
    case = Case(report, observed)
    found = [blame for seen in observed for holdup in seen.holdups for blame in blames(case, seen, holdup)]
    chains = [chain for blame in found if (chain := _explain(blame))]
    chains += [chain for cause in CAUSES.values() for chain in cause.notice(case)]

    def advise(chain: Chain, claim: Claim) -> str:
        return CAUSES[claim.cause].advise(_conditions(observed, chain), claim)

    return storage_error.findings(report) + rank(chains, advise)


def _explain(blame: Blame) -> Chain | None:
    claims = [claim for cause in CAUSES.values() if (claim := cause.explain(blame))]
    if not claims:
        return None
    return Chain(
        claims=sorted(claims, key=lambda claim: claim.depth),
        confidence="proven" if blame.proven else "likely",
        lost_s=blame.lost_s,
        checkpoints=numbers(blame.checkpoints),
        periods=blame.periods,
    )


def _conditions(observed: Sequence[Observed], chain: Chain) -> Conditions:
    """Those of the recording that is nearest in time."""
    if not observed:
        return Conditions({}, {})
    at = chain.periods[0].start_s if chain.periods else observed[-1].end_s
    seen = min(observed, key=lambda seen: max(seen.start_s - at, at - seen.end_s))
    return Conditions(seen.settings, seen.limits)
