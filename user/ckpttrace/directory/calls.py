"""Every write and sync under the directories, at the highest layer that shows it."""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from ckpttrace.directory.names import EVERY_FILE
from ckpttrace.kernel.arrays import distinct, firsts, positions, sums
from ckpttrace.kernel.calls import is_sync, is_sync_of_all, is_write, open_calls
from ckpttrace.trace.kinds import Call, CallFlag, Kind
from ckpttrace.trace.packed import with_columns
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Bools, Ints, Table

STORED = ["time", "duration", "tid", "call", "file", "offset", "result", "flags", "waited_us", "delay_us"]
_ASYNC = CallFlag.URING | CallFlag.AIO
# A file's asynchronous calls stand for its writes if they account for this share of its direct bios. The
# rest were in flight at the edges of the recording.
_COVERED = 0.9


class Seen(IntEnum):
    """Where a write was seen, in the order of `types.Way`."""

    CALL = 0
    URING = 1
    AIO = 2
    PAGE = 3
    BIO = 4


def is_synchronous(calls: Table) -> Bools:
    """Which calls wrote and then waited until that was durable."""
    durable: Bools = calls.flags & CallFlag.DSYNC != 0
    return is_write(calls) & durable


def is_any_sync(calls: Table) -> Bools:
    return is_sync(calls) | is_sync_of_all(calls) | is_synchronous(calls)


def is_async(calls: Table) -> Bools:
    return np.asarray(calls.flags & _ASYNC != 0)


class DirectoryCalls:
    """The calls from `start` to `end`. `files` are the ids of all that they are on, in ascending order.

    `unreturned` were open when the trace ended. The rows of `chunks` have two more columns than are STORED:
    where a write was `seen`, and its `size`. A write that several layers show has a size in only one row.
    """

    def __init__(self, trace: Trace, start: int, end: int) -> None:
        self.trace, self.start, self.end = trace, start, end
        pending = open_calls(trace)
        self.unreturned = as_waiting(pending[overlaps(pending, start, end)])
        files, by_calls, by_bios = (
            {EVERY_FILE, *self.unreturned.file.tolist()},
            Counter[int](),
            Counter[int](),
        )
        for rows in trace.chunks(Kind.CALL, ["call", "file", "result", "flags"], start, end):
            files.update(np.unique(rows.file).tolist())
            written = rows[is_write(rows) & is_async(rows)]
            by_calls.update(_by_file(written.file, written.result))
        for rows in self._async_extents(start, end):
            by_bios.update(_by_file(rows.file, rows.bytes))
        self._with_calls = np.array(sorted(by_calls), np.int64)
        self._with_bios = np.array(
            sorted(f for f in by_bios if by_calls[f] < _COVERED * by_bios[f]), np.int64
        )
        self.files = np.array(sorted({*files, *by_bios}), np.int64)

    def once(self, rows: Table) -> Table:
        """An asynchronous write dirties its pages outside any system call, so they would count twice."""
        return rows.where((rows.call != Call.PAGE) | (positions(rows.file, self._with_calls) < 0))

    def chunks(self, start: int | None = None, end: int | None = None) -> Iterator[Table]:
        start, end = self.start if start is None else start, self.end if end is None else end
        for rows in self.trace.chunks(Kind.CALL, STORED, start, end):
            rows = self.once(rows.where(overlaps(rows, start, end)))
            page = rows.call == Call.PAGE
            replaced = is_async(rows) & (positions(rows.file, self._with_bios) >= 0)
            how = [page, rows.flags & CallFlag.URING != 0, rows.flags & CallFlag.AIO != 0]
            seen = np.select(how, [Seen.PAGE, Seen.URING, Seen.AIO], Seen.CALL)
            yield with_columns(rows, seen=seen, size=rows.result * ((is_write(rows) | page) & ~replaced))
        for rows in self._async_extents(start, end) if len(self._with_bios) else ():
            rows = rows[positions(rows.file, self._with_bios) >= 0]
            given: dict[str, Ints | int] = {"call": Call.ASYNC, "flags": CallFlag.DIRECT, "seen": Seen.BIO}
            given |= {"size": rows.bytes, **rows.only("time", "tid", "file", "offset").columns}
            zeros = np.zeros(len(rows), np.int64)
            yield Table({name: zeros + given.get(name, 0) for name in (*STORED, "seen", "size")})

    def _async_extents(self, start: int, end: int) -> Iterator[Table]:
        """The extents of asynchronous direct writes. A mirror's copies follow each other, and count once."""
        columns = ["time", "tid", "call", "file", "offset", "bytes"]
        for rows in self.trace.chunks(Kind.PIECE, columns, start, end):
            rows = rows[(rows.call == Call.ASYNC) & overlaps(rows, start, end)].in_time_order()
            yield rows[firsts(rows.file, rows.offset)]


def as_waiting(pending: Table) -> Table:
    """Calls that have not returned, as rows of `DirectoryCalls.chunks`. All their time counts as waiting."""
    zeros = np.zeros(len(pending), np.int64)
    more = {"waited_us": pending.duration // 1000, "delay_us": zeros, "seen": zeros, "size": zeros}
    return with_columns(pending, **more).only(*STORED, "seen", "size")


def _by_file(files: Ints, sizes: Ints) -> dict[int, int]:
    ids = distinct(files)
    return dict(zip(ids.tolist(), sums(positions(files, ids), sizes, len(ids)).tolist(), strict=True))
