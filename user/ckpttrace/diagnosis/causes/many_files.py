"""A sync phase that is long because of the number of its fsyncs."""

from collections.abc import Iterator
from dataclasses import replace

from ckpttrace import units
from ckpttrace.diagnosis import syncs
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts, span_of, sync_period, sync_seconds
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.io_sources import IoSource

_THOUSANDS = 1000


def explain(delay: Delay) -> Explanation | None:
    slowest = max(delay.checkpoints, key=sync_seconds, default=None)
    if not (delay.behind(IoSource.FSYNC) and slowest and syncs.is_many_small(slowest)):
        return None
    return _explanation(slowest, delay.waited("queued behind the writes and cache flushes of those fsyncs"))


def notice(facts: Facts) -> Iterator[Chain]:
    unattended = {each.number for seen in facts.observed for each in facts.unattended(seen)}
    for each in facts.serving:
        if each.source == "trace" and syncs.is_many_small(each):
            long = sync_seconds(each) >= NOTICEABLE_S
            if _kept_waiting(each) or (long and each.number in unattended):
                yield Chain(
                    explanations=[_explanation(each)],
                    confidence="likely" if long else "possible",
                    weight_s=sync_seconds(each),
                    checkpoints=[each.number],
                    periods=sync_period(each),
                )
    # Some of what a log counts may have been sent before the sync phase, so it leaves room for doubt.
    slow = [
        (each, sync_seconds(each) - (each.longest_sync_s or 0))
        for each in facts.logged
        if syncs.is_spread(each) and syncs.bytes_per_file(each) <= 8 * syncs.SMALL_FILE_BYTES
        if sync_seconds(each) >= NOTICEABLE_S or _kept_waiting(each)
    ]
    if slow:
        worst, _ = max(slow, key=lambda pair: pair[1])
        explanation = replace(
            _explanation(worst), at_most="likely" if syncs.is_many_small(worst) else "possible"
        )
        yield from syncs.from_log(facts, slow, explanation)


def advise(conditions: Conditions, explanation: Explanation) -> str:
    fewer = (
        "Change fewer tables and indexes between two checkpoints: use fewer, larger partitions, drop unused "
        "indexes, and make scratch tables temporary. Each fsync costs a cache flush, so a disk whose cache "
        "is protected against power loss helps too."
    )
    timeout = conditions.now("checkpoint_timeout")
    if "requested" in explanation.figures:
        return (
            f"{fewer} Give whoever asks for the checkpoint more time, or ask less often. A higher {timeout} "
            "would leave it more to sync."
        )
    return f"{fewer} Raising {timeout} makes the fsyncs rarer, and recovery after a crash longer."


def _kept_waiting(checkpoint: Checkpoint) -> bool:
    """Whether a session asked for the checkpoint, and spent most of its wait on thousands of fsyncs."""
    span = span_of(checkpoint)
    whole = span[1] - span[0] if span else checkpoint.total_s or 0
    thousands = (checkpoint.sync_files or 0) >= _THOUSANDS
    return "wait" in checkpoint.causes and thousands and sync_seconds(checkpoint) > whole / 2


def _explanation(checkpoint: Checkpoint, *more: str) -> Explanation:
    evidence = [syncs.sync_sentence(checkpoint)]
    if checkpoint.sync_files:
        each = units.duration(sync_seconds(checkpoint) / checkpoint.sync_files)
        pages = checkpoint.buffers and units.factor(checkpoint.buffers / checkpoint.sync_files)
        evidence.append(f"That is {each} a file" + (f", for {pages} buffers in each." if pages else "."))
    return Explanation(
        cause="many-files",
        summary="The sync phase went to a great many small fsyncs, and not to one slow file.",
        evidence=[*evidence, *more],
        figures=syncs.sync_figures(checkpoint) | ({"requested": 1} if "wait" in checkpoint.causes else {}),
        precedence=Precedence.MANY_FILES,
    )
