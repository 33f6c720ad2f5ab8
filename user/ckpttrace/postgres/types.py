"""The figures of a whole recording, as a report holds them."""

from dataclasses import dataclass, field

from ckpttrace.kernel.failures import Failure
from ckpttrace.kernel.types import Latency, Writeback
from ckpttrace.postgres.timeline_types import Timeline
from ckpttrace.postgres.waits.types import Waits


@dataclass(frozen=True, kw_only=True)
class Wal:
    """Writes to WAL segments. A flush is a write plus its sync, which is not commit latency.

    `volume_bytes` is how far the LSN moved. `bytes` is what the calls wrote, the same page often many times.
    """

    write_calls: int
    bytes: int
    volume_bytes: int
    flush: Latency


@dataclass(frozen=True, kw_only=True)
class RoleCalls:
    """Calls on the cluster's files other than WAL and temporary files, by one kind of server process."""

    role: str
    write_calls: int
    written_bytes: int
    sync_file_range_calls: int
    fsync_calls: int


@dataclass(frozen=True, kw_only=True)
class OpenCall:
    """A call that had not returned when the recording ended."""

    call: str
    role: str
    name: str
    start_s: float
    at_least_s: float


@dataclass(frozen=True, kw_only=True)
class Recording:
    """One trace. `settings` are the server's, as SHOW gives them; `limits` are the kernel's.

    `notes` are sentences for the reader, such as why relations have no names or that the disk is a model.
    `whole` is false if --since or --until left a part of the trace out.
    """

    path: str
    start: str
    start_s: float
    seconds: float
    stopped_by: str | None
    host: str
    kernel: str
    server_version: str | None
    data_directory: str
    filesystems: list[str]
    settings: dict[str, str]
    limits: dict[str, int]
    next_checkpoint_in_s: float | None
    wal: Wal
    writeback: Writeback
    roles: list[RoleCalls]
    open_calls: list[OpenCall]
    temporary_bytes: int = 0
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    whole: bool = True
    timeline: Timeline | None = None
    waits: Waits | None = None
