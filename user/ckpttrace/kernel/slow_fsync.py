"""Why an fsync was slow: its duration, divided among the things that it waited for.

Each instant of the call goes to the first of these parts that applies:

1. throttled: the caller slept in balance_dirty_pages.
2. own-data: the file's own pages were being written.
3. cache-flush: the pages were written, and the device was flushing its cache.
4. journal-commit: the pages were written, and the filesystem was committing its journal.
5. queued: one of those three was outstanding, but the device was serving someone else's request.
6. unexplained: nothing that was traced was outstanding.
"""

from collections.abc import Sequence

import numpy as np

from ckpttrace.kernel.intervals import Intervals, cut
from ckpttrace.kernel.request_queue import RequestQueue
from ckpttrace.kernel.types import CallPart, Part
from ckpttrace.trace.kinds import Op, Owner
from ckpttrace.trace.table import Table

_PARTS: list[Part] = ["throttled", "own-data", "cache-flush", "journal-commit", "unexplained"]
_THROTTLED, _OWN, _FLUSH, _JOURNAL, _UNEXPLAINED, _QUEUED = range(6)


def explain_fsync(
    start: int,
    end: int,
    file: int,
    requests: Table,
    commits: Intervals,
    sleeps: Intervals,
    sources: Sequence[str],
) -> list[CallPart]:
    """Divide the call on `file` from `start` to `end` into its parts, the longest first.

    `requests` are those of the file's disks. Their `source` column indexes `sources`, the names of whoever
    they were sent for, which must include cache-flush and journal. `commits` are the filesystem's journal
    commits, and `sleeps` are the caller's in balance_dirty_pages.

    Only what had finished when the call returned can have held it up. A call first waits for its data, and
    then for a journal commit or a cache flush.
    """
    by_flush, by_journal = sources.index("cache-flush"), sources.index("journal")
    over = requests[requests.end <= end]
    own = Intervals.of(over[(over.file == file) & (over.op == Op.WRITE)])
    later = over[over.end > own.ends.max(initial=start)]
    flushing = Intervals.of(later[later.source == by_flush])
    logging = Intervals.of(later[later.owner == Owner.JOURNAL])
    committing = Intervals(commits.starts[commits.ends <= end], commits.ends[commits.ends <= end])
    queue = RequestQueue.of(over)
    times, seconds = cut(start, end, *own, *flushing, *logging, *committing, *sleeps, *queue.turns)

    head = queue.head_at(times)
    source, sending = queue.column_at("source", head), own.hold(times)
    flush, journal = flushing.hold(times), logging.hold(times) | committing.hold(times)
    mine = (queue.column_at("file", head) == file) & (queue.column_at("op", head) == Op.WRITE)
    rules = [
        (sleeps.hold(times), _THROTTLED),
        (sending & (mine | (head < 0)), _OWN),
        (~sending & flush & ((source == by_flush) | (head < 0)), _FLUSH),
        (~sending & journal & ((source == by_journal) | (head < 0)), _JOURNAL),
        ((sending | flush | journal) & (head >= 0), _QUEUED + source),
    ]
    codes = np.select([when for when, _ in rules], [np.asarray(code) for _, code in rules], _UNEXPLAINED)
    sums = np.bincount(codes, seconds).tolist()
    parts = [
        CallPart(part=_PARTS[code], seconds=spent)
        if code < _QUEUED
        else CallPart(part="queued", seconds=spent, behind=sources[code - _QUEUED])
        for code, spent in enumerate(sums)
        if spent
    ]
    return sorted(parts, key=lambda part: -part.seconds)
