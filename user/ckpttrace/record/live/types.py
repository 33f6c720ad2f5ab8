"""What `top` and `watch` know of a trace that is still being recorded. Not part of the report."""

from dataclasses import dataclass, field

from ckpttrace.diagnosis.types import Holder
from ckpttrace.kernel.types import Latency
from ckpttrace.postgres.types import OpenCall

OPERATIONS = ("sync_file_range", "fsync", "wal_flush", "cache_flush")
TRIGGERS = ("storage-error", "slow-fsync", "slow-wal-flush", "stall", "signal")


@dataclass(frozen=True, kw_only=True)
class Second:
    """What ended within one second. A flush is one of WAL, or with --dir a sync. `transactions` need SQL."""

    written_bytes: int
    device_bytes: int | None
    longest_flush_s: float | None
    transactions: float | None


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
class BusyFile:
    """What one program did lately to one file under --dir."""

    path: str
    program: str
    written_bytes: int
    sync: Latency


@dataclass(frozen=True, kw_only=True)
class LiveView:
    """Everything on the screen at `time_s`. Lists end with the newest."""

    time_s: float = 0
    current: LiveCheckpoint | None = None
    recent: list[LiveCheckpoint] = field(default_factory=list)
    seconds: list[Second] = field(default_factory=list)
    latencies: dict[str, Latency] = field(default_factory=dict)
    open_calls: list[OpenCall] = field(default_factory=list)
    stalled_s: float = 0
    holder: Holder | None = None
    files: list[BusyFile] = field(default_factory=list)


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
