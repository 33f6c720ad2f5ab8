"""Gather the rows of a trace that belong to one checkpoint."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from ckpttrace.kernel.arrays import distinct, positions
from ckpttrace.kernel.calls import is_sync, is_sync_file_range, is_write
from ckpttrace.kernel.followed_writes import FollowedWrites, follow
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.postgres.relations import FileName, Names
from ckpttrace.trace.kinds import Call, Kind, Mark, Owner, Role
from ckpttrace.trace.packed import PackedField, Packer, stored, with_columns
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import COLUMNS, Bools, Table

_WRITE_COLUMNS = ["time", "duration", "file", "offset", "bytes", "buffer", "flags"]


@dataclass(frozen=True, kw_only=True)
class CheckpointEvents(FollowedWrites):
    """The checkpointer's page writes, followed to the disks, and its other rows. Tables are in time order.

    `call_times` are the start times of all its calls. `syncs` are its fsyncs other than WAL flushes. `files`
    are the files written, in sorted order, and `write_file` indexes them.
    """

    bounds: CheckpointBounds
    marks: Table
    call_times: PackedField = PackedField()
    files: list[FileName]

    @property
    def sync_phase_began(self) -> int | None:
        """None unless the writes before it were seen too."""
        entered = self.bounds.entered
        return entered.get(Mark.SYNC) if Mark.WRITE in entered else None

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
    followed = follow(trace, (start, end), page_bytes, writes, write_file, range_syncs, syncs, extents)
    return CheckpointEvents(
        **vars(followed),
        bounds=bounds,
        marks=trace.table(Kind.MARK, start=start, end=end, where=lambda m: m.tid == (bounds.tid or m.tid)),
        call_times=call_times,
        files=[names[paged[i]] for i in ranked],
    )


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
