"""What `top` and `watch` know of a trace that is still being recorded. Not part of the report."""

from dataclasses import dataclass

OPERATIONS = ("sync_file_range", "fsync", "wal_flush", "cache_flush")
TRIGGERS = ("storage-error", "slow-fsync", "slow-wal-flush", "stall", "signal")


@dataclass(frozen=True, kw_only=True)
class LiveCheckpoint:
    """A checkpoint from `start_s` to `end_s`, which is as far as it was seen. Figures are as in the report.

    If it is `shortened`, its earliest events were dropped, and the last five figures cover only the rest.
    """

    kind: str
    causes: list[str]
    start_s: float
    end_s: float
    start_seen: bool
    abandoned: bool
    shortened: bool
    buffers: int | None
    phase_s: dict[str, float]
    longest_sync_s: float | None
    bytes_per_request: float | None
    sequential_share: float | None
    merge_rate: float | None
    backlog_bytes: int | None
    peak_backlog_bytes: int | None


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """Seconds from which each trigger fires. None turns it off."""

    fsync_s: float | None
    wal_flush_s: float | None
    stall_s: float | None


@dataclass(frozen=True, kw_only=True)
class Trigger:
    """A reason to save a trace. If it is not `new`, the cause of an earlier trigger is still going on."""

    name: str
    text: str
    time_s: float
    new: bool = True
