"""Judge whether a variant helped: first by what clients felt, then by the tails, and then by the cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Literal

from ckpttrace.diagnosis.types import Cause, Holder
from ckpttrace.report.compare.pooling import comparable
from ckpttrace.report.compare.repeats import FEWEST_RUNS, resized
from ckpttrace.report.compare.types import Change, Outcome, Run
from ckpttrace.report.figures import COMPARED, OF_ONE_CHECKPOINT

# The first tier in which anything moved gives the verdict. Each figure has the difference that two single
# runs of one setting can show, however small the figure is: one pause of the host makes it.
_TIERS: list[dict[str, float]] = [
    {"lost_percent": 0, "stalled_percent": 2},
    {
        "mean_tps": 0,
        "wal_flush_p99_s": 0.02,
        "wal_flush_max_s": 0.2,
        "throttled_percent": 0,
        "sync_percent": 0,
    },
    {"total_s": 1, "longest_sync_s": 1},
    {"wal_bytes_per_transaction": 0, "written_bytes_per_transaction": 0, "checkpoints_per_hour": 0},
]
_PAUSE_S = 0.5


def disturbed(run: Run) -> bool:
    """Whether most of its lost time, and more than one pause, went to work outside the server."""
    outside_s = sum(
        each.lost_s
        for each in run.report.incidents
        if each.holder.kind == "program" or (each.cause == "not-checkpoint" and _is_hosts(each.holder))
    )
    return outside_s > max((run.figures["lost_s"] or 0) / 2, _PAUSE_S)


def _is_hosts(holder: Holder) -> bool:
    return holder.kind in ("cpu", "memory") and holder.user is None


def judge(
    before: Sequence[Run], after: Sequence[Run], changes: Mapping[str, Change | None], retuned: bool
) -> Outcome:
    """If the variants are `retuned`, what other programs cost them is not held against their settings."""
    by_others = retuned and any(sum(map(disturbed, runs)) > len(runs) / 2 for runs in (before, after))
    few = min(len(before), len(after)) < FEWEST_RUNS

    def apart(key: str) -> float:
        old, new = (
            median(v for run in runs if (v := run.figures[key]) is not None) for runs in (before, after)
        )
        return abs(new - old)

    def vote(key: str, least: float) -> int:
        change = changes[key]
        if (
            not change
            or change.verdict not in ("higher", "lower")
            or not _compares(key, [*before, *after], changes)
        ):
            return 0
        if by_others and key in _TIERS[0]:
            return 0
        if few and (apart(key) < least or (key == "lost_percent" and apart("lost_s") < _PAUSE_S)):
            return 0
        if few and key == "sync_percent" and max(map(_syncing_s, [*before, *after])) < _PAUSE_S:
            return 0
        return 1 if change.verdict == (COMPARED[key].better or "lower") else -1

    tiers = [{key: vote(key, least) for key, least in tier.items()} for tier in _TIERS]
    (old, old_lasting), (new, new_lasting) = _causes(before), _causes(after)
    gone, came = [cause for cause in old if cause not in new], [cause for cause in new if cause not in old]
    votes = [set(tier.values()) - {0} for tier in tiers]
    # A finding that lost time has had its say. One that slows every second alike shows in no stall.
    lasting = {1 for cause in gone if cause in old_lasting} | {-1 for cause in came if cause in new_lasting}
    # One that took another's place may be the same trouble under a new name, so figures go first.
    if len(lasting) == 1 or not votes[1]:
        votes[1] |= lasting
    moved = any((change := changes[key]) and change.verdict != "same" for key in ("lost_percent", "mean_tps"))
    known = any(changes[key] for tier in _TIERS for key in tier)
    verdict: Literal["better", "worse", "mixed", "same", "unclear"] = (
        "unclear" if moved or not known else "same"
    )
    if deciding := next(filter(None, votes), None):
        verdict = "mixed" if len(deciding) > 1 else "better" if 1 in deciding else "worse"
    better, worse = ([key for tier in tiers for key in tier if tier[key] == sign] for sign in (1, -1))
    return Outcome(verdict=verdict, better=better, worse=worse, gone=gone, new=came)


def _syncing_s(run: Run) -> float:
    return sum(each.sync_s or 0 for each in run.report.checkpoints)


def _compares(key: str, runs: Sequence[Run], changes: Mapping[str, Change | None]) -> bool:
    if key not in OF_ONE_CHECKPOINT:
        return True
    paced = any(each.paced is not False for run in runs for each in comparable(run.report))
    return not resized(changes) and not (paced and key == "total_s")


def _causes(runs: Sequence[Run]) -> tuple[list[Cause], set[Cause]]:
    """The causes that most of the runs have, and those of them that are tied to no lost time."""
    findings = [each for run in runs for each in run.report.findings]
    counts = Counter(each.cause for each in findings)
    roots = {each.cause for each in findings if each.effect_of is None}
    usual = [cause for cause, count in counts.items() if count > len(runs) / 2]
    lasting = {each.cause for each in findings if each.lost_s is None} & roots
    return [cause for cause in usual if cause in roots], lasting
