"""Find the writes of WAL records and their flushes. Filling a new segment with zeros is neither."""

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
# A write and the next sync are one flush if they are less than a time slice apart. A process can also write
# WAL and sync it much later.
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
    """Finds WAL writes and flushes in chunks of calls.

    Each process's last write is carried over, since its sync may be in the next chunk.
    """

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
        """How far each write moved the end of the WAL.

        One process writes at a time, so time order is LSN order.
        """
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
    """A recording's WAL flushes. They stay in their chunks, since joining those would copy them."""

    def __init__(self) -> None:
        self._parts: list[Table] = []

    def add(self, flushes: Table) -> None:
        if len(flushes):
            self._parts.append(Table(flushes.columns | {"tid": flushes.tid.astype(np.uint32)}))
            self.__dict__.pop("_index", None)

    def __iter__(self) -> Iterator[Table]:
        return iter(self._parts)

    def durations(self, began: Callable[[Ints], Bools] | None = None) -> Durations:
        """The durations of all flushes, or of those whose start time passes the test `began`."""
        return Durations(part.duration[began(part.time)] if began else part.duration for part in self._parts)

    def between(self, start: int, end: int) -> Table:
        near = (self._parts[at] for at in self._index.touching(start, end))
        return _in_time_order([part[overlaps(part, start, end)] for part in near])

    def slowest(self, count: int) -> Table:
        """The `count` slowest flushes, slowest first. Ties go to the earliest."""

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
