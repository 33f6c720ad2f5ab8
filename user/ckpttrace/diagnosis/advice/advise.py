"""Choose the proposals: those that cure a finding, and those that pay without one."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ckpttrace import units
from ckpttrace.diagnosis.advice import cycle_settings as cycle
from ckpttrace.diagnosis.advice import writeback_settings as writeback
from ckpttrace.diagnosis.advice.server import Server
from ckpttrace.diagnosis.advice.types import Advice, Proposal
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Cause
from ckpttrace.errors import UsageProblem
from ckpttrace.postgres.cycles.measure import busiest_run
from ckpttrace.postgres.waits.observe import Observed

Proposer = Callable[[Server], list[Proposal]]

_FACTORS = (1, 2, 4, 8)
_WITHOUT_FINDING = (
    cycle.max_wal_size,
    cycle.checkpoint_timeout,
    cycle.wal_compression,
    cycle.completion_target,
)
# The kernel's limits are the only cures where no checkpoint took part.
_KERNELS = (writeback.dirty_background_bytes, writeback.dirty_bytes)
_CURES: dict[Cause, Sequence[Proposer]] = {
    "frequent-checkpoints": [cycle.max_wal_size],
    "full-page-writes": [cycle.wal_compression, cycle.max_wal_size, cycle.checkpoint_timeout],
    "dirty-backlog": [
        writeback.checkpoint_flush_after,
        writeback.backend_flush_after,
        writeback.dirty_background_bytes,
    ],
    "dirty-throttling": [writeback.dirty_bytes, writeback.checkpoint_flush_after],
    "flush-overhead": [writeback.larger_batches],
}


def cures(server: Server, cause: Cause, by_checkpoint: bool) -> list[Proposal]:
    """The proposals for a cause. There are none if the inputs support no figure, or no setting helps."""
    allowed = (each for each in _CURES.get(cause, ()) if by_checkpoint or each in _KERNELS)
    return [proposal for propose in allowed for proposal in propose(server)]


def advise(report: Report, observed: Sequence[Observed]) -> Advice:
    """Advice for the recording with the most cycles, or else the one that lost most, or else for the logs."""
    _refuse_mixed_settings(observed)
    server = max(
        [Server(report, seen) for seen in reversed(observed)] or [Server(report, None)],
        key=lambda each: (len(busiest_run(each.traced)), (each.seen and each.seen.waits.lost_s) or 0),
    )
    roots = [each for each in report.findings if each.effect_of is None]
    cured = {each.cause: cures(server, each.cause, bool(each.checkpoints)) for each in roots}
    proposals: dict[str, Proposal] = {}
    for group in (*cured.values(), *(propose(server) for propose in _WITHOUT_FINDING)):
        proposals |= {each.setting: each for each in group if each.setting not in proposals}
    cycles = server.cycles
    several = ["The figures are from the trace with the most cycles alone."] * (len(observed) > 1)
    apart = ["Each gain is for that change alone, so they do not add up."] * (len(proposals) > 1)
    return Advice(
        proposals=list(proposals.values()),
        unanswered=[each for each in roots if not cured[each.cause]],
        basis=cycles.basis if cycles else None,
        intervals=[cycles.at(factor) for factor in _FACTORS] if cycles else [],
        limits=[*_limits(server), *apart, *several],
        warnings=report.quality.warnings,
    )


def _refuse_mixed_settings(observed: Sequence[Observed]) -> None:
    values = {item for seen in observed for item in seen.settings.items()}
    counts = Counter(name for name, _ in values)
    if changed := sorted(name for name, count in counts.items() if count > 1):
        raise UsageProblem(
            f"the traces were recorded under different values of {units.listing(changed)}",
            "give those of today's settings alone, or judge the change with `ckpttrace compare`",
        )


def _limits(server: Server) -> Iterator[str]:
    cycles, checkpoints = server.cycles, server.report.checkpoints
    record = "Record the busiest hours: sudo ckpttrace record --checkpoints 5"
    if checkpoints and all(each.kind == "restartpoint" for each in checkpoints):
        yield "A standby's cycles are the primary's. Give the primary's trace or log."
    elif cycles is None:
        yield (
            "No longer cycle can be predicted, since the inputs hold no whole one with its pages and WAL. "
            f"{record}"
        )
    elif cycles.curves is None:
        yield f"A log does not show which pages repeat, so longer cycles have only a range. {record}"
    elif len(cycles.basis.checkpoints) < 2:
        yield f"One cycle does not show which pages repeat, so longer ones have only a range. {record}"
    if cycles and cycles.basis.started_by == "requested":
        yield (
            "These checkpoints were requested, as by CHECKPOINT or a backup, so no setting makes them rarer."
        )
    if cycles and cycles.basis.started_by == "wal" and cycles.basis.seconds:
        seen_s = cycles.basis.seconds * len(cycles.basis.checkpoints)
        if seen_s < server.timeout_s and cycles.curves:
            yield f"The cycles cover {units.duration(seen_s)}, which cannot tell whether this load lasts."
    if cycles and server.forced_by_wal and not server.conditions.amount("checkpoint_timeout"):
        yield (
            "WAL starts checkpoints, and checkpoint_timeout is taken to be "
            f"{units.duration(server.timeout_s)}. If yours is longer, take max_wal_size from the column of "
            "that length."
        )
    if server.seen and "wal_compression" not in server.seen.settings:
        yield "The trace was made without SQL, so wal_compression is not known."
