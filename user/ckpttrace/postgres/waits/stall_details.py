"""Examine a stall instant by instant: which calls blocked the clients, and what those calls waited for."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum
from functools import cache

import numpy as np

from ckpttrace.kernel.arrays import among, distinct, positions
from ckpttrace.kernel.intervals import Intervals, cut, totals_between
from ckpttrace.kernel.request_queue import RequestQueue
from ckpttrace.postgres.waits.context import Context
from ckpttrace.postgres.waits.disk_usage import DiskUsage, cost, measure_usage
from ckpttrace.postgres.waits.io_per_sample import is_client
from ckpttrace.postgres.waits.io_sources import WAL_ROOT, IoSource
from ckpttrace.trace.kinds import FILE_OWNER_BITS, Kind, Op, Owner, Role, Span
from ckpttrace.trace.reader import overlaps
from ckpttrace.trace.table import Floats, Ints, Table
from ckpttrace.units import SECOND

# How far before a stall to look for the writes that a cache flush had to make durable, and for the process
# that dirtied a file.
_LOOK_BACK = 2 * SECOND
_DIRTIED_WITHIN = 40 * SECOND


class ClientIo(Enum):
    """The traced ways in which a client waits for storage."""

    COMMIT = "commit"  # anyone's write or flush of WAL, since commits queue behind its lock
    WRITE = "write"
    READ = "read"


@dataclass(frozen=True, kw_only=True)
class BlockedTime:
    """For each sample, the seconds during which at least one slow call of one kind was under way.

    Each instant counts once: as `throttled` in balance_dirty_pages, as `filling` a new WAL segment, as
    `behind` the requests of an IoSource (one column each), or as `unsent` if the disks were idle.
    """

    throttled: Floats
    filling: Floats
    behind: Floats
    unsent: Floats
    usage_by_source: dict[IoSource, DiskUsage]

    @property
    def total(self) -> Floats:
        whole: Floats = self.throttled + self.filling + self.behind.sum(axis=1) + self.unsent
        return whole


@dataclass(frozen=True, kw_only=True)
class StallDetail:
    """What blocked the clients during some consecutive samples.

    `neighbours` are the names of other programs that used the disks, the busiest first. They are `exact` if
    they sent the requests themselves. Otherwise they only dirtied the files that the kernel wrote.
    """

    samples: slice
    held: dict[ClientIo, BlockedTime]
    neighbours: list[str]
    exact: bool
    events_lost: bool


def examine(
    context: Context, edges: Ints, samples: slice, disks: dict[ClientIo, list[int]], slow: int
) -> StallDetail:
    """Examine some `samples` of those between `edges`. A WAL call counts if it took over `slow` ns."""
    edges = edges[samples.start : samples.stop + 1]
    start, end = int(edges[0]), int(edges[-1])
    calls, requests = context.calls(start, end), context.requests(start - _LOOK_BACK, end)
    kernel = context.spans(start, end)
    sleeps = kernel[(kernel.what == Span.THROTTLE) & (kernel.role != Role.CHECKPOINTER)]
    fills = context.fills[overlaps(context.fills, start, end)]
    flushes = context.flushes.between(start, end)
    # The checkpointer makes its segments without holding any lock that a commit needs.
    wal = calls[(calls.owner == Owner.WAL) & (positions(calls.time, distinct(fills.time)) < 0)]
    fills = fills[fills.role != Role.CHECKPOINTER]
    reads = (requests.source == IoSource.READS) & (is_client(requests) | (requests.role == Role.AUXILIARY))
    operations = {
        ClientIo.COMMIT: Intervals.of(wal[wal.duration > slow], flushes[flushes.duration > slow], fills),
        ClientIo.WRITE: Intervals.of(calls[is_client(calls) & (calls.owner != Owner.WAL)]),
        ClientIo.READ: Intervals.of(requests[reads]),
    }
    asleep = {
        ClientIo.COMMIT: _within(sleeps, Table.join([wal, fills])),
        ClientIo.WRITE: _within(sleeps, calls[is_client(calls) & (calls.owner != Owner.WAL)]),
        ClientIo.READ: Intervals.from_pairs([]),
    }

    @cache
    def queue_of(*own: int) -> tuple[RequestQueue, Floats]:
        queue = RequestQueue.of(requests.where(among(requests.disk, own)))
        return queue, _shares(context, queue)

    held = {}
    for operation, spans in operations.items():
        if not len(spans.starts):
            held[operation] = _not_held(len(edges) - 1)
            continue
        commit = operation is ClientIo.COMMIT
        commits = context.commits(WAL_ROOT if commit else 0, kernel)
        filling = Intervals.of(fills if commit else fills[:0])
        held[operation] = _held(
            edges, *queue_of(*disks[operation]), spans, asleep[operation], filling, commits
        )
    names, exact = _neighbours(context, requests, start, end)
    lost = len(context.trace.table(Kind.LOSS, start=start, end=end)) > 0
    return StallDetail(samples=samples, held=held, neighbours=names, exact=exact, events_lost=lost)


def _within(sleeps: Table, calls: Table) -> Intervals:
    """The sleeps that began inside one of the calls, in the same process."""
    inside = np.zeros(len(sleeps), np.bool_)
    for tid in np.unique(sleeps.tid).tolist():
        inside[sleeps.tid == tid] = Intervals.of(calls[calls.tid == tid]).hold(sleeps.time[sleeps.tid == tid])
    return Intervals.of(sleeps[inside])


def _not_held(samples: int) -> BlockedTime:
    never = np.zeros(samples)
    return BlockedTime(
        throttled=never,
        filling=never,
        behind=np.zeros((samples, len(IoSource))),
        unsent=never,
        usage_by_source={},
    )


def _held(
    edges: Ints,
    queue: RequestQueue,
    shares: Floats,
    calls: Intervals,
    sleeps: Intervals,
    fills: Intervals,
    commits: Intervals,
) -> BlockedTime:
    times, seconds = cut(
        int(edges[0]), int(edges[-1]), edges, *calls, *sleeps, *fills, *commits, *queue.turns
    )
    waiting = calls.hold(times)
    times, seconds = times[waiting], seconds[waiting]
    asleep = sleeps.hold(times)
    filling = ~asleep & fills.hold(times)
    head = np.where(asleep | filling, -1, queue.head_at(times))
    idle = ~asleep & ~filling & (head < 0)
    committing = idle & commits.hold(times)

    served = np.flatnonzero(head >= 0)
    sample, owed = np.searchsorted(edges, times[served], side="right") - 1, shares[head[served]]
    behind = np.zeros((len(edges) - 1, len(IoSource)))
    for source in np.flatnonzero(owed.any(axis=0)).tolist():
        behind[:, source] = np.bincount(sample, seconds[served] * owed[:, source], len(behind))
    behind[:, IoSource.JOURNAL] += totals_between(edges, times, seconds * committing)
    window = int(edges[0]), int(edges[-1])
    return BlockedTime(
        throttled=totals_between(edges, times, seconds * asleep),
        filling=totals_between(edges, times, seconds * filling),
        behind=behind,
        unsent=totals_between(edges, times, seconds * (idle & ~committing)),
        usage_by_source={
            p: measure_usage(queue, shares[:, p], p, window) for p in IoSource if behind[:, p].any()
        },
    )


def _shares(context: Context, queue: RequestQueue) -> Floats:
    """For each request, how its time at the head of the queue is divided among the sources.

    A cache flush is charged to those who wrote since the previous one. Journal writes are charged to the
    checkpoint while its fsyncs or renames force them.
    """
    requests, phase_times = queue.requests, context.phase_times
    source, journal = requests.source.copy(), requests.source == IoSource.JOURNAL
    source[journal & phase_times.syncing.hold(requests.time)] = IoSource.FSYNC
    source[journal & phase_times.cleaning.hold(requests.time)] = IoSource.SEGMENTS
    shares = np.zeros((len(requests), len(IoSource)), np.float32)
    shares[np.arange(len(requests)), source] = 1

    flushes, writes = np.flatnonzero(source == IoSource.CACHE_FLUSH), np.flatnonzero(requests.op == Op.WRITE)
    # Each write goes with the next flush issued. A device that serves requests in order has finished it by
    # then.
    following = np.searchsorted(flushes, writes)
    cells = following * len(IoSource) + source[writes]
    weights = np.bincount(cells, cost(1, requests.bytes[writes]), (len(flushes) + 1) * len(IoSource))
    weights = weights.reshape(-1, len(IoSource))[:-1]
    owed = weights.sum(axis=1) > 0
    shares[flushes[owed]] = weights[owed] / weights[owed].sum(axis=1, keepdims=True)
    return shares  # type: ignore[return-value]


def _neighbours(context: Context, requests: Table, start: int, end: int) -> tuple[list[str], bool]:
    """The names of the other programs that did most of the I/O, and whether they sent it themselves."""
    theirs = requests[requests.source == IoSource.NEIGHBOUR]
    if not len(theirs):
        return [], False
    weights, own = cost(1, theirs.bytes), theirs.role == Role.NEIGHBOUR
    exact = bool(weights[own].sum() >= weights.sum() / 2)
    if exact:
        tids, weights = theirs.tid[own], weights[own]
    else:
        kernel = context.spans(start - _DIRTIED_WITHIN, end)
        tids = _dirtiers(kernel[kernel.what == Span.DIRTIED], theirs)
    tids, which = np.unique(tids, return_inverse=True)
    by_name = Counter[str]()
    for tid, weight in zip(tids.tolist(), np.bincount(which, weights).tolist(), strict=True):
        if task := context.trace.tasks.get(tid):
            by_name[task.comm] += weight
    return [name for name, weight in by_name.most_common(3) if weight >= weights.sum() / 10], exact


def _dirtiers(dirtied: Table, requests: Table) -> Ints:
    """The task that last dirtied each request's file, or -1."""
    latest = dirtied[np.argsort(-dirtied.time, kind="stable")]
    # A file that has no name yet has no owner either, so ids are compared without it.
    files, first = np.unique(latest.amount >> FILE_OWNER_BITS, return_index=True)
    return np.append(latest.tid[first], -1)[positions(requests.file >> FILE_OWNER_BITS, files)]
