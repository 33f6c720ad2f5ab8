"""Writes of WAL records and their flushes. Filling a new segment with zeros is neither."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ckpttrace.kernel.arrays import Durations, firsts, grouped
from ckpttrace.trace.index import TimeIndex
from ckpttrace.trace.kinds import Call, CallFlag, Owner, Role
from ckpttrace.trace.reader import overlaps
from ckpttrace.trace.table import Bools, Ints, Table

_COLUMNS = ["time", "duration", "tid", "role", "call", "file", "offset", "result", "flags"]
# A process can write WAL and sync it much later. Longer than a time slice, the two are separate acts.
_TOGETHER = 10_000_000


@dataclass(frozen=True)
class WalCalls:
    """`writes` has time, result and advance. `flushes` has time, duration, tid and role, in no order.

    Each commit writes its last page again, so `advance` says how far a write moved the end of the WAL.
    A flush is a write and its sync, from the start of the first.
    """

    writes: Table
    flushes: Table


class WalReader:
    """Takes calls a part at a time. Each process's last may be the write whose sync opens the next part."""

    def __init__(self) -> None:
        self._carried = Table.empty(_COLUMNS)
        self._file, self._reached = 0, 0

    def read(self, part: Table) -> WalCalls:
        rows = np.flatnonzero(part.owner == Owner.WAL)
        calls = Table.join([self._carried, part]) if len(self._carried) else part.only(*_COLUMNS)
        rows = np.concatenate([np.arange(len(self._carried)), rows + len(self._carried)])
        rows = rows[grouped(calls.tid[rows])]
        calls, fresh = calls[rows], rows >= len(self._carried)
        # Without wal_init_zero, a new segment gets its size from a write of one byte.
        records = (calls.call == Call.PWRITE) & (calls.result > 1)
        # From 17 the summarizer keeps its own files in pg_wal.
        records &= calls.role != Role.AUXILIARY
        self._carried = calls[records & np.roll(firsts(calls.tid), -1)]
        writes = calls.only("time", "file", "offset", "result")[records & fresh].in_time_order()
        writes.columns["advance"] = self._advance(writes)
        return WalCalls(writes.only("time", "result", "advance"), _flushes(calls, records, fresh))

    def _advance(self, writes: Table) -> Ints:
        """One process writes WAL at a time, so the writes in order of time follow the LSN."""
        files = np.append(self._file, writes.file)
        ends = np.append(self._reached, writes.offset + writes.result)
        self._file, self._reached = int(files[-1]), int(ends[-1])
        return np.where(files[1:] == files[:-1], np.maximum(np.diff(ends), 0), writes.result)


def _flushes(calls: Table, records: Bools, fresh: Bools) -> Table:
    after_write = np.roll(records, 1) & ~firsts(calls.tid, calls.file)
    # A new or renamed segment is synced with fsync too, but not after a write of records.
    syncs = (calls.call == Call.FDATASYNC) | ((calls.call == Call.FSYNC) & after_write)
    rows = np.flatnonzero(fresh & (syncs | (records & (calls.flags & CallFlag.DSYNC != 0))))
    ends = calls.end
    together = (syncs & after_write)[rows] & (calls.time[rows] - ends[rows - 1] < _TOGETHER)
    began = calls.time[rows - together]
    return Table(
        {"time": began, "duration": ends[rows] - began, "tid": calls.tid[rows], "role": calls.role[rows]}
    )


class WalFlushes:
    """A recording's flushes. They stay in the parts in which they came, so that they are never held twice."""

    def __init__(self) -> None:
        self._parts: list[Table] = []

    def add(self, flushes: Table) -> None:
        if len(flushes):
            self._parts.append(Table(flushes.columns | {"tid": flushes.tid.astype(np.uint32)}))
            self.__dict__.pop("_index", None)

    def __iter__(self) -> Iterator[Table]:
        return iter(self._parts)

    def durations(self, began: Callable[[Ints], Bools] | None = None) -> Durations:
        """Of those whose start passes the test, or of all."""
        return Durations(part.duration[began(part.time)] if began else part.duration for part in self._parts)

    def between(self, start: int, end: int) -> Table:
        near = (self._parts[at] for at in self._index.touching(start, end))
        return _in_time_order([part[overlaps(part, start, end)] for part in near])

    def slowest(self, count: int) -> Table:
        """The slowest first, and of equals the earliest."""

        def contenders(part: Table) -> Table:
            rank = max(len(part) - count, 0)
            return part[part.duration >= np.partition(part.duration, rank)[rank]]

        found = _in_time_order([contenders(part) for part in self._parts])
        return found[np.argsort(-found.duration, kind="stable")[:count]]

    @cached_property
    def _index(self) -> TimeIndex:
        return TimeIndex([int(p.time.min()) for p in self._parts], [int(p.end.max()) for p in self._parts])


def _in_time_order(parts: list[Table]) -> Table:
    return Table.join([Table.empty(_COLUMNS[:4]), *parts]).in_time_order()
