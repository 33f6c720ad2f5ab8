"""What one recording shows of the clients: their progress, their stalls, and what slow calls waited for."""

from dataclasses import dataclass, field
from typing import Literal

from ckpttrace.kernel.types import CallPart, Latency

Progress = Literal["transactions", "commits", "wal-bytes", "wal-flushes"]
PhaseName = Literal["outside", "prepare", "write", "sync", "cleanup"]


@dataclass(frozen=True, kw_only=True)
class WaitEvent:
    """The mean number of clients in a wait event, such as `IO:WALSync`."""

    event: str
    backends: float


@dataclass(frozen=True, kw_only=True)
class Stall:
    """A time in which clients waited far more than usual for the work that they did.

    `lost_s` is the work that was not done, in seconds at the usual rate. Progress is counted each second, so
    a shorter stall has none.
    """

    start_s: float
    seconds: float
    lost_s: float
    progress_per_s: float | None
    waiting: float
    waits: list[WaitEvent]


@dataclass(frozen=True, kw_only=True)
class PhaseWaits:
    """WAL flushes that began in a phase, and the means of the samples, each by its time in the phase."""

    phase: PhaseName
    seconds: float
    wal_flush: Latency
    waiting: float | None
    progress_per_s: float | None


@dataclass(frozen=True, kw_only=True)
class SlowCall:
    """Each instant is in exactly one part. If the call had not `returned`, `seconds` is a lower bound."""

    call: Literal["fsync", "wal-flush"]
    role: str
    name: str
    start_s: float
    seconds: float
    returned: bool
    own_bytes: int
    parts: list[CallPart]


@dataclass(frozen=True, kw_only=True)
class ClientSeries:
    """One list per column, a point for each sample. In a long recording a point joins several."""

    start_s: list[float]
    seconds: list[float]
    progress_per_s: list[float | None]
    waiting: list[float | None]


@dataclass(frozen=True, kw_only=True)
class WaitSteps:
    """The mean number of clients in each wait, for the `step_s` seconds from `start_s + i * step_s`.

    A wait is an event, `running`, or a reason of the kernel's, such as `reclaim`. An unsampled step is null.
    """

    start_s: float
    step_s: float
    clients: dict[str, list[float | None]]


@dataclass(frozen=True, kw_only=True)
class Waits:
    """`progress` is what the rates count: the best measure that this recording has.

    `usual_per_s` and the sums over the stalls are null if the clients were busy for too few seconds to judge.
    The figures per transaction need SQL. `unsampled_s` is the time in which nobody watched the clients.
    Unless it `saw_events`, a wait for a lock looks like a lull. `postmaster_blocked_s` is the longest time
    for which the server could accept no connection. In `crowded_out_s` it did under half its usual work
    while other programs had most of the CPUs.
    """

    progress: Progress
    busy_s: float
    usual_per_s: float | None
    stalled_s: float | None
    lost_s: float | None
    unsampled_s: float = 0
    saw_events: bool = True
    postmaster_blocked_s: float | None = None
    crowded_out_s: float | None = None
    stalls: list[Stall] = field(default_factory=list)
    phases: list[PhaseWaits] = field(default_factory=list)
    slow_calls: list[SlowCall] = field(default_factory=list)
    wal_bytes_per_transaction: float | None = None
    page_images_per_transaction: float | None = None
    clog_lookups_per_transaction: float | None = None
    series: ClientSeries | None = None
    by_wait: WaitSteps | None = None
