"""One checkpoint or restartpoint, from a trace, a server log or both."""

from dataclasses import dataclass, field
from typing import Literal

from ckpttrace.kernel.types import WriteIo, WriteLatency
from ckpttrace.postgres.whatif.types import WhatIf


@dataclass(frozen=True, kw_only=True)
class Phases:
    """Seconds in each phase, for the part seen. Working, blocked and napping divide the write phase."""

    prepare_s: float
    write_s: float
    sync_s: float
    cleanup_s: float
    working_s: float | None = None
    blocked_s: float | None = None
    napping_s: float | None = None
    sort_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class Relation:
    """A table or index, or a file that is neither, and the checkpoint's bytes that reached the device.

    `table` is the table that it is, or is a `part` of. For a partition that is the one at the top.
    """

    name: str
    bytes: int | None
    pages: int
    inherited_bytes: int | None
    database: str | None = None
    table: str | None = None
    part: Literal["index", "partition", "toast"] | None = None


@dataclass(frozen=True, kw_only=True)
class FileSync:
    """One fsync. If it began before the recording or outlasted it, `seconds` is a lower bound.

    The checkpoint's `longest_sync_s` is of those `in_sync_phase`, as in the server's log.
    """

    name: str
    path: str
    seconds: float
    start_s: float | None = None
    returned: bool = True
    began_earlier: bool = False
    error: str | None = None
    in_sync_phase: bool = True


@dataclass(frozen=True, kw_only=True)
class ServerFigures:
    """What PostgreSQL itself counted for a checkpoint."""

    buffers: int | None = None
    slru_buffers: int | None = None
    write_s: float | None = None
    sync_s: float | None = None
    total_s: float | None = None
    sync_files: int | None = None
    longest_sync_s: float | None = None
    wal_added: int | None = None
    wal_removed: int | None = None
    wal_recycled: int | None = None
    distance_bytes: int | None = None
    estimate_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Positions:
    """A sample of writes: seconds since the checkpoint's start against a place from 0 to 1.

    Places run through the written span of each file in turn, in the order that a sorted checkpoint
    takes them. `relation` indexes the checkpoint's relations.
    """

    time_s: list[float]
    place: list[float]
    relation: list[int]


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """`start` is ISO 8601 and `start_s` is seconds since 1970; both are of the part seen.

    `complete` is false if the start or the end was not seen or the server gave up, and `partial`
    then says which. Figures from a trace are counted from its events, and `server` is the check.
    """

    number: int
    kind: Literal["checkpoint", "restartpoint"]
    source: Literal["trace", "log"]
    causes: list[str]
    complete: bool
    partial: list[Literal["start-not-seen", "end-not-seen", "abandoned"]] = field(default_factory=list)
    paced: bool | None = None
    forced_by_recorder: bool = False
    start: str | None = None
    start_s: float | None = None
    buffers: int | None = None
    write_s: float | None = None
    sync_s: float | None = None
    total_s: float | None = None
    sync_files: int | None = None
    longest_sync_s: float | None = None
    lost_events: int | None = None
    phases: Phases | None = None
    io: WriteIo | None = None
    latency: WriteLatency | None = None
    slowest_syncs: list[FileSync] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    call_positions: Positions | None = None
    request_positions: Positions | None = None
    what_if: WhatIf | None = None
    server: ServerFigures | None = None
    agrees_with_server: bool | None = None
