"""Find, in a log or in totals, sync phases far too long for the pages that their checkpoints wrote."""

from collections.abc import Iterator
from dataclasses import replace

from ckpttrace import units
from ckpttrace.diagnosis import syncs
from ckpttrace.diagnosis.causes import frequent_checkpoints
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Facts
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.settings import USUAL_PAGE_BYTES

_RECORD = "A recording shows what the fsyncs wait for."


def notice(facts: Facts) -> Iterator[Chain]:
    slow = [
        (each, seconds)
        for each in facts.logged
        if (seconds := syncs.slow_files_s(each)) >= NOTICEABLE_S
        and not syncs.pages_could_take(seconds, each.buffers)
    ]
    if slow:
        worst, seconds = max(slow, key=lambda pair: pair[1])
        root = frequent_checkpoints.explanation_for(facts, [each for each, _ in slow])
        explanation = _explanation(worst, seconds)
        for chain in syncs.from_log(facts, slow, explanation):
            caused = [root] if root and explanation.cause == "unexplained" else []
            yield replace(chain, explanations=[*caused, explanation])
    totals = facts.report.statistics
    if totals and not facts.serving and (totals.mean_sync_s or 0) >= syncs.PLAINLY_SLOW_S:
        explanation = Explanation(
            cause="unexplained",
            summary=f"Sync phases took {units.duration(totals.mean_sync_s)} on average, which is slow.",
            evidence=["Totals cannot tell one slow file from many quick ones."],
            figures={"sync_s": totals.mean_sync_s or 0},
            advice="Give `ckpttrace report` the server's log, with log_checkpoints = on.",
        )
        yield Chain(explanations=[explanation], confidence="possible")


def _explanation(checkpoint: Checkpoint, seconds: float) -> Explanation:
    buffers, wal = checkpoint.buffers or 0, checkpoint.server.distance_bytes if checkpoint.server else None
    evidence = [
        syncs.sync_sentence(checkpoint),
        f"It had written only {units.plural(buffers, 'buffer')} ({units.size(buffers * USUAL_PAGE_BYTES)}).",
    ]
    outside_s = (checkpoint.total_s or 0) - (checkpoint.write_s or 0) - (checkpoint.sync_s or 0)
    if checkpoint.write_s is not None and outside_s >= NOTICEABLE_S:
        evidence.append(f"{units.duration(outside_s)} more went outside its write and sync phases.")
    # The first change of each page logs it whole, so the WAL bounds what other processes can have written.
    if wal is not None and not syncs.pages_could_take(seconds, buffers + wal / USUAL_PAGE_BYTES):
        return Explanation(
            cause="not-checkpoint",
            summary="The storage stalls at times: it took seconds to sync almost nothing.",
            evidence=[*evidence, f"The whole server wrote {units.size(wal)} of WAL in that cycle."],
            figures=syncs.sync_figures(checkpoint),
            advice="No checkpoint setting helps. Whether the storage is slow itself or busy with another "
            f"program cannot be told from a log. {_RECORD}",
        )
    return Explanation(
        cause="unexplained",
        summary=f"Syncs took up to {units.duration(seconds)} with few buffers to send. They wait "
        "for what other "
        "processes wrote or for a saturated disk, and a log cannot tell which.",
        evidence=evidence,
        figures=syncs.sync_figures(checkpoint),
        at_most="possible",
        advice=f"Flushing the checkpointer's own pages sooner cannot help. {_RECORD}",
    )
