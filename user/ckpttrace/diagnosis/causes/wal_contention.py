"""Commits queue behind the cluster's data writes, because WAL shares a disk with them."""

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import Conditions, Facts
from ckpttrace.postgres.waits.io_sources import ClientIo, IoSource


def explain(delay: Delay) -> Explanation | None:
    usage = delay.behind(IoSource.CHECKPOINT, IoSource.FSYNC, IoSource.FLUSHER, IoSource.BACKENDS)
    if not usage or delay.operation is not ClientIo.COMMIT:
        return None
    whose = "the checkpoint's" if delay.source in (IoSource.CHECKPOINT, IoSource.FSYNC) else "data"
    evidence = [delay.waited(f"queued behind {units.size(usage.bytes)} of {whose} writes on {delay.disk}")]
    figures = {"held_s": delay.hold.lost_s, "competing_bytes": float(usage.bytes)}
    calls, calm = delay.seen.calls, delay.seen.calm
    if calls.flushes[calm].any():
        usual_s, slow_s = calls.mean_flush_s(calm), calls.mean_flush_s(delay.samples)
        evidence.append(
            f"A WAL flush took {units.duration(slow_s)} on average, against {units.duration(usual_s)}."
        )
        figures |= {"wal_flush_s": slow_s, "usual_wal_flush_s": usual_s}
    if delay.source is IoSource.CHECKPOINT and any("immediate" in each.causes for each in delay.checkpoints):
        evidence.append("The checkpoint was asked for as immediate, so it wrote as fast as it could.")
        figures["immediate"] = 1
    return Explanation(
        cause="wal-contention",
        summary="Commits queued behind data writes on the disk that WAL shares with them.",
        evidence=evidence,
        figures=figures,
        precedence=Precedence.SHARED_DISK,
    )


def notice(facts: Facts) -> list[Chain]:
    """Without a stall there is nothing to find: sharing a disk is no fault in itself."""
    return []


def advise(conditions: Conditions, explanation: Explanation) -> str:
    move = "Move pg_wal to a disk of its own. That takes a restart, and one more volume to back up and watch."
    if not conditions.checkpoint:
        return move
    if "immediate" in explanation.figures:
        return (
            f"{move} Or keep CHECKPOINT and fast backups out of busy hours: a paced checkpoint only takes "
            "longer."
        )
    return (
        f"{move} Or spread the writes more thinly with {conditions.now('checkpoint_timeout')} and "
        f"{conditions.now('checkpoint_completion_target')}, which lengthens recovery after a crash."
    )
