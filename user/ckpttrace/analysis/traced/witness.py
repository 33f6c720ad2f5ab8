"""PostgreSQL's own figures for a checkpoint, and whether ours agree with them."""

from ckpttrace.analysis.traced.outline import Outline
from ckpttrace.model.checkpoint import Checkpoint, ServerFigures
from ckpttrace.sources.trace import Trace
from ckpttrace.sources.trace.kinds import Kind

_CLOSE_ENOUGH_S, _CLOSE_ENOUGH_SHARE = 0.005, 0.01
_READ_JUST_BEFORE = 100_000_000


def server_figures(trace: Trace, outline: Outline) -> ServerFigures | None:
    """From CheckpointStats, which the kernel reads as it marks the end."""
    if not outline.end_seen or outline.abandoned:
        return None
    since = max(outline.end - _READ_JUST_BEFORE, *outline.entered.values())
    rows = trace.table(Kind.STATS, start=since, end=outline.end, where=lambda rows: rows.tid == outline.tid)
    if not len(rows):
        return None
    stats = {name: int(column[-1]) for name, column in rows.columns.items()}
    counts = [stats[f"count{index}"] for index in range(5)]
    slru = counts.pop(0) if trace.snapshot_at(outline.end).server.major >= 18 else None
    return ServerFigures(
        buffers=stats["buffers"],
        slru_buffers=slru,
        write_s=(stats["sync_us"] - stats["write_us"]) / 1e6,
        sync_s=(stats["sync_end_us"] - stats["sync_us"]) / 1e6,
        total_s=(stats["end_us"] - stats["start_us"]) / 1e6,
        sync_files=counts[3],
        longest_sync_s=stats["longest_us"] / 1e6,
        wal_added=counts[0],
        wal_removed=counts[1],
        wal_recycled=counts[2],
    )


def agrees(ours: Checkpoint) -> bool | None:
    """None unless both saw all of it."""
    theirs = ours.server
    if theirs is None or not ours.complete:
        return None
    times = [(ours.write_s, theirs.write_s), (ours.sync_s, theirs.sync_s), (ours.total_s, theirs.total_s)]
    return (ours.buffers, ours.sync_files) == (theirs.buffers, theirs.sync_files) and all(
        a is not None and b is not None and abs(a - b) <= max(_CLOSE_ENOUGH_S, _CLOSE_ENOUGH_SHARE * b)
        for a, b in times
    )
