"""Say that a long write time is pacing, where the figures show it."""

from itertools import pairwise
from statistics import median

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.syncs import pages_could_take
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.prose.checkpoints import SLOW_SYNC_S

# Write times this close are the same, since the checkpointer naps for 0.1 s at a time and is never early.
_ALIKE = 1.05
# Nobody takes a shorter write phase for a slow disk.
_LONG_S = 10
_AS_IT_SHOULD_BE = "The write time is pacing, and is as it should be"


def pacing(report: Report) -> list[str]:
    """A sentence or two. There are none if the checkpoints were unpaced or quick, or met a disk's limit."""
    late = {number for each in report.findings if each.cause == "device-limit" for number in each.checkpoints}
    paced = [c for c in report.checkpoints if c.paced is not False and (c.write_s or 0) >= SLOW_SYNC_S]
    napped = [each.phases for each in paced if each.phases and each.phases.napping_s is not None]
    if napped:
        naps, whole = sum(each.napping_s or 0 for each in napped), sum(each.write_s for each in napped)
        share = units.percent(naps / whole)
        return [f"{_AS_IT_SHOULD_BE}: the checkpointer napped for {share} of it."] * (naps > whole / 2)
    paced = [each for each in paced if each.complete]
    if not paced or late.intersection(each.number for each in paced):
        return []
    write_s = median(each.write_s or 0 for each in paced)
    if said := _on_schedule(report, paced, write_s):
        return [said]
    if write_s < _LONG_S:
        return []
    quick = all((each.sync_s or 0) < SLOW_SYNC_S for each in paced)
    if quick and not any(pages_could_take(each.write_s or 0, each.buffers) for each in paced):
        return [
            f"The {units.duration(write_s)} of writing are almost surely pacing, and as they should be: any "
            "disk takes so few buffers sooner, and the sync was quick."
        ]
    return [
        "A paced checkpoint spreads its writes on purpose, so a long write time alone is no fault."
    ] * any(each.paced for each in paced)


def _on_schedule(report: Report, paced: list[Checkpoint], write_s: float) -> str | None:
    """Timed checkpoints that take the same part of their cycle, whatever they write, follow the clock."""
    starts = [each.start_s for each in report.checkpoints if "time" in each.causes and each.start_s]
    alike = [
        c for c in paced if "time" in c.causes and write_s / _ALIKE <= (c.write_s or 0) <= write_s * _ALIKE
    ]
    sizes = [each.buffers for each in alike if each.buffers]
    if (
        len(starts) < 2
        or 2 * len(alike) <= len(paced)
        or len(sizes) < 2
        or max(sizes) < min(sizes) * _ALIKE**2
    ):
        return None
    # An idle server skips checkpoints, so the cycle is the shortest gap.
    cycle_s = min(after - before for before, after in pairwise(starts))
    if write_s >= cycle_s / _ALIKE:
        return None
    return (
        f"{_AS_IT_SHOULD_BE}: {units.duration(write_s)} is {write_s / cycle_s:.1f} of the "
        f"{units.duration(cycle_s)} cycle, as checkpoint_completion_target intends. It is the same for "
        f"{min(sizes):,} buffers as for {max(sizes):,}."
    )
