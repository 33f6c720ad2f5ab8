"""The catalogue of figures: what each is called, what it means, and where a report holds it.

The terminal, the HTML page, `compare`, the JSON Schemas and the table in docs/reference.md all come from
it. To add a figure, add a field to its type, compute it there, declare it in LAYERS below, and run
scripts/write_reference.py.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, Literal

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.sequentiality import backward_share
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.compare import pooling
from ckpttrace.report.compare.pooling import Pool, RunSample, as_reported, largest, mean, ratio, weighted
from ckpttrace.report.compare.repeats import Tolerance


@dataclass(frozen=True)
class Unit:
    """`name` is the unit in JSON. `points` turns a share into percentage points, and is 0 for other units."""

    name: str
    show: Callable[[float | None], str]
    points: float = 0


COUNT = Unit("count", units.count)
BYTES = Unit("bytes", units.size)
BYTES_PER_S = Unit("bytes/s", lambda value: f"{units.size(value)}/s")
SECONDS = Unit("s", units.duration)
MILLISECONDS = Unit("ms", lambda value: units.duration(None if value is None else value / 1000))
SHARE = Unit("0 to 1", units.percent, points=100)
PERCENT = Unit("%", lambda value: units.percent(None if value is None else value / 100), points=1)
RATIO = Unit("ratio", units.factor)
FINE_RATIO = Unit("ratio", units.number)
TPS = Unit("tps", units.number)


@dataclass(frozen=True)
class Figure:
    """One measure that ckpttrace reports.

    `path` is its place in `report --json`, and is empty if it has no field of its own. `better` is None where
    neither way is better in itself. `column` is its heading in the table of checkpoints, and `in_detail`
    lists it below a checkpoint's table "Order". With a `pool`, `compare` gives it under `key`, judges it by
    `tolerance`, and shows a row for it unless it is `json_only`. `each` gives a whole run's figure for each
    of its cycles.
    """

    key: str
    label: str
    unit: Unit
    path: str
    definition: str
    _: KW_ONLY
    better: Literal["higher", "lower"] | None = None
    column: str = ""
    in_detail: bool = False
    pool: Pool | None = None
    tolerance: Tolerance = field(default_factory=Tolerance)
    json_only: bool = False
    each: Callable[[RunSample], list[float]] | None = None

    def read(self, source: Checkpoint | Report) -> Any:
        """The value in one checkpoint if the path starts with `checkpoints[]`, or else in a report."""
        return _follow(self.path.removeprefix("checkpoints[]."), source)

    def samples(self, run: RunSample) -> list[float]:
        """The figure for each of a run's checkpoints alone, if it has one."""
        if self.each or not (self.pool and self.path.startswith("checkpoints[]")):
            return self.each(run) if self.each else []
        alone = (self.pool(one, self.read) for one in run.singly())
        return [value for value in alone if value is not None]


def _follow(path: str, value: Any) -> Any:
    for name in path.split("."):
        value = None if value is None else getattr(value, name)
    return value


def _at(path: str) -> pooling.Read:
    """A function that reads the field at `path` in a checkpoint, or None if any part of it is unknown."""
    return partial(_follow, path)


def _backward_share(checkpoint: Checkpoint) -> float | None:
    return backward_share(checkpoint.io.call_order) if checkpoint.io else None


def _merges_and_requests(checkpoint: Checkpoint) -> float | None:
    return (checkpoint.io.merges or 0) + (checkpoint.io.requests or 0) if checkpoint.io else None


_COUNTS = Tolerance(0.05, noise=0.1)
_SHARES = Tolerance(0, 0.05)
_DENSITIES = Tolerance(0.1, 0.005)
_PHASES = Tolerance(0.1, 0.02, noise=0.5)
_SYNCS = Tolerance(0.2, 0.02, noise=1)
_COSTS = Tolerance(0.1, noise=0.3)

# Every table shows its figures in this order, which follows a page from the checkpointer to the device.
# fmt: off
LAYERS = {
    "Outcome": [
        Figure("incidents", "incidents", COUNT, "",
               "The incidents in a run whose clients were busy for long enough to judge.",
               better="lower", pool=pooling.incidents, tolerance=Tolerance(0.2, noise=1)),
        Figure("lost_s", "time lost", SECONDS, "recordings[].waits.lost_s",
               "The work that clients did not get done, in seconds at their usual rate.",
               better="lower", pool=pooling.lost_s, tolerance=Tolerance(0.2, 0.2, noise=1)),
        Figure("lost_percent", "share of time lost", PERCENT, "",
               "Time lost, over the time in which clients were busy.",
               better="lower", pool=pooling.lost_percent, tolerance=Tolerance(0.2, 0.1, noise=1)),
        Figure("wal_flush_p99_s", "WAL flush, p99", SECONDS, "recordings[].wal.flush.p99_s",
               "The 99th percentile of 100 or more WAL flushes. A flush is a write of WAL and the sync that "
               "follows, or one synchronous write. It is not commit latency: most commits wait for another's "
               "flush.",
               better="lower", pool=pooling.wal_flush_p99, tolerance=Tolerance(0.2, 0.001, noise=1)),
        Figure("wal_flush_max_s", "WAL flush, longest", SECONDS, "recordings[].wal.flush.max_s",
               "The longest of 10 or more WAL flushes.",
               better="lower", pool=pooling.wal_flush_max, tolerance=Tolerance(0.2, 0.01, noise=1)),
        Figure("throttled_percent", "throttled", PERCENT, "",
               "The writers' sleeps at the kernel's dirty limit, summed, over the recording's length.",
               better="lower", pool=pooling.throttled_percent, tolerance=Tolerance(0.2, 1, noise=1)),
        Figure("wal_bytes_per_transaction", "WAL per transaction", BYTES, "",
               "The growth of WAL for each transaction that wrote.",
               better="lower", pool=pooling.per_transaction("wal_bytes_per_transaction"), tolerance=_COSTS),
        Figure("page_images_per_transaction", "images per transaction", FINE_RATIO, "",
               "The full-page images for each transaction that wrote.",
               better="lower", pool=pooling.per_transaction("page_images_per_transaction"),
               tolerance=Tolerance(0.1, 0.01, noise=0.5)),
        Figure("written_bytes_per_transaction", "bytes per transaction", BYTES, "",
               "What the server's files and their journal sent to the disks, for each transaction that "
               "wrote.",
               better="lower", pool=pooling.written_per_transaction, tolerance=_COSTS),
        Figure("checkpoints_per_hour", "checkpoints an hour", FINE_RATIO, "",
               "An hour over the mean time from one checkpoint's start to the next.",
               better="lower", pool=pooling.checkpoints_per_hour, tolerance=_COSTS, each=pooling.cycle_rates),
        Figure("sync_percent", "time in syncs", PERCENT, "",
               "The sync phases over the cycles that they began.",
               better="lower", pool=pooling.sync_percent, tolerance=Tolerance(0.2, 0.01, noise=1),
               each=pooling.sync_shares),
    ],
    "Each checkpoint": [
        Figure("checkpoints", "checkpoints", COUNT, "",
               "The whole checkpoints that `compare` takes a run's figures from.",
               pool=lambda run, _: len(run.checkpoints["whole"]) or None, json_only=True),
        Figure("buffers", "buffers", COUNT, "checkpoints[].buffers",
               "Pages written, as the server log counts them. From PostgreSQL 14 to 17 that includes pages "
               "of `pg_xact` and the other SLRUs.",
               column="buffers", pool=mean("counted")),
        Figure("prepare_s", "prepare", SECONDS, "checkpoints[].phases.prepare_s",
               "Before the write phase: fixing the redo point, waiting for commits in progress, and saving "
               "replication slots."),
        Figure("write_s", "write", SECONDS, "checkpoints[].write_s",
               "The write phase, which is the log's `write=`. Pacing lengthens it on purpose.",
               column="write", pool=mean("whole"), tolerance=_PHASES),
        Figure("working_s", "working", SECONDS, "checkpoints[].phases.working_s",
               "The checkpointer's CPU time in the write phase."),
        Figure("blocked_s", "blocked", SECONDS, "checkpoints[].phases.blocked_s",
               "Time in the write phase spent waiting for the disk, for WAL, for locks or for a CPU.",
               better="lower"),
        Figure("napping_s", "napping", SECONDS, "checkpoints[].phases.napping_s",
               "The sleeps that pace the write phase."),
        Figure("sync_s", "sync", SECONDS, "checkpoints[].sync_s",
               "The sync phase, which is the log's `sync=`: one fsync for each file that anyone has written.",
               better="lower", column="sync", pool=mean("whole"), tolerance=_SYNCS),
        Figure("cleanup_s", "clean-up", SECONDS, "checkpoints[].phases.cleanup_s",
               "After the sync phase: the checkpoint record, `pg_control`, unlinking, and recycling WAL."),
        Figure("total_s", "total", SECONDS, "checkpoints[].total_s",
               "The sum of the prepare, write, sync and clean-up phases.",
               column="total", pool=mean("whole"), tolerance=_PHASES),
        Figure("total_s_per_buffer", "total per buffer", SECONDS, "",
               "Total time over buffers, for runs that wrote different amounts.",
               pool=ratio("counted", _at("total_s"), _at("buffers")), tolerance=Tolerance(noise=0.5)),
        Figure("sync_files", "files synced", COUNT, "checkpoints[].sync_files",
               "Successful fsyncs in the sync phase, as in the log."),
        Figure("fsync_calls", "fsync calls", COUNT, "checkpoints[].io.fsync_calls",
               "The fsyncs of the sync phase, and those for `pg_control`, directories and recycled WAL. WAL "
               "flushes are left out."),
        Figure("longest_sync_s", "longest fsync", SECONDS, "checkpoints[].longest_sync_s",
               "The longest fsync in the sync phase. `compare` takes the longest of the whole run.",
               better="lower", column="longest\nfsync", pool=largest, tolerance=_SYNCS),
    ],
    "Write calls": [
        Figure("pages", "pages", COUNT, "checkpoints[].io.pages",
               "Relation and SLRU pages written, in every version of PostgreSQL."),
        Figure("write_calls", "write calls", COUNT, "checkpoints[].io.write_calls",
               "The system calls with which the checkpointer wrote its pages."),
        Figure("backward_call_share", "going backwards", SHARE, "",
               "Of the write calls that stay in the file of the call before, those that start before that "
               "one's end. A random order gives a half.",
               better="lower", tolerance=_SHARES,
               pool=weighted("lossless", _at("io.write_calls"), value=_backward_share)),
        Figure("adjacent_call_share", "adjacent", SHARE, "checkpoints[].io.call_order.adjacent_share",
               "Write calls that start in the file and at the offset where the one before ended.",
               better="higher", pool=weighted("lossless", _at("io.call_order.steps")), tolerance=_SHARES),
    ],
    "Page cache": [
        Figure("dirty_density", "dirty density", SHARE, "checkpoints[].io.dirty_density",
               "Pages written over the spans written. A file's span runs from its first written page to its "
               "last.",
               pool=weighted("lossless", _at("io.pages")), tolerance=_DENSITIES, json_only=True),
        Figure("window_density", "window density", SHARE, "checkpoints[].io.window_density",
               "The density that the kernel found: the inverse of the mean step from one page sent to the "
               "next, among pages that were dirty together.",
               better="higher", pool=weighted("lossless", _at("io.pages")), tolerance=_DENSITIES),
        Figure("sweeps", "sweeps", RATIO, "checkpoints[].io.sweeps",
               "Passes over the files: for each file, in bio order, the larger of the distances travelled "
               "forward and backward, summed and divided by the spans written. Turns between a flusher and "
               "an fsync that work on one file at once do not count.",
               better="lower", in_detail=True,
               pool=weighted("counted", _at("io.pages")), tolerance=Tolerance(0.2, 0.5)),
        Figure("peak_backlog_bytes", "peak backlog", BYTES, "checkpoints[].io.peak_backlog_bytes",
               "The most that the checkpoint had written at any time and that was in no bio yet.",
               better="lower"),
        Figure("backlog_at_sync_bytes", "left for the sync", BYTES, "checkpoints[].io.backlog_at_sync_bytes",
               "Written, but in no bio when the sync phase began.",
               better="lower", pool=mean("counted"), tolerance=Tolerance(0.2, 2**20, noise=1)),
        Figure("unsent_bytes", "unsent", BYTES, "checkpoints[].io.unsent_bytes",
               "Written, but in no bio by the checkpoint's end. A few pages are normal, since `pg_subtrans` "
               "is never synced. More means `fsync = off` or a dropped table."),
        Figure("inherited_bytes", "inherited", BYTES, "checkpoints[].io.inherited_bytes",
               "Written by other processes, and sent during the checkpoint's fsync of that file. Unknown "
               "unless the whole write phase was seen, and where whole large folios or blocks are written.",
               better="lower"),
    ],
    "Block layer": [
        Figure("bios", "bios", COUNT, "checkpoints[].io.bios",
               "Bios that carried the checkpoint's blocks, whoever submitted them.",
               better="lower"),
        Figure("pages_per_bio", "pages per bio", RATIO, "checkpoints[].io.pages_per_bio",
               "The checkpoint's pages over its bios: how many neighbours the filesystem joined.",
               better="higher", pool=weighted("lossless", _at("io.bios")), tolerance=_COUNTS),
        Figure("merge_rate", "merge rate", SHARE, "checkpoints[].io.merge_rate",
               "merges / (merges + requests), as iostat's `%wrqm`. It is often near 0 for sorted writes, "
               "which the filesystem has already joined into bios.",
               pool=ratio("lossless", _at("io.merges"), _merges_and_requests), tolerance=_SHARES),
        Figure("requests", "requests", COUNT, "checkpoints[].io.requests",
               "Requests that carried at least one of the checkpoint's blocks. Cache flushes are left out.",
               better="lower", column="requests", pool=mean("counted"), tolerance=_COUNTS),
        Figure("requests_per_buffer", "requests per buffer", FINE_RATIO, "",
               "Requests over pages, for runs that wrote different amounts.",
               better="lower", pool=ratio("counted", _at("io.requests"), _at("io.pages")), tolerance=_COUNTS),
        Figure("bytes_per_request", "request size", BYTES, "checkpoints[].io.bytes_per_request",
               "The mean of the checkpoint's own bytes in a request.",
               better="higher", column="mean\nrequest",
               pool=weighted("lossless", _at("io.requests")), tolerance=_COUNTS),
    ],
    "Device": [
        Figure("sequential_share", "sequential blocks", SHARE, "checkpoints[].io.sequential_share",
               "Of the checkpoint's pages, those that directly follow on the device the one it issued "
               "before, within a request or across two. Each disk counts separately, without its first page.",
               better="higher", column="sequen-\ntial", in_detail=True,
               pool=weighted("lossless", _at("io.pages")), tolerance=_SHARES),
        Figure("adjacent_request_share", "adjacent requests", SHARE,
               "checkpoints[].io.adjacent_request_share",
               "Of the checkpoint's requests, those that start exactly where its previous one ended.",
               better="higher", pool=weighted("lossless", _at("io.requests")), tolerance=_SHARES),
        Figure("device_adjacent_request_share", "adjacent requests on the whole device", SHARE,
               "checkpoints[].io.device_adjacent_request_share",
               "Of all reads and writes on the checkpoint's disks, those that start exactly where the one "
               "before ended. This is biopattern's figure.",
               better="higher", in_detail=True),
        Figure("seek_bytes", "seek distance", BYTES, "checkpoints[].io.request_order.total_seek_bytes",
               "The sum of the distances between the checkpoint's requests. It costs time only on a single "
               "spinning disk.",
               better="lower", pool=mean("counted"), tolerance=Tolerance(0.2)),
        Figure("device_busy_s", "time on requests", SECONDS, "checkpoints[].io.device_busy_s",
               "The time in which at least one of the checkpoint's requests was on the device.",
               better="lower", pool=mean("counted"), tolerance=_PHASES),
        Figure("mean_queue_depth", "queue depth", RATIO, "checkpoints[].io.mean_queue_depth",
               "The mean number of the checkpoint's requests on the device, while there was at least one."),
    ],
    # Each of these is a distribution: a count with its p50, p99, maximum and total.
    "Latency": [
        Figure("write", "write call", SECONDS, "checkpoints[].latency.write",
               "The checkpointer's write calls, from entry to return.", better="lower"),
        Figure("sync_file_range", "sync_file_range", SECONDS, "checkpoints[].latency.sync_file_range",
               "The calls that `checkpoint_flush_after` causes, from entry to return.", better="lower"),
        Figure("fsync", "fsync", SECONDS, "checkpoints[].latency.fsync",
               "The checkpointer's fsyncs, from entry to return.", better="lower"),
        Figure("cache_flush", "device cache flush", SECONDS, "checkpoints[].latency.cache_flush",
               "Anyone's cache flushes on the checkpoint's disks while it ran.", better="lower"),
        Figure("queue", "request in the queue", SECONDS, "checkpoints[].latency.queue",
               "From a request's first bio to its issue: btt's Q2D.", better="lower"),
        Figure("device", "request on the device", SECONDS, "checkpoints[].latency.device",
               "From a request's issue to its completion: btt's D2C.", better="lower"),
        Figure("read", "read meanwhile", SECONDS, "checkpoints[].latency.read",
               "Anyone's read requests on the checkpoint's disks while it ran.", better="lower"),
        Figure("time_to_disk", "page, write call to disk", SECONDS, "checkpoints[].latency.time_to_disk",
               "From a page's write call to the completion of its request.", better="lower"),
    ],
    "Clients": [
        Figure("mean_tps", "mean tps", TPS, "throughput.mean_tps",
               "The benchmark's transactions a second, weighted by time.",
               better="higher", pool=as_reported, tolerance=Tolerance(0.05, noise=0.2)),
        Figure("stddev_tps", "stddev of tps", TPS, "throughput.stddev_tps",
               "The population standard deviation of tps over the benchmark's reports, weighted by time.",
               better="lower", pool=as_reported, tolerance=Tolerance(noise=0.5)),
        Figure("stalled_percent", "time stalled", PERCENT, "throughput.stalled_percent",
               "The share of the time at or below `--stall-tps`.",
               better="lower", pool=as_reported, tolerance=Tolerance(0.1, 1, noise=0.5)),
        Figure("latency_ms", "mean latency", MILLISECONDS, "throughput.latency_ms",
               "The mean latency over the benchmark's transactions.",
               better="lower", pool=as_reported, tolerance=Tolerance(noise=0.2)),
        Figure("latency_stddev_p99_ms", "latency stddev, p99", MILLISECONDS,
               "throughput.latency_stddev.p99_ms",
               "The 99th percentile, over the benchmark's reports, of each one's latency stddev.",
               better="lower", pool=as_reported, tolerance=Tolerance(0.2, noise=1)),
        Figure("latency_max_p99_ms", "latency max, p99", MILLISECONDS, "throughput.latency_max.p99_ms",
               "The 99th percentile, over the benchmark's reports, of each one's longest latency.",
               better="lower", pool=as_reported, tolerance=Tolerance(0.2, noise=1)),
    ],
    # The JSON has the spread of each in `log.measures[]`.
    "Server log": [
        Figure("other_s", "other time", SECONDS, "",
               "A logged checkpoint's total time less its write and sync time.", better="lower"),
        Figure("interval_s", "interval", SECONDS, "",
               "From the start of the checkpoint before to the start of this one."),
        Figure("wal_bytes_per_s", "WAL rate", BYTES_PER_S, "",
               "The log's `distance=` over the interval."),
    ],
}
# fmt: on

FIGURES = {figure.key: figure for figures in LAYERS.values() for figure in figures}
COMPARED = {key: figure for key, figure in FIGURES.items() if figure.pool}
# These grow with a checkpoint's size, so they are neither better nor worse where that differs.
OF_ONE_CHECKPOINT = (
    "total_s",
    "sync_s",
    "longest_sync_s",
    "backlog_at_sync_bytes",
    "requests",
    "seek_bytes",
    "device_busy_s",
)
