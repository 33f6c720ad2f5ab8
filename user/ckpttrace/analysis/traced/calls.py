"""Kinds of calls, the ones that never returned, and WAL flushes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ckpttrace.analysis.traced.arrays import firsts, total
from ckpttrace.sources.trace import Table, Trace, overlaps
from ckpttrace.sources.trace.kinds import Call, CallFlag, Kind, Lost, Owner, Role
from ckpttrace.sources.trace.table import Bools, Ints

# Pending rows are stored once a second, so a truncated trace has one for any call that hung at its end.
_STILL_PENDING = 1_500_000_000


def is_write(calls: Table) -> Bools:
    """Those that wrote something."""
    return (calls.call <= Call.PWRITEV) & (calls.result > 0)


def is_hint(calls: Table) -> Bools:
    return np.asarray(calls.call == Call.SYNC_FILE_RANGE)


def is_sync(calls: Table) -> Bools:
    return np.asarray((calls.call == Call.FSYNC) | (calls.call == Call.FDATASYNC))


def call_name(call: int) -> str:
    """A write is a write, whichever system call made it."""
    return "write" if Call.WRITE <= call <= Call.PWRITEV else Call.word(call)


def open_calls(trace: Trace) -> Table:
    """The calls that had not returned when the trace ends. `duration` is how long each had lasted."""
    if not trace.truncated:
        pending = trace.table(Kind.PENDING, start=trace.end)
        if len(pending) or trace.snapshots[-1].time == trace.end:
            return pending[pending.end >= trace.end]
    pending = trace.table(Kind.PENDING, start=trace.end - _STILL_PENDING)
    pending = pending[np.lexsort((-pending.end, pending.tid))]
    pending = pending[firsts(pending.tid)].in_time_order()
    if not len(pending):
        return pending
    since = int(pending.time.min())
    done = trace.table(Kind.CALL, ["tid"], since, where=lambda calls: np.isin(calls.tid, pending.tid))
    last = dict(zip(done.tid.tolist(), done.time.tolist(), strict=True))
    moved_on = np.array([last.get(tid, -1) for tid in pending.tid.tolist()]) >= pending.time
    # Its return may be among the lost.
    losses = trace.table(Kind.LOSS, start=since, where=lambda rows: rows.kind == Lost.CALL)
    return pending[~moved_on & (pending.end > losses.end.max(initial=0))]


@dataclass(frozen=True)
class WalCalls:
    """`flushes` has time, duration, tid and role: a write and its sync, from the start of the first."""

    writes: int
    bytes: int
    flushes: Table


def wal_calls(
    trace: Trace, start: int, end: int, on_writes: Callable[[Ints, Ints], None] | None = None
) -> WalCalls:
    """Writes of WAL records and their flushes. Filling a new segment with zeros is neither.

    `on_writes` is given the times and sizes of the writes, a part at a time.
    """
    columns = ["time", "duration", "tid", "role", "call", "owner", "file", "result", "flags"]
    found = [Table.empty(columns[:4])]
    # Each process's last call in one part may be the write whose sync opens the next.
    carried, writes, written = Table.empty(columns), 0, 0
    for part in trace.chunks(Kind.CALL, columns, start, end):
        calls = Table.join([carried, part[(part.owner == Owner.WAL) & overlaps(part, start, end)]])
        order = np.argsort(calls.tid, kind="stable")
        calls, fresh = calls[order], order >= len(carried)
        # Without wal_init_zero, a new segment gets its size from a write of one byte.
        records = (calls.call == Call.PWRITE) & (calls.result > 1)
        # From 17 the summarizer keeps its own files in pg_wal.
        records &= calls.role != Role.AUXILIARY
        writes += total(records & fresh)
        written += total(calls.result[records & fresh])
        if on_writes:
            on_writes(calls.time[records & fresh], calls.result[records & fresh])
        found.append(_flushes(calls, records, fresh))
        carried = calls[np.roll(firsts(calls.tid), -1)]
    return WalCalls(writes, written, Table.join(found).in_time_order())


def _flushes(calls: Table, records: Bools, fresh: Bools) -> Table:
    after_write = np.roll(records, 1) & ~firsts(calls.tid, calls.file)
    # A process can write WAL and sync it much later. Longer than a time slice, the two are separate acts.
    together = after_write & (calls.time - np.roll(calls.end, 1) < 10_000_000)
    # A new or renamed segment is synced with fsync too, but not after a write of records.
    syncs = (calls.call == Call.FDATASYNC) | ((calls.call == Call.FSYNC) & after_write)
    began = np.where(syncs & together, np.roll(calls.time, 1), calls.time)
    chosen = fresh & (syncs | (records & (calls.flags & CallFlag.DSYNC != 0)))
    return Table({"time": began, "duration": calls.end - began, "tid": calls.tid, "role": calls.role})[chosen]
