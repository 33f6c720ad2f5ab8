"""Count the distinct pages that 1, 2, 3... consecutive cycles wrote."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.calls import is_write
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.postgres.relations import FileName, Names
from ckpttrace.postgres.wal import WalReader
from ckpttrace.trace.kinds import Call, Kind, Owner
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Floats, Ints, Table

_CALLS = [
    "time",
    "duration",
    "tid",
    "role",
    "call",
    "owner",
    "file",
    "offset",
    "bytes",
    "result",
    "buffer",
    "flags",
]
_ROW = ["page", "cycle", "buffer", "own"]
# Above this many writes, an even sample of the pages stands for all. It bounds the memory.
_MOST_WRITES = 4_000_000
_BLOCK_BITS = 32


@dataclass(frozen=True)
class Curves:
    """Row n of each array is the mean over n consecutive cycles, with a column for each of `relations`.

    `distinct` counts the pages that anyone wrote, and `imaged` those of them that existed before. `dirty`
    counts those that would still be in shared buffers at the end, and `displaced` those that a checkpoint
    wrote but that would have been evicted. `evicted` is one cycle's writes by others.
    """

    relations: list[FileName]
    distinct: Floats
    imaged: Floats
    dirty: Floats
    displaced: Floats
    evicted: float


class CycleWrites:
    """The page writes of consecutive cycles, each ended by one of `checkpoints`. The first begins at `start`.

    The checkpointer's writes belong to the cycle that its checkpoint ends, and others' to the one they fall
    in.
    """

    def __init__(
        self, trace: Trace, names: Names, start: int, checkpoints: Sequence[CheckpointBounds], page_bytes: int
    ) -> None:
        self._edges = np.array([start, *(each.start for each in checkpoints)], np.int64)
        self._checkpoints, self._names, self._page_bytes = checkpoints, names, page_bytes
        self._files: dict[int, int] = {}
        self._every, self._rows = 1, [Table.empty(_ROW)]
        self.wal_bytes = np.zeros(len(checkpoints))
        reader = WalReader()
        for calls in trace.chunks(Kind.CALL, _CALLS, start, checkpoints[-1].end):
            wal = reader.read(calls).writes
            self.wal_bytes += np.histogram(wal.time, self._edges, weights=wal.advance)[0]
            wrote = is_write(calls) | ((calls.call == Call.FALLOCATE) & (calls.result == 0))
            self._add(calls[wrote & (calls.owner == Owner.DATA)])

    def pages(self) -> Ints:
        """The writes in each cycle."""
        rows = Table.join(self._rows)
        counts = np.bincount(rows.cycle[self._sampled(rows.page)], minlength=len(self._checkpoints))
        return counts * self._every

    def curves(self, first: int) -> Curves:
        """The curves of the cycles from the one with index `first`."""
        rows = Table.join(self._rows)
        rows, count = rows[rows.cycle >= first], len(self._checkpoints) - first
        rows.columns["cycle"] = rows.cycle - first
        files = [self._names[file] for file in self._files]
        relations = {file.name: file for file in files}
        places = {name: place for place, name in enumerate(relations)}
        relation_of = np.array([places[file.name] for file in files], np.int64)
        # The free space map is not logged.
        logged = np.array(["_fsm" not in file.path for file in files], np.bool_)
        # A write that comes from no buffer extends the file. Its page is made from nothing, with no image.
        has_ids = bool((rows.buffer[rows.own == 1] >= 0).any())
        sample = rows[self._sampled(rows.page)]
        pages, index = np.unique(sample.page, return_inverse=True)
        written, new = np.zeros(len(pages), np.int64), np.zeros(len(pages), np.int64)
        np.bitwise_or.at(written, index, 1 << sample.cycle)
        np.bitwise_or.at(new, index, ((sample.buffer < 0) & (sample.own == 0) & has_ids) << sample.cycle)
        resident = _Residents(
            rows[(rows.buffer >= 0) & self._sampled(rows.buffer)] if has_ids else sample, has_ids
        )

        def by_relation(chosen: Ints) -> Ints:
            return np.bincount(relation_of[chosen >> _BLOCK_BITS], minlength=len(relations)) * self._every

        def window(begin: int, length: int) -> Floats:
            cycles = (1 << length) - 1 << begin
            wrote = written & cycles != 0
            imaged = wrote & (new & cycles == 0) & logged[pages >> _BLOCK_BITS]
            return np.array(
                [*map(by_relation, (pages[wrote], pages[imaged], *resident.fates(begin, length)))]
            )

        sizes = np.array([np.count_nonzero(written >> cycle & 1) for cycle in range(count)])
        table = np.zeros((count + 1, 4, len(relations)))
        for length in range(1, count + 1):
            begins = range(count - length + 1)
            # Windows hold the middle cycles more often than the outer ones, so their sum is scaled to all.
            held = sum(sizes[begin : begin + length].sum() for begin in begins)
            table[length] = (
                sum(window(begin, length) for begin in begins) * length * sizes.mean() / (held or 1)
            )
        evicted = np.count_nonzero((sample.own == 0) & ((sample.buffer >= 0) | (not has_ids)))
        distinct, imaged, dirty, displaced = table.transpose(1, 0, 2)
        return Curves(
            list(relations.values()), distinct, imaged, dirty, displaced, evicted * self._every / count
        )

    def _add(self, calls: Table) -> None:
        ids, index = np.unique(calls.file, return_inverse=True)
        numbers = [
            self._files.setdefault(file, len(self._files)) if self._names[file].tablespace else -1
            for file in ids.tolist()
        ]
        file, cycle = (
            np.array(numbers, np.int64)[index],
            np.searchsorted(self._edges, calls.time, "right") - 1,
        )
        own = np.isin(calls.tid, [each.tid or 0 for each in self._checkpoints])
        cycle -= own
        counts = (
            calls.bytes // self._page_bytes * ((file >= 0) & (cycle >= 0) & (cycle < len(self._checkpoints)))
        )
        page = file << _BLOCK_BITS | calls.offset // self._page_bytes % (1 << _BLOCK_BITS)
        rows = Table(dict(zip(_ROW, (page, cycle, calls.buffer, own.astype(np.int64)), strict=True)))
        rows = rows[np.repeat(np.arange(len(calls)), counts)]
        rows.columns["page"] += np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        self._rows.append(self._thinned(rows))
        if sum(map(len, self._rows)) > _MOST_WRITES:
            self._every *= 2
            self._rows = [self._thinned(Table.join(self._rows))]

    def _thinned(self, rows: Table) -> Table:
        return rows.where(self._sampled(rows.page) | ((rows.buffer >= 0) & self._sampled(rows.buffer)))

    def _sampled(self, keys: Ints) -> Bools:
        mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)
        return np.asarray(mixed % np.uint64(self._every) == 0)


class _Residents:
    """The pages that one long cycle would leave dirty in shared buffers.

    They are those that a checkpoint wrote, unless their buffer was used again or they were evicted later.
    """

    def __init__(self, rows: Table, has_ids: bool) -> None:
        self._rows = rows
        again = _next_write(rows, rows.page)
        reused = _next_write(rows, rows.buffer) if has_ids else again
        cycles = np.append(rows.cycle, np.iinfo(np.int64).max)
        self._again, self._reused = cycles[again], cycles[reused]
        self._by_another = np.append(rows.page, -1)[reused] != rows.page

    def fates(self, begin: int, length: int) -> tuple[Ints, Ints]:
        """The pages left dirty, and those whose buffer another page took."""
        rows, end = self._rows, begin + length
        own: Bools = (rows.own == 1) & (rows.cycle >= begin) & (rows.cycle < end)
        left = np.minimum(self._again, self._reused) >= end
        return rows.page[own & left], rows.page[own & self._by_another & (self._reused < end)]


def _next_write(rows: Table, keys: Ints) -> Ints:
    """For each write, the index of the next with the same key, or -1. A checkpoint's is last in its cycle."""
    order = np.lexsort((rows.own, rows.cycle, keys))
    following = np.full(len(rows), -1)
    same = keys[order][1:] == keys[order][:-1]
    following[order[:-1][same]] = order[1:][same]
    return following
