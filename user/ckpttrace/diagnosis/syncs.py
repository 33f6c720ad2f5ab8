"""Judge a sync phase from its totals, which a log has too. dirty-backlog and many-files share this."""

from collections.abc import Sequence
from statistics import median

from ckpttrace import units
from ckpttrace.diagnosis import slow_statements
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Facts, numbers, sync_period, sync_seconds
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.settings import USUAL_PAGE_BYTES

# A disk writes this much in about the time that even an empty fsync takes.
SMALL_FILE_BYTES = 1 << 20

# This many cache flushes take a second on a hard disk.
_MANY = 100
# A hard disk writes even a page that has no neighbour in this time.
_SLOWEST_PAGE_S = 0.01
# The time of a journal commit and a cache flush on a hard disk. A longer fsync had data to wait for.
_SMALL_FSYNC_S = 0.05
PLAINLY_SLOW_S = 3 * NOTICEABLE_S


def is_spread(checkpoint: Checkpoint) -> bool:
    """Whether the sync phase was spent on a hundred or more quick fsyncs, rather than on one slow one."""
    files, seconds = _files(checkpoint), sync_seconds(checkpoint)
    rest = seconds - (checkpoint.longest_sync_s or 0)
    return files >= _MANY and rest > seconds / 2 and rest / files <= _SMALL_FSYNC_S


def bytes_per_file(checkpoint: Checkpoint) -> float:
    """The mean bytes that an fsync had to send. A log gives only an upper bound: what was written."""
    io = checkpoint.io
    size = io.written_bytes if io else (checkpoint.buffers or 0) * USUAL_PAGE_BYTES
    if io and io.backlog_at_sync_bytes is not None:
        size = io.backlog_at_sync_bytes + (io.inherited_bytes or 0)
    return size / max(_files(checkpoint), 1)


def is_many_small(checkpoint: Checkpoint) -> bool:
    """Whether the number of files made the sync phase long, rather than the bytes in them."""
    return is_spread(checkpoint) and bytes_per_file(checkpoint) <= SMALL_FILE_BYTES


def pages_could_take(seconds: float, pages: float | None) -> bool:
    """Whether sending that many pages can take that long on any disk that works."""
    return pages is None or pages * _SLOWEST_PAGE_S >= seconds


def slow_files_s(checkpoint: Checkpoint) -> float:
    """The part of a sync phase that the number of its files does not explain."""
    return (checkpoint.longest_sync_s or 0) if is_many_small(checkpoint) else sync_seconds(checkpoint)


def _files(checkpoint: Checkpoint) -> int:
    return checkpoint.sync_files or (checkpoint.io.fsync_calls if checkpoint.io else 0)


def sync_sentence(checkpoint: Checkpoint) -> str:
    files = "" if checkpoint.sync_files is None else f" for {units.plural(checkpoint.sync_files, 'file')}"
    longest = checkpoint.longest_sync_s
    slowest = "" if longest is None else f", and the slowest file {units.duration(longest)}"
    return (
        f"The sync phase of {checkpoint.kind} {checkpoint.number} took "
        f"{units.duration(sync_seconds(checkpoint))}{files}{slowest}."
    )


def sync_figures(checkpoint: Checkpoint) -> dict[str, float]:
    figures = {
        "sync_s": sync_seconds(checkpoint),
        "sync_files": checkpoint.sync_files,
        "longest_sync_s": checkpoint.longest_sync_s,
    }
    return {name: value for name, value in figures.items() if value is not None}


def from_log(facts: Facts, slow: Sequence[tuple[Checkpoint, float]], explanation: Explanation) -> list[Chain]:
    """The chain for `slow` checkpoints in a log, each given with the seconds that the cause accounts for.

    There is none if a benchmark kept its pace through them, or if they are both mild and rare.
    """
    worst = max(seconds for _, seconds in slow)
    if worst < PLAINLY_SLOW_S and len(slow) < len(facts.logged) / 10:
        return []
    lost_s, throughput, syncing = None, facts.report.throughput, facts.benchmark_in("sync")
    if throughput and throughput.median_tps and syncing:
        kept = (syncing.mean_tps or 0) / throughput.median_tps
        if kept >= 0.75 and not syncing.stalled_percent:
            return []
        share = sum(seconds for _, seconds in slow) / sum(map(sync_seconds, facts.logged))
        lost_s = syncing.seconds * share * (1 - kept) if kept < 0.5 else None
        explanation.evidence.append(
            f"The benchmark made {units.number(syncing.mean_tps)} tps in sync phases, "
            f"against a median of {units.number(throughput.median_tps)} tps."
        )
    explanation.evidence.extend(slow_statements.during_sync(facts))
    if len(slow) > 1:
        typical = units.duration(median(sync_seconds(checkpoint) for checkpoint, _ in slow))
        some = "all" if len(slow) == len(facts.logged) else f"{len(slow):,}"
        explanation.evidence.append(
            f"Of the {len(facts.logged):,} in the log, {some} were slow, typically {typical}."
        )
    return [
        Chain(
            explanations=[explanation],
            confidence="likely" if worst >= PLAINLY_SLOW_S or lost_s else "possible",
            lost_s=lost_s,
            weight_s=sum(seconds for _, seconds in slow),
            checkpoints=numbers([checkpoint for checkpoint, _ in slow]),
            periods=[period for checkpoint, _ in slow for period in sync_period(checkpoint)],
        )
    ]
