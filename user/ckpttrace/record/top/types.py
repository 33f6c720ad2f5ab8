"""What the worker of `top` sends to the screen."""

from dataclasses import dataclass, field

from ckpttrace.diagnosis.types import Holder
from ckpttrace.kernel.types import Latency
from ckpttrace.postgres.types import OpenCall
from ckpttrace.record.live.types import LiveCheckpoint


@dataclass(frozen=True, kw_only=True)
class Second:
    """What ended within one second. A flush is one of WAL, or with --dir a sync. `transactions` need SQL."""

    written_bytes: int
    device_bytes: int | None
    longest_flush_s: float | None
    transactions: float | None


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
