"""The figures of a recording of directories, as a report holds them."""

from dataclasses import dataclass
from typing import Literal

from ckpttrace.kernel.failures import Failure
from ckpttrace.kernel.types import DeviceSteps, Latency, Writeback, WriteIo, WriteLatency

Way = Literal["calls", "io_uring", "libaio", "page-cache", "block-layer"]


@dataclass(frozen=True, kw_only=True)
class WrittenFile:
    """All that was written under one path.

    `bytes_by_way` says where the writes were seen. Those that no traced call made are seen in the
    `page-cache`, in whole folios, or if they are direct in the `block-layer`. `in_order_share` is of the
    writes that began where the one before had ended. `sync` covers the calls that sync this file, and the
    `synchronous_writes`, as with O_SYNC. The requests are those that the file labels, and are null with no
    block device.
    """

    path: str
    written_bytes: int
    bytes_by_way: dict[Way, int]
    write_calls: int
    direct_bytes: int
    synchronous_writes: int
    in_order_share: float | None
    sync: Latency
    sync_file_range_calls: int
    flushes: int
    median_flush_bytes: float | None
    requests: int | None
    device_bytes: int | None


@dataclass(frozen=True, kw_only=True)
class Writer:
    """The threads of one name in the processes of one program. A number at the end of a name is left out.

    `pid` is in the host's pid namespace, and is given if there was one process. `waited_s` is their time off
    a CPU in writes and syncs, summed.
    """

    program: str
    thread: str
    pid: int | None
    processes: int
    written_bytes: int
    write_calls: int
    sync_calls: int
    waited_s: float


@dataclass(frozen=True, kw_only=True)
class OpenCall:
    """A call that had not returned when the recording ended."""

    call: str
    program: str
    name: str
    start_s: float
    at_least_s: float


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """Item i of each list is for the `step_s` seconds from `start_s + i * step_s`.

    `longest_call_s` is the whole duration of the slowest write or sync that was under way in the step.
    """

    start_s: float
    step_s: float
    written_bytes: list[int]
    longest_call_s: list[float | None]
    devices: list[DeviceSteps]


@dataclass(frozen=True, kw_only=True)
class DirectoryRecording:
    """One trace. `files` and `writers` are the thousand busiest of each, and the totals cover all.

    `sync` covers every sync and synchronous write, and `sync_of_all` those of them that were sync or syncfs.
    `oldest_open_request_s` is the age of the oldest request that had not completed at the end. `whole` is
    false if --since or --until left a part of the trace out.
    """

    path: str
    start: str
    start_s: float
    seconds: float
    stopped_by: str | None
    host: str
    kernel: str
    directories: list[str]
    filesystems: list[str]
    limits: dict[str, int]
    written_bytes: int
    bytes_by_way: dict[Way, int]
    write_calls: int
    in_order_share: float | None
    sync: Latency
    sync_of_all: Latency
    file_count: int
    flush_count: int
    files: list[WrittenFile]
    writers: list[Writer]
    writeback: Writeback
    open_calls: list[OpenCall]
    oldest_open_request_s: float | None
    failures: list[Failure]
    notes: list[str]
    whole: bool
    timeline: Timeline


@dataclass(frozen=True, kw_only=True)
class Places:
    """A sample of writes: seconds since the flush's start, against a place in its span from 0 to 1."""

    time_s: list[float]
    place: list[float]


@dataclass(frozen=True, kw_only=True)
class Sorting:
    """The requests that the same pages are predicted to take in file order, each written once.

    `error` is the relative error of the same prediction for the real order. `withheld` says why there is
    none.
    """

    requests: int | None = None
    error: float | None = None
    withheld: str | None = None


@dataclass(frozen=True, kw_only=True)
class FlushDetail:
    """A flush followed to the disks. If it is `partial`, only its first writes were."""

    partial: bool
    direct: bool
    lost_events: int
    io: WriteIo
    latency: WriteLatency
    sorting: Sorting
    call_positions: Places | None = None
    request_positions: Places | None = None


@dataclass(frozen=True, kw_only=True)
class Flush:
    """A file's writes up to the sync or the periodic writeback that sent them, if they came to 1 MB or more.

    `ended_by` is that call, `writeback`, or null if the recording ended first. `seconds` run from the first
    write to that end. Only the largest flushes and those with the slowest syncs have a `detail`.
    """

    number: int
    path: str
    start_s: float
    seconds: float
    written_bytes: int
    writes: int
    ended_by: str | None
    sync_s: float | None
    detail: FlushDetail | None = None
