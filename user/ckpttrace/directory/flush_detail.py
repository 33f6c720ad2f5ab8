"""Follow one flush from its writes to the disks."""

from dataclasses import dataclass, replace

import numpy as np

from ckpttrace.directory.calls import DirectoryCalls, Seen
from ckpttrace.directory.flushes import UNENDED, WRITEBACK
from ckpttrace.directory.sorting import predict_sorted
from ckpttrace.directory.types import FlushDetail, Places
from ckpttrace.kernel.arrays import covered, distinct, latency, ratio, total
from ckpttrace.kernel.calls import is_sync_file_range
from ckpttrace.kernel.followed_writes import FollowedWrites, follow
from ckpttrace.kernel.layers import measure_io, measure_latency
from ckpttrace.kernel.sequentiality import order_in_files
from ckpttrace.trace.kinds import CallFlag, Kind
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.packed import stored, with_columns
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND

# These bound the memory for one flush. Of a larger one, the start is followed for as long as the kernel may
# leave a page dirty.
_MOST_BYTES, _MOST_WRITES, _SENT_WITHIN = 8 << 30, 2 << 20, 60 * SECOND
_POINTS = 1500
_WRITE_COLUMNS = ["time", "duration", "file", "offset", "size", "flags", "seen"]


@dataclass(frozen=True, kw_only=True)
class FlushEvents:
    """`writes` are as the program made them. Those of `followed` are in whole pages, unless `direct`."""

    start: int
    end: int
    synced_at: int | None
    partial: bool
    direct: bool
    writes: Table
    followed: FollowedWrites


def gather(calls: DirectoryCalls, flush: Table) -> FlushEvents:
    """Read the rows of the one flush in `flush`, which is a row of `find_flushes`."""
    trace = calls.trace
    ((file, start, last, ended, took, call),) = flush.rows("file", "time", "last", "ended", "took", "call")
    parts, range_syncs = [], []
    for rows in calls.chunks(start, ended):
        rows = rows[(rows.file == file) & (rows.time >= start) & (rows.time <= ended)]
        parts.append(rows.only(*_WRITE_COLUMNS)[(rows.size > 0) & (rows.time <= last)])
        range_syncs.append(rows.only("time", "duration")[is_sync_file_range(rows)])
        if sum(map(len, parts)) > _MOST_WRITES:
            break
    writes = Table.join(parts).in_time_order()[:_MOST_WRITES]
    writes = writes[np.cumsum(writes.size) - writes.size < _MOST_BYTES]
    partial, end = len(writes) < flush.writes[0], trace.end if call == UNENDED else ended + took
    end = min(end, int(writes.end[-1]) + _SENT_WITHIN) if partial else end
    synced = call not in (UNENDED, WRITEBACK) and not partial
    sync = {"time": ended, "duration": took, "file": file, "result": 0, "returned": 1}
    direct = bool((writes.flags & CallFlag.DIRECT).all())
    page = trace.snapshots[-1].limits.get("page_bytes") or 4096
    pages = with_columns(writes, bytes=writes.size) if direct else _in_pages(writes, page)
    followed = follow(
        trace,
        (start, end),
        page,
        pages,
        stored(np.zeros(len(pages), np.int64)),
        Table.join(range_syncs).in_time_order(),
        Table({name: np.full(int(synced), value) for name, value in sync.items()}),
        trace.table(Kind.PIECE, start=start, end=end, where=lambda rows: rows.file == file),
    )
    return FlushEvents(
        start=start,
        end=end,
        synced_at=ended if synced else None,
        partial=bool(partial),
        direct=direct,
        writes=writes,
        followed=followed,
    )


def _in_pages(writes: Table, page: int) -> Table:
    """The pages that each write dirties. One that continues the last write does not dirty its page again."""
    reach = writes.offset + writes.size
    continues = np.append(False, writes.offset[1:] == reach[:-1])
    first, last = (writes.offset + continues * (page - 1)) // page * page, -(-reach // page) * page
    return with_columns(writes, offset=first, bytes=last - first)[last > first]


def measure_flush(calls: DirectoryCalls, flush: Table) -> FlushDetail:
    events = gather(calls, flush)
    followed, writes = events.followed, events.writes
    pages, blocks = followed.writes, followed.blocks
    io, by_calls = measure_io(followed, None, events.synced_at), writes.seen < Seen.PAGE
    # Unlike a page's first write, a further one adds nothing to what the kernel has to send.
    dirtied = covered(pages.offset, pages.offset + pages.bytes)
    span = int((pages.offset + pages.bytes).max() - pages.offset.min())
    io = replace(io, pages=dirtied // followed.page_bytes, write_calls=total(by_calls))
    io = replace(io, written_bytes=total(writes.size))
    if not followed.lost:
        order = order_in_files(writes.file, writes.offset, writes.size)
        io = replace(io, call_order=order, dirty_density=ratio(dirtied, span))
    if dirtied < total(pages.bytes) and io.unsent_bytes is not None:
        unsent = dirtied - len(distinct(blocks.offset)) * blocks.unit
        late = followed.sent_bytes()[followed.extents.time >= (events.synced_at or 0)]
        at_sync = total(late) + unsent if events.synced_at else None
        io = replace(io, unsent_bytes=unsent, peak_backlog_bytes=None, backlog_at_sync_bytes=at_sync)
    low = int(pages.offset.min())

    def places(times: Ints, offsets: Ints) -> Places | None:
        at = np.linspace(0, len(times) - 1, min(len(times), _POINTS)).astype(np.int64)
        seconds, place = (times[at] - events.start) / SECOND, (offsets[at] - low) / span
        return Places(time_s=seconds.round(6).tolist(), place=place.round(5).tolist()) if len(at) else None

    issued = np.flatnonzero(followed.issued_blocks() & blocks.counted)
    issued = issued[ordering(followed.block_request[issued])]
    return FlushDetail(
        partial=events.partial,
        direct=events.direct,
        lost_events=followed.lost,
        io=io,
        latency=replace(measure_latency(followed), write=latency(writes.duration[by_calls])),
        sorting=predict_sorted(calls.trace, followed, (events.start, events.end), events.direct),
        call_positions=places(writes.time, writes.offset),
        request_positions=places(
            followed.requests.time[followed.block_request[issued]], blocks.offset[issued]
        ),
    )
