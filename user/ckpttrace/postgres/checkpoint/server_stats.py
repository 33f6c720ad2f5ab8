"""PostgreSQL's own figures for a checkpoint, and whether ours agree with them."""

from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.postgres.checkpoint.types import Checkpoint, ServerFigures
from ckpttrace.postgres.versions import NEWEST_KNOWN
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace

_CLOSE_ENOUGH_S, _CLOSE_ENOUGH_SHARE = 0.005, 0.01
_READ_JUST_BEFORE = 100_000_000


def server_figures(trace: Trace, bounds: CheckpointBounds) -> ServerFigures | None:
    """The figures in the server's CheckpointStats, which a BPF program reads when the checkpoint ends."""
    major = trace.snapshot_at(bounds.end).server.major
    if not bounds.end_seen or bounds.abandoned or major > NEWEST_KNOWN:
        return None
    since = max(bounds.end - _READ_JUST_BEFORE, *bounds.entered.values())
    rows = trace.table(Kind.STATS, start=since, end=bounds.end, where=lambda rows: rows.tid == bounds.tid)
    if not len(rows):
        return None
    stats = {name: int(column[-1]) for name, column in rows.columns.items()}
    counts = [stats[f"count{index}"] for index in range(5)]
    slru = counts.pop(0) if major >= 18 else None

    def seconds(start: str, end: str) -> float:
        """Never below 0, as in the log: the server reads the wall clock, which can be set back."""
        return max(stats[f"{end}_us"] - stats[f"{start}_us"], 0) / 1e6

    return ServerFigures(
        buffers=stats["buffers"],
        slru_buffers=slru,
        write_s=seconds("write", "sync"),
        sync_s=seconds("sync", "sync_end"),
        total_s=seconds("start", "end"),
        sync_files=counts[3],
        longest_sync_s=stats["longest_us"] / 1e6,
        wal_added=counts[0],
        wal_removed=counts[1],
        wal_recycled=counts[2],
    )


def agrees(trace: Trace, bounds: CheckpointBounds, ours: Checkpoint) -> bool | None:
    """Whether our counts and times match the server's, or None unless both saw the whole checkpoint.

    The server times it by the wall clock, so any step of that clock is allowed for.
    """
    theirs = ours.server
    if theirs is None or not ours.complete:
        return None
    step_s = _clock_step_s(trace, bounds)
    times = [(ours.write_s, theirs.write_s), (ours.sync_s, theirs.sync_s), (ours.total_s, theirs.total_s)]
    return (ours.buffers, ours.sync_files) == (theirs.buffers, theirs.sync_files) and all(
        a is not None
        and b is not None
        and abs(a - b) <= step_s + max(_CLOSE_ENOUGH_S, _CLOSE_ENOUGH_SHARE * b)
        for a, b in times
    )


def _clock_step_s(trace: Trace, bounds: CheckpointBounds) -> float:
    """How far the wall clock moved between the snapshots on either side of the checkpoint."""
    first = trace.snapshot_at(bounds.start).time
    last = next((s.time for s in trace.snapshots if s.time >= bounds.end), trace.end)
    offsets = [s.wall_ns - s.time for s in trace.snapshots if first <= s.time <= last]
    return (max(offsets, default=0) - min(offsets, default=0)) / 1e9
