"""Commits queue behind the cluster's data writes, because WAL shares a disk with them."""

from ckpttrace import units
from ckpttrace.diagnosis.blame import Blame
from ckpttrace.diagnosis.case import Case, Chain, Claim, Conditions
from ckpttrace.diagnosis.depths import Depth
from ckpttrace.postgres.waits.holdups import Victim
from ckpttrace.postgres.waits.queues import Party


def explain(blame: Blame) -> Claim | None:
    strain = blame.behind(Party.CHECKPOINT, Party.FSYNC, Party.FLUSHER, Party.BACKENDS)
    if not strain or blame.victim is not Victim.COMMIT:
        return None
    whose = "the checkpoint's" if blame.wait in (Party.CHECKPOINT, Party.FSYNC) else "data"
    evidence = [blame.waited(f"queued behind {units.size(strain.bytes)} of {whose} writes on {blame.disk}")]
    figures = {"held_s": blame.held_s, "competing_bytes": float(strain.bytes)}
    calls, calm = blame.seen.calls, blame.seen.stalls.calm
    if calls.flushes[calm].any():
        usual_s, slow_s = calls.mean_flush_s(calm), calls.mean_flush_s(blame.ticks)
        evidence.append(
            f"A WAL flush took {units.duration(slow_s)} on average, against {units.duration(usual_s)}."
        )
        figures |= {"wal_flush_s": slow_s, "usual_wal_flush_s": usual_s}
    if blame.wait is Party.CHECKPOINT and any("immediate" in each.causes for each in blame.checkpoints):
        evidence.append("The checkpoint was asked for as immediate, so it wrote as fast as it could.")
        figures["immediate"] = 1
    return Claim(
        cause="wal-contention",
        summary="Commits queued behind data writes on the disk that WAL shares with them.",
        evidence=evidence,
        figures=figures,
        depth=Depth.SHARED_DISK,
    )


def notice(case: Case) -> list[Chain]:
    """Sharing a disk is no fault while nobody stalls."""
    return []


def advise(conditions: Conditions, claim: Claim) -> str:
    move = "Move pg_wal to a disk of its own. That takes a restart, and one more volume to back up and watch."
    if "immediate" in claim.figures:
        return (
            f"{move} Or keep CHECKPOINT and fast backups out of busy hours: a paced checkpoint only takes "
            "longer."
        )
    return (
        f"{move} Or spread the writes more thinly with {conditions.now('checkpoint_timeout')} and "
        f"{conditions.now('checkpoint_completion_target')}, which lengthens recovery after a crash."
    )
