"""Gather the rows of a trace that belong to one checkpoint."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from ckpttrace.kernel.arrays import distinct, positions, total
from ckpttrace.kernel.calls import is_sync, is_sync_file_range, is_write
from ckpttrace.kernel.followed_writes import FollowedWrites
from ckpttrace.kernel.requests import DiskActivity, DiskActivitySums, read_requests
from ckpttrace.kernel.untraceable import hidden_bytes, is_padded
from ckpttrace.kernel.written_blocks import WrittenBlocks, match_blocks
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.postgres.relations import FileName, Names
from ckpttrace.trace.kinds import Call, Kind, Mark, Owner, Role
from ckpttrace.trace.packed import PackedField, Packer, packed, parts, stored, with_columns
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import COLUMNS, Bools, Table

_WRITE_COLUMNS = ["time", "duration", "file", "offset", "bytes", "buffer", "flags"]


@dataclass(frozen=True, kw_only=True)
class CheckpointEvents(FollowedWrites):
    """The checkpointer's page writes, followed to the disks, and its other rows. Tables are in time order.

    `call_times` are the start times of all its calls. `range_syncs` are its sync_file_range calls, and
    `syncs` its fsyncs other than WAL flushes. Their `returned` column is 0 for one that was open at the end.
    `files` are the files written, in sorted order, and `write_file` indexes them.

    `lost` counts the events lost meanwhile. `has_disks` is false, and `meanwhile` None, if there are no disks
    or if `hidden` bytes could not be followed to them. `padded` says that the filesystem sent whole large
    folios, including their clean pages.
    """

    bounds: CheckpointBounds
    lost: int
    has_disks: bool
    hidden: int
    padded: bool = False
    marks: Table
    call_times: PackedField = PackedField()
    range_syncs: Table
    syncs: Table
    files: list[FileName]
    meanwhile: DiskActivity | None

    def during(self, phase: Mark, rows: Table) -> Bools:
        """Which rows began in a phase."""
        start, end = self.bounds.phase(phase) or (1, 0)
        return (rows.time >= start) & (rows.time <= end)

    def in_sync_phase(self) -> Bools:
        """Which of `syncs` the server's log counts. The others are of pg_control, slots and recycled WAL."""
        began = self.during(Mark.SYNC, self.syncs) | (self.syncs.time < self.bounds.start)
        return np.asarray(began & (self.syncs.owner == Owner.DATA))


def gather(
    trace: Trace, bounds: CheckpointBounds, names: Names, page_bytes: int, unreturned: Table
) -> CheckpointEvents:
    """Read one checkpoint's rows. `unreturned` are the calls that were open when the trace ended."""
    start, end = bounds.start, bounds.end
    call_times, writes, range_syncs, syncs = _calls(trace, bounds, unreturned)
    paged = [f for f in distinct(writes.file).tolist() if names[f].tablespace or names[f].slru]
    ranked = sorted(range(len(paged)), key=lambda i: (names[paged[i]].rank, names[paged[i]].path))
    writes = writes.where(positions(writes.file, np.array(paged, np.int64)) >= 0)
    write_file = stored(np.argsort(ranked)[np.searchsorted(paged, writes.file)])

    extents = trace.packed_table(Kind.PIECE, start, end)
    blocks = match_blocks(writes, extents)
    requests, others, block_request = _requests(trace, bounds, extents, blocks)
    lost, disks = total(trace.table(Kind.LOSS, start=start, end=end).count), trace.snapshot_at(end).disks
    hidden = hidden_bytes(trace, start, end, writes, syncs, blocks) if disks and not lost else 0
    has_disks, inside = bool(disks) and not hidden, requests.time <= end
    own_bytes = total(np.append(inside, False)[block_request.request]) * blocks.unit
    meanwhile = others.apart_from(total(inside), own_bytes, requests.disk)
    return CheckpointEvents(
        bounds=bounds,
        page_bytes=page_bytes,
        lost=lost,
        has_disks=has_disks,
        hidden=hidden,
        padded=is_padded(trace, end, extents, blocks, page_bytes),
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
        meanwhile=meanwhile if has_disks else None,
    )


def _requests(
    trace: Trace, bounds: CheckpointBounds, extents: Table, blocks: WrittenBlocks
) -> tuple[Table, DiskActivitySums, Table]:
    """The requests that carried a block, the sums of all requests, and each block's row in the first."""
    serials = distinct(extents.request[blocks.bytes_by("extent", len(extents), copies=True) > 0])
    requests, others = read_requests(trace, bounds.start, bounds.end, serials)
    serials = requests.serial
    by_serial = np.append(np.argsort(serials, kind="stable"), -1)
    serials = serials[by_serial[:-1]]
    row = np.concatenate(
        [by_serial[positions(p.request, serials)] for _, p in parts(extents.only("request"))]
    )
    rows = (Table({"request": row[part.extent]}) for _, part in parts(blocks.rows.only("extent")))
    return requests, others, packed(rows)


def _calls(trace: Trace, bounds: CheckpointBounds, unreturned: Table) -> list[Table]:
    """The start times of all the checkpointer's calls, then its writes, sync_file_range calls and fsyncs."""
    start, end = bounds.start, bounds.end

    def divided(calls: Table, returned: bool) -> list[Table]:
        mine: Bools = calls.role == Role.CHECKPOINTER if bounds.tid is None else calls.tid == bounds.tid
        calls = calls.where(mine & (calls.time <= end) & (calls.end >= start))
        calls = with_columns(calls, returned=np.full(len(calls), returned, np.int16))
        data, cleaning = calls.owner == Owner.DATA, calls.time >= bounds.entered.get(Mark.CLEANUP, end + 1)
        return [
            calls.only("time"),
            # Truncating pg_subtrans at the very end writes a few pages, which the log does not count either.
            calls.only(*_WRITE_COLUMNS)[is_write(calls) & data & ~cleaning],
            calls.only("time", "duration")[is_sync_file_range(calls)],
            # Recycling a segment syncs it, as part of the clean-up. Any other sync of WAL is a flush.
            calls[is_sync(calls) & (data | ((calls.call == Call.FSYNC) & cleaning))],
        ]

    pending = divided(unreturned, returned=False)
    packers = [Packer(rows) for rows in pending]
    done = (divided(part, returned=True) for part in trace.chunks(Kind.CALL, COLUMNS[Kind.CALL], start, end))
    for tables in chain(done, [pending]):
        for packer, rows in zip(packers, tables, strict=True):
            packer.add(rows)
    return [packer.table().in_time_order() for packer in packers]
