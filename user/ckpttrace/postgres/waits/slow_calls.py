"""What a slow fsync or WAL flush waited for. docs/causes.md gives the order of the parts."""

import numpy as np

from ckpttrace.kernel.arrays import among, total
from ckpttrace.kernel.calls import is_sync
from ckpttrace.kernel.intervals import Intervals, cut
from ckpttrace.postgres.waits.context import Context
from ckpttrace.postgres.waits.ledger import MOST_SLOW_CALLS
from ckpttrace.postgres.waits.queues import DATA_ROOT, Party, Queue, disks_of
from ckpttrace.postgres.waits.types import CallPart, Part, SlowCall
from ckpttrace.trace.kinds import Call, Op, Owner, Role, Span
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND

_PARTS: list[Part] = ["throttled", "own-data", "cache-flush", "journal-commit", "unexplained"]
_THROTTLED, _OWN, _FLUSH, _JOURNAL, _UNEXPLAINED, _QUEUED = range(6)


def slow_calls(context: Context, syncs: Table) -> list[SlowCall]:
    """The slowest of `syncs` and the slowest WAL flushes, slowest first."""
    pending = context.unreturned[(context.unreturned.owner == Owner.WAL) & is_sync(context.unreturned)]
    flushes = context.flushes.slowest(MOST_SLOW_CALLS)
    flushes = Table.join([flushes, pending[pending.call == Call.FDATASYNC].only(*flushes.columns)])
    found = [_explain(context, syncs[row : row + 1]) for row in range(len(syncs))]
    found += [_explain(context, flushes[row : row + 1]) for row in range(len(flushes))]
    return sorted(found, key=lambda call: -call.seconds)


def divide(
    start: int, end: int, file: int, requests: Table, commits: Intervals, naps: Intervals
) -> list[CallPart]:
    """Share out the call on `file` from `start` to `end`. `requests` are those of the file's disks.

    Only what was over when the call returned can have held it up. A call first waits for its data,
    and then for a journal commit or a cache flush.
    """
    over = requests[requests.end <= end]
    own = Intervals.of(over[(over.file == file) & (over.op == Op.WRITE)])
    later = over[over.end > own.ends.max(initial=start)]
    flushing = Intervals.of(later[later.party == Party.CACHE_FLUSH])
    logging = Intervals.of(later[later.owner == Owner.JOURNAL])
    committing = Intervals(commits.starts[commits.ends <= end], commits.ends[commits.ends <= end])
    queue = Queue.of(over)
    times, seconds = cut(start, end, *own, *flushing, *logging, *committing, *naps, *queue.turns)

    head = queue.head_at(times)
    party, sending = queue.column_at("party", head), own.hold(times)
    flush, journal = flushing.hold(times), logging.hold(times) | committing.hold(times)
    mine = (queue.column_at("file", head) == file) & (queue.column_at("op", head) == Op.WRITE)
    rules = [
        (naps.hold(times), _THROTTLED),
        (sending & (mine | (head < 0)), _OWN),
        (~sending & flush & ((party == Party.CACHE_FLUSH) | (head < 0)), _FLUSH),
        (~sending & journal & ((party == Party.JOURNAL) | (head < 0)), _JOURNAL),
        ((sending | flush | journal) & (head >= 0), _QUEUED + party),
    ]
    codes = np.select([when for when, _ in rules], [np.asarray(code) for _, code in rules], _UNEXPLAINED)
    sums = np.bincount(codes, seconds).tolist()
    parts = [
        CallPart(part=_PARTS[code], seconds=spent)
        if code < _QUEUED
        else CallPart(part="queued", seconds=spent, behind=Party(code - _QUEUED).word)
        for code, spent in enumerate(sums)
        if spent
    ]
    return sorted(parts, key=lambda part: -part.seconds)


def _explain(context: Context, call: Table) -> SlowCall:
    """`call` is one row. A WAL flush is one without a file."""
    trace = context.trace
    start, end, tid = int(call.time[0]), int(call.end[0]), int(call.tid[0])
    flush = "file" not in call.columns
    if flush:
        calls = context.calls(end, end)
        call = calls[(calls.tid == tid) & (calls.end == end)]
    file = int(call.file[0])
    root = trace.files[file].root if file in trace.files else DATA_ROOT
    requests = context.requests(start, end)
    requests = requests[among(requests.disk, disks_of(trace, [root]))]
    returned = not np.any((context.unreturned.tid == tid) & (context.unreturned.end == end))
    if not returned:
        requests.columns["duration"] = np.minimum(requests.end, end) - requests.time
    spans = context.spans(start, end)
    naps, commits = spans[spans.what == Span.THROTTLE], context.commits(root, spans)
    own = (requests.file == file) & (requests.op == Op.WRITE) & (requests.end <= end)
    return SlowCall(
        call="wal-flush" if flush else "fsync",
        role=Role.word(int(call.role[0])),
        name=context.names[file].name,
        start_s=trace.epoch(start),
        seconds=(end - start) / SECOND,
        returned=returned,
        own_bytes=total(requests.bytes[own]),
        parts=divide(start, end, file, requests, commits, Intervals.of(naps[naps.tid == tid])),
    )
