"""The time from one logged checkpoint to the next, where the logs show that none came between."""

from collections.abc import Sequence
from itertools import pairwise

from ckpttrace.postgres.log.combine import LoggedCheckpoint, Logs

# A timestamp in whole seconds can be off by one, which is over 10 % of an interval shorter than this.
_LEAST_COARSE_S = 10
_OVERLAP_S = 2


def intervals(logs: Logs) -> list[float | None]:
    """For each checkpoint, seconds since the start of the one before.

    It is unknown after a restart and between two files, since a file between them may be missing.
    """
    if not logs.checkpoints or overlapping(logs.checkpoints):
        return [None] * len(logs.checkpoints)
    return [None, *(_between(before, logged) for before, logged in pairwise(logs.checkpoints))]


def wal_rate(logged: LoggedCheckpoint, interval_s: float | None) -> float | None:
    """Bytes of WAL a second in the interval before this checkpoint.

    It is unknown for a restartpoint, whose `distance` lies between two checkpoints of the primary.
    """
    server = logged.checkpoint.server
    if not (interval_s and logged.start and server) or server.distance_bytes is None:
        return None
    if logged.checkpoint.kind != "checkpoint" or (interval_s < _LEAST_COARSE_S and not logged.start.s % 1):
        return None
    return server.distance_bytes / interval_s


def overlapping(checkpoints: Sequence[LoggedCheckpoint]) -> int:
    """How many checkpoints began while the one before was running, which cannot happen in one server."""
    return sum(
        before.end.offset is not None
        and logged.start.offset is not None
        and logged.start.s < before.end.s - _OVERLAP_S
        for before, logged in pairwise(checkpoints)
        if before.end and logged.start
    )


def _between(before: LoggedCheckpoint, logged: LoggedCheckpoint) -> float | None:
    if not (before.start and logged.start) or (before.start.offset is None) != (logged.start.offset is None):
        return None
    if "shutdown" in before.checkpoint.causes or "end-of-recovery" in logged.checkpoint.causes:
        return None
    if not before.checkpoint.complete or (before.pid and logged.pid and before.pid != logged.pid):
        return None
    if not before.stretches & logged.stretches:
        return None
    return round(logged.start.s - before.start.s, 3)
