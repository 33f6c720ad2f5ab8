"""What the server logs show of their checkpoints taken together."""

from dataclasses import dataclass, field
from typing import Literal

from ckpttrace.kernel.failures import Failure
from ckpttrace.postgres.log.notices import Slow

LogFormat = Literal["stderr", "syslog", "csvlog", "json", "bare"]
CauseName = Literal["time", "wal", "requested", "shutdown", "end-of-recovery", "unknown"]
MeasureName = Literal[
    "buffers", "write_s", "sync_s", "longest_sync_s", "other_s", "interval_s", "wal_bytes_per_s"
]


@dataclass(frozen=True, kw_only=True)
class CauseGroup:
    """The checkpoints that one thing started. An interval runs from the start of the checkpoint before."""

    cause: CauseName
    checkpoints: int
    median_interval_s: float | None
    median_buffers: float | None
    median_total_s: float | None


@dataclass(frozen=True, kw_only=True)
class Trend:
    """The medians of the first and the last third of the checkpoints that time or WAL started."""

    earlier: float
    later: float


@dataclass(frozen=True, kw_only=True)
class LogMeasure:
    """One figure over the `count` checkpoints that have it. `trend` is null unless it clearly moved.

    `other_s` is the total less write and sync. `course` is the largest value in each of up to 60 equal runs
    of checkpoints, in order.
    """

    measure: MeasureName
    count: int
    min: float
    median: float
    p90: float
    max: float
    course: list[float]
    trend: Trend | None


@dataclass(frozen=True, kw_only=True)
class Outlier:
    """A checkpoint with a figure far above the others'."""

    checkpoint: int
    measure: MeasureName
    value: float
    median: float


@dataclass(frozen=True, kw_only=True)
class InPhase:
    """The slow statements in one phase of the `checkpoints`. That phase fills `time_share` of the log."""

    count: int
    stalls: int
    time_share: float | None
    checkpoints: list[int]


@dataclass(frozen=True, kw_only=True)
class SlowStatements:
    """The commits or other statements that took a second or more, or those that hit statement_timeout.

    Those that overlap make one of the `stalls`. The worst is the one in which they took longest in all, and
    its start is ISO 8601. Of a great many, only the slowest are counted.
    """

    kind: Slow
    count: int
    stalls: int
    shortest_s: float | None
    longest_s: float | None
    worst_start: str
    worst_s: float
    worst_count: int
    write: InPhase
    sync: InPhase


@dataclass(frozen=True, kw_only=True)
class Waiter:
    """`who` waited for a checkpoint of `seconds`: "shutdown", "recovery", "a backup", a command, or null.

    `replay_s` is how long the recovery before it took.
    """

    checkpoint: int
    who: str | None
    seconds: float
    cancelled: bool
    refused_connections: int
    replay_s: float | None


@dataclass(frozen=True, kw_only=True)
class ServerLog:
    """All the server logs. `start` and `end` are ISO 8601, with no offset if the zone is unknown.

    `too_frequent` counts the server's "occurring too frequently" warnings, and `file_syncs` its per-file
    lines. `quoted_lines` read like a checkpoint's but came from a client. `unreadable` holds the first few
    of the `unreadable_lines`, which are the checkpointer's and could not be read. `newest_version` is
    9.4 or 9.6 if the wording shows that the server is no newer. `crashes` are the times at which a process
    died and took the others with it.
    """

    inputs: list[str]
    formats: list[LogFormat]
    start: str | None
    end: str | None
    checkpoints: int
    failures: list[Failure] = field(default_factory=list)
    start_failed: bool = False
    crashes: list[str] = field(default_factory=list)
    slow_statements: list[SlowStatements] = field(default_factory=list)
    waiters: list[Waiter] = field(default_factory=list)
    newest_version: float | None = None
    causes: list[CauseGroup] = field(default_factory=list)
    measures: list[LogMeasure] = field(default_factory=list)
    outliers: list[Outlier] = field(default_factory=list)
    too_frequent: int = 0
    shortest_apart_s: int | None = None
    file_syncs: int = 0
    quoted_lines: int = 0
    unreadable_lines: int = 0
    unreadable: list[str] = field(default_factory=list)
