"""Written pages pile up in the page cache, and an fsync or the kernel's flusher sends them all at once."""

from collections.abc import Iterator

from ckpttrace import units
from ckpttrace.diagnosis import syncs
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts, span_of, sync_period, sync_seconds
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.log.summary import cause_of
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.observe import Observed

_SUMMARY = "Written pages piled up in the page cache and then went to the disk all at once."
# A smaller burst is what checkpoint_flush_after leaves behind even when it works.
_LEAST_BACKLOG, _FEWEST_REQUESTS = 2 << 20, 48


def explain(delay: Delay) -> Explanation | None:
    usage = delay.behind(IoSource.FSYNC, IoSource.FLUSHER)
    if not usage or (usage.bytes < _LEAST_BACKLOG and usage.requests < _FEWEST_REQUESTS):
        return None
    slowest = max(delay.checkpoints, key=sync_seconds, default=None)
    by_fsync = delay.source is IoSource.FSYNC
    if by_fsync and slowest and syncs.is_many_small(slowest):
        return None
    sender = "the checkpoint's fsyncs" if by_fsync else "the kernel's flusher"
    evidence = [delay.waited(f"queued behind {units.size(usage.bytes)} that {sender} sent to {delay.disk}")]
    figures: dict[str, float] = {"burst_bytes": usage.bytes, "held_s": delay.hold.lost_s}
    if by_fsync and slowest:
        evidence += [syncs.sync_sentence(slowest), *_backlog(slowest)]
        figures |= _figures(slowest)
    return Explanation(
        cause="dirty-backlog",
        summary=_SUMMARY,
        evidence=evidence,
        figures=figures,
        precedence=Precedence.BACKLOG,
    )


def notice(facts: Facts) -> Iterator[Chain]:
    for seen in facts.observed:
        for checkpoint in facts.unattended(seen):
            yield from _unattended(seen, checkpoint)
    slow = [
        (each, seconds)
        for each in facts.logged
        if (seconds := syncs.slow_files_s(each)) >= NOTICEABLE_S
        and syncs.pages_could_take(seconds, each.buffers)
    ]
    if slow:
        worst, _ = max(slow, key=lambda pair: pair[1])
        explanation = Explanation(
            cause="dirty-backlog",
            summary=f"A sync took {units.duration(worst.sync_s)}, the sign of a backlog in the page cache.",
            evidence=[syncs.sync_sentence(worst), *_overrun(facts, worst)],
            figures=syncs.sync_figures(worst),
            at_most="possible" if syncs.is_many_small(worst) else "likely",
        )
        yield from syncs.from_log(facts, slow, explanation)


def advise(conditions: Conditions, explanation: Explanation) -> str:
    now, background = conditions.now, conditions.limits.get("background_threshold_bytes")
    kernel = f" (in effect {units.size(background)})" if background else ""
    lower = (
        f"lower vm.dirty_background_bytes{kernel} to about what the disk writes in a second, "
        "at the price of slower temporary files and bulk loads for the whole host."
    )
    flush_after = conditions.amount("checkpoint_flush_after")
    if not conditions.checkpoint:
        own = f"Set {now('backend_flush_after')} to 256kB, which makes a writer wait for the disk. Or"
        return f"{'To leave fewer,' if conditions.amount('backend_flush_after') else own} {lower}"
    if not conditions.has("checkpoint_flush_after"):
        return f"Upgrade, since checkpoint_flush_after came with 9.6 to prevent this. Until then, {lower}"
    if flush_after == 0:
        return (
            f"Set {now('checkpoint_flush_after')} to 256kB, so that pages go to the disk as they are "
            "written. The kernel then has fewer writes to join, which can lower the mean throughput."
        )
    if flush_after is None:
        return (
            "Check that checkpoint_flush_after is not 0: 256kB sends pages as they are written, though the "
            f"kernel then has fewer to join. If it is set, {lower} A recording shows whose pages they are."
        )
    if conditions.amount("backend_flush_after"):
        return f"With {now('checkpoint_flush_after')} and {now('backend_flush_after')} already set, {lower}"
    return (
        f"{now('checkpoint_flush_after')} covers only the checkpointer's pages. Set "
        f"{now('backend_flush_after')} to 256kB for the others', which makes a backend that writes wait for "
        f"the disk. Or {lower}"
    )


def _unattended(seen: Observed, checkpoint: Checkpoint) -> Iterator[Chain]:
    """A chain for a checkpoint without clients, if its fsyncs waited long for their own pages and flushes."""
    periods = sync_period(checkpoint)
    calls = [
        call
        for call in seen.waits.slow_calls
        for period in periods
        if call.call == "fsync" and call.own_bytes >= _LEAST_BACKLOG
        if -1e-3 <= call.start_s - period.start_s <= period.seconds
    ]
    own = [
        p
        for call in calls
        for p in call.parts
        if p.part in ("own-data", "cache-flush") or p.behind == "flusher"
    ]
    seconds, sent = sum(part.seconds for part in own), sum(call.own_bytes for call in calls)
    most = sent >= (checkpoint.io.written_bytes if checkpoint.io else 0) / 4
    if most and seconds >= max(NOTICEABLE_S, sync_seconds(checkpoint) / 2):
        evidence = [
            syncs.sync_sentence(checkpoint),
            f"Its fsyncs waited {units.duration(seconds)} for {units.size(sent)} of their own pages.",
            *_backlog(checkpoint),
        ]
        explanation = Explanation(
            cause="dirty-backlog", summary=_SUMMARY, evidence=evidence, figures=_figures(checkpoint)
        )
        yield Chain(
            explanations=[explanation],
            confidence="likely",
            weight_s=seconds,
            checkpoints=[checkpoint.number],
            periods=periods,
        )


def _backlog(checkpoint: Checkpoint) -> list[str]:
    io = checkpoint.io
    if not io or io.backlog_at_sync_bytes is None:
        return []
    others = f" Other processes had left {units.size(io.inherited_bytes)}." if io.inherited_bytes else ""
    return [
        f"When it began, {units.size(io.backlog_at_sync_bytes)} of the {units.size(io.written_bytes)} "
        f"that the checkpointer had written was still unsent.{others}"
    ]


def _figures(checkpoint: Checkpoint) -> dict[str, float]:
    backlog = checkpoint.io.backlog_at_sync_bytes if checkpoint.io else None
    return syncs.sync_figures(checkpoint) | ({} if backlog is None else {"backlog_at_sync_bytes": backlog})


def _overrun(facts: Facts, checkpoint: Checkpoint) -> list[str]:
    following = next((c for c in facts.serving if c.number == checkpoint.number + 1), None)
    span = span_of(checkpoint)
    due = following and cause_of(following.causes) in ("time", "wal") and following.start_s
    if span and due and abs(due - span[1]) < 1.5:
        return ["It overran: the next one was already due, and started as it ended."]
    return []
