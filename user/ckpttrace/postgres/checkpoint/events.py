"""Gather the rows that bear on one checkpoint."""

from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import distinct, positions, total
from ckpttrace.kernel.calls import is_sync, is_sync_file_range, is_write
from ckpttrace.kernel.requests import DiskActivity, DiskActivitySums
from ckpttrace.kernel.written_blocks import WrittenBlocks, match_blocks
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.postgres.checkpoint.untraceable import hidden_bytes, is_padded
from ckpttrace.postgres.relations import FileName, Names
from ckpttrace.trace.columns import SKEW
from ckpttrace.trace.kinds import Call, Kind, Mark, Owner, Role
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Bools, Ints, Table

_WRITE_COLUMNS = ["time", "duration", "file", "offset", "bytes", "buffer", "flags"]
_REQUEST_COLUMNS = [
    *("time", "duration", "queued", "serial", "disk", "flags", "sector", "bytes"),
    *("back_merges", "front_merges", "request_merges", "splits", "requeues"),
]


@dataclass(frozen=True, kw_only=True)
class CheckpointEvents:
    """Every table is in time order.

    `call_times` are when each of the checkpointer's calls began. Of those, `writes` are of pages,
    `range_syncs` are sync_file_range, and `syncs` leave out WAL flushes. `returned` is 0 for a sync open at
    the end. `files` are those written, in sorted order, and `write_file` indexes them for each write.
    `extents` are anyone's writes of data files. `requests` carried the checkpoint's blocks, and
    `block_request` indexes them for each claim, with -1 where the request was lost. `own_bytes` are those in
    each request that are the checkpoint's. `has_disks` is false, and `meanwhile` None, if there are no disks
    or if `hidden` bytes could not be followed to them. `padded` says that the filesystem sent whole large
    folios, clean pages and all.
    """

    bounds: CheckpointBounds
    page_bytes: int
    lost: int
    has_disks: bool
    hidden: int
    padded: bool = False
    marks: Table
    call_times: Ints
    writes: Table
    range_syncs: Table
    syncs: Table
    files: list[FileName]
    write_file: Ints
    extents: Table
    blocks: WrittenBlocks
    requests: Table
    block_request: Ints
    own_bytes: Ints
    meanwhile: DiskActivity | None

    def during(self, phase: Mark, rows: Table) -> Bools:
        """Which rows began in a phase."""
        start, end = self.bounds.phase(phase) or (1, 0)
        return (rows.time >= start) & (rows.time <= end)

    def in_sync_phase(self) -> Bools:
        """Which of `syncs` the server counts. Others are of pg_control, slots and recycled WAL."""
        began = self.during(Mark.SYNC, self.syncs) | (self.syncs.time < self.bounds.start)
        return np.asarray(began & (self.syncs.owner == Owner.DATA))


def gather(
    trace: Trace, bounds: CheckpointBounds, names: Names, page_bytes: int, unreturned: Table
) -> CheckpointEvents:
    """`unreturned` are the trace's open calls."""
    start, end = bounds.start, bounds.end
    call_times, writes, range_syncs, syncs = _calls(trace, bounds, unreturned)
    paged = [f for f in distinct(writes.file).tolist() if names[f].tablespace or names[f].slru]
    ranked = sorted(range(len(paged)), key=lambda i: (names[paged[i]].rank, names[paged[i]].path))
    at = positions(writes.file, np.array(paged, np.int64))
    writes, write_file = writes.where(at >= 0), np.argsort(np.array(ranked, np.int64))[at[at >= 0]]

    extents = trace.table(Kind.PIECE, start=start, end=end)
    blocks = match_blocks(writes, extents)
    serials = distinct(extents.request[blocks.extent])
    requests, others = _requests(trace, bounds, serials)
    by_serial = np.argsort(requests.serial, kind="stable")
    row = np.append(by_serial, -1)[positions(extents.request, requests.serial[by_serial])]
    lost, disks = total(trace.table(Kind.LOSS, start=start, end=end).count), trace.snapshot_at(end).disks
    hidden = hidden_bytes(trace, bounds, writes, syncs, blocks) if disks and not lost else 0
    block_request, has_disks, inside = row[blocks.extent], bool(disks) and not hidden, requests.time <= end
    own_bytes = np.bincount(block_request[block_request >= 0], minlength=len(requests)) * blocks.unit
    meanwhile = others.apart_from(total(inside), total(own_bytes[inside]), requests.disk)
    return CheckpointEvents(
        bounds=bounds,
        page_bytes=page_bytes,
        lost=lost,
        has_disks=has_disks,
        hidden=hidden,
        padded=is_padded(trace, bounds, extents, blocks, page_bytes),
        marks=trace.table(Kind.MARK, start=start, end=end, where=lambda m: m.tid == (bounds.tid or m.tid)),
        call_times=call_times,
        writes=writes,
        range_syncs=range_syncs,
        syncs=syncs,
        files=[names[paged[i]] for i in ranked],
        write_file=write_file,
        extents=extents,
        blocks=blocks,
        requests=requests,
        block_request=block_request,
        own_bytes=own_bytes,
        meanwhile=meanwhile if has_disks else None,
    )


def _calls(trace: Trace, bounds: CheckpointBounds, unreturned: Table) -> tuple[Ints, Table, Table, Table]:
    """The times of the checkpointer's calls, and its writes, hints and syncs with the columns that matter."""
    start, end = bounds.start, bounds.end

    def own(rows: Table) -> Bools:
        mine: Bools = rows.role == Role.CHECKPOINTER if bounds.tid is None else rows.tid == bounds.tid
        return mine & (rows.time <= end) & (rows.end >= start)

    done, pending = trace.table(Kind.CALL, start=start, end=end, where=own), unreturned[own(unreturned)]
    calls = Table.join([done, pending]) if len(pending) else done
    calls.columns["returned"] = (np.arange(len(calls)) < len(done)).astype(np.int16)
    data, cleaning = calls.owner == Owner.DATA, calls.time >= bounds.entered.get(Mark.CLEANUP, end + 1)
    # Truncating pg_subtrans at the very end writes a few of its pages, which the log does not count either.
    writes = calls.only(*_WRITE_COLUMNS)[is_write(calls) & data & ~cleaning]
    # Recycling a segment syncs it, as part of the clean-up. Any other sync of WAL is a flush.
    syncs = calls[is_sync(calls) & (data | ((calls.call == Call.FSYNC) & cleaning))]
    return calls.time, writes, calls.only("time", "duration")[is_sync_file_range(calls)], syncs


def _requests(trace: Trace, bounds: CheckpointBounds, serials: Ints) -> tuple[Table, DiskActivitySums]:
    """The requests with these ascending serials, and from the same pass what the disks did meanwhile."""
    start, end = bounds.start, bounds.end
    own, others = [Table.empty(_REQUEST_COLUMNS)], DiskActivitySums()
    for first, last in trace.stretches(Kind.REQUEST, start, end):
        for part in trace.chunks(Kind.REQUEST, [*_REQUEST_COLUMNS, "op", "owner"], first - SKEW, last):
            not_before, not_after = part.time >= first, part.time <= last
            issued = part.only("time", "duration", "disk", "op", "flags", "sector", "bytes", "owner")
            others.add(issued.where(not_before & not_after))
            # One that was issued just outside the checkpoint goes with the stretch at that end.
            here = (not_before | (first == start)) & (not_after | (last == end)) & overlaps(part, start, end)
            own.append(part.only(*_REQUEST_COLUMNS)[here & (positions(part.serial, serials) >= 0)])
        others.end_stretch()
    return Table.join(own).in_time_order(), others
