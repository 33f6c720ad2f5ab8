"""What one checkpoint's pages did on their way to the device."""

from dataclasses import dataclass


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
    """Requests of one label.

    The labels are checkpoint, data, wal, journal, metadata, neighbour, recorder, copy, temporary and unknown.
    `data` is the cluster's files other than WAL and temporary files, where no checkpoint is charged for them.
    """

    label: str
    write_requests: int
    write_bytes: int
    read_requests: int
    read_bytes: int


@dataclass(frozen=True, kw_only=True)
class CheckpointIo:
    """The funnel from pages to requests. Block-level values are null with no block device.

    Order measures are null when the checkpoint lost events, and counts are then lower bounds.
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
class CheckpointLatency:
    """The checkpointer's calls, its requests, and the devices' cache flushes and reads meanwhile."""

    write: Latency
    sync_file_range: Latency
    fsync: Latency
    cache_flush: Latency | None = None
    queue: Latency | None = None
    device: Latency | None = None
    read: Latency | None = None
    time_to_disk: Latency | None = None


@dataclass(frozen=True, kw_only=True)
class Positions:
    """A sample of writes: seconds since the checkpoint's start against a place from 0 to 1.

    Places run through the written span of each file in turn, in the order that a sorted checkpoint
    takes them. `relation` indexes the checkpoint's relations.
    """

    time_s: list[float]
    place: list[float]
    relation: list[int]
