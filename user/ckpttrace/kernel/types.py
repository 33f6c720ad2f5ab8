"""The figures about calls, requests, disks and writeback that a report holds."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Latency:
    """Durations of one kind of operation. The quantiles are null when count is 0."""

    count: int
    total_s: float
    p50_s: float | None
    p99_s: float | None
    max_s: float | None


@dataclass(frozen=True, kw_only=True)
class Bucket:
    """Values above the previous bucket's bound, up to and including this one's."""

    up_to: float
    count: int


@dataclass(frozen=True, kw_only=True)
class Order:
    """Where each operation starts, relative to the end of the one before.

    The four shares sum to 1. Write calls are placed by file and offset, so a step can go to
    another file. Bios and requests are placed on their device, so theirs never does.
    """

    steps: int
    adjacent_share: float
    forward_share: float
    backward_share: float
    other_file_share: float
    mean_run_bytes: float
    longest_run_bytes: int
    median_seek_bytes: float | None
    total_seek_bytes: int
    seek_bytes: list[Bucket]


@dataclass(frozen=True, kw_only=True)
class Submitter:
    """Who sent bytes to the block layer, and through which call or for which flusher reason."""

    who: str
    how: str | None
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """The requests of one label, which names the owner of their blocks.

    The owners are those of the `requests` table, such as data, journal, neighbour and unknown. A writer whose
    pages were followed to the disk has a label of its own, and its requests are then not counted in `data`.
    """

    label: str
    write_requests: int
    write_bytes: int
    read_requests: int
    read_bytes: int


@dataclass(frozen=True, kw_only=True)
class DiskCounts:
    """The four counters that are compared with /proc/diskstats."""

    write_requests: int
    write_bytes: int
    write_merges: int
    flushes: int


@dataclass(frozen=True, kw_only=True)
class Device:
    """One disk over the whole recording, counted as diskstats counts: an empty flush is a write.

    `agreement` is `within-edges` if the difference is no more than the I/O in flight at the edges, and
    `bytes-only` on a device without requests, such as dm-crypt, where nothing else can be compared.
    In a part of a recording, as `watch` saves, `diskstats` runs from its first sample to its last, and
    `compared` is our count for that time.
    """

    name: str
    write_requests: int
    write_bytes: int
    write_merges: int
    flushes: int
    holds: list[str]
    scheduler: str | None
    rotational: bool | None
    virtual: bool
    write_cache: bool | None
    traffic: list[Traffic]
    write_latency: Latency
    read_latency: Latency
    flush_latency: Latency
    errors: int
    diskstats: DiskCounts | None
    agreement: Literal["exact", "within-edges", "bytes-only", "differs"] | None
    raid: bool = False
    compared: DiskCounts | None = None


@dataclass(frozen=True, kw_only=True)
class FlusherPasses:
    """The passes that the kernel's flusher made over the traced filesystems for one reason.

    `bytes` is the size of the write requests that they sent. It is null if there is no block device.
    """

    reason: str
    passes: int
    bytes: int | None
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Writeback:
    """The page cache and the journal. A part is null if its tracepoint was missing."""

    flusher: list[FlusherPasses] | None
    throttling: Latency | None
    journal_commits: Latency | None
    log_forces: int | None
    peak_dirty_bytes: int | None


Part = Literal["throttled", "own-data", "cache-flush", "journal-commit", "queued", "unexplained"]


@dataclass(frozen=True, kw_only=True)
class CallPart:
    """Time that a slow call spent waiting for one thing.

    `behind` says whose requests a `queued` part was behind.
    """

    part: Part
    seconds: float
    behind: str | None = None


@dataclass(frozen=True, kw_only=True)
class DeviceSteps:
    """Bytes are spread over the time in which the device served their request, once it has completed.

    `queue_depth` is the mean number of requests on the device, and `longest_request_s` is the whole
    duration of the slowest one that was there during the step.
    """

    name: str
    write_bytes: list[int]
    read_bytes: list[int]
    queue_depth: list[float]
    longest_request_s: list[float | None]


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """Durations in seconds of one kind of operation over the recording, in buckets that double."""

    name: str
    buckets: list[Bucket]


@dataclass(frozen=True, kw_only=True)
class WriteIo:
    """Counts and order at each layer, from pages to requests.

    Block-level values are null with no block device.

    Order measures are null if events were lost, and counts are then lower bounds.
    """

    pages: int
    write_calls: int
    written_bytes: int
    sync_file_range_calls: int
    fsync_calls: int
    bios: int | None = None
    requests: int | None = None
    bytes: int | None = None
    unsent_bytes: int | None = None
    inherited_bytes: int | None = None
    merges: int | None = None
    front_merges: int | None = None
    back_merges: int | None = None
    request_merges: int | None = None
    splits: int | None = None
    requeues: int | None = None
    merge_rate: float | None = None
    pages_per_bio: float | None = None
    bytes_per_request: float | None = None
    sequential_share: float | None = None
    adjacent_request_share: float | None = None
    device_adjacent_request_share: float | None = None
    sweeps: float | None = None
    dirty_density: float | None = None
    window_density: float | None = None
    call_order: Order | None = None
    bio_order: Order | None = None
    request_order: Order | None = None
    request_bytes: list[Bucket] | None = None
    submitters: list[Submitter] | None = None
    other_traffic: list[Traffic] | None = None
    peak_backlog_bytes: int | None = None
    backlog_at_sync_bytes: int | None = None
    device_busy_s: float | None = None
    mean_queue_depth: float | None = None


@dataclass(frozen=True, kw_only=True)
class WriteLatency:
    """The writer's calls, its requests, and the devices' cache flushes and reads meanwhile."""

    write: Latency
    sync_file_range: Latency
    fsync: Latency
    cache_flush: Latency | None = None
    queue: Latency | None = None
    device: Latency | None = None
    read: Latency | None = None
    time_to_disk: Latency | None = None
