"""Match each block that a process wrote to the bio that first carried it.

An extent is the part of one file that one bio carried. Blocks are at most a memory page in size, since a
filesystem can send the halves of a larger write in different bios.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import SECTOR, distinct, firsts, positions, total
from ckpttrace.trace.packed import Packer, parts, with_columns
from ckpttrace.trace.table import Bools, Ints, Table

_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class WrittenBlocks:
    """One row for each written block of `unit` bytes on each disk that it reached.

    `write` and `extent` are rows of those tables. `offset` is in the file and `address` on the disk, both in
    bytes. `counted` is false for the further copies that a mirror makes.
    """

    unit: int
    rows: Table

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def write(self) -> Ints:
        return self.rows.write

    @property
    def extent(self) -> Ints:
        return self.rows.extent

    @property
    def offset(self) -> Ints:
        return self.rows.offset

    @property
    def address(self) -> Ints:
        return self.rows.address

    @property
    def counted(self) -> Bools:
        return self.rows.counted.astype(np.bool_, copy=False)

    def bytes_by(self, column: str, count: int, *, copies: bool = False) -> Ints:
        """The bytes for each of the `count` writes or extents. A mirror's `copies` count if asked for."""
        found = np.zeros(count, np.int64)
        for _, part in parts(self.rows.only(column, "counted")):
            np.add.at(found, part.columns[column][slice(None) if copies else part.counted], self.unit)
        return found


def match_blocks(writes: Table, extents: Table) -> WrittenBlocks:
    """Match each block to the first extent that covers it after its write. Both tables are in time order."""
    matcher = _Matcher(writes.only("time", "file", "offset", "bytes"), extents)
    packer = Packer(Table(dict.fromkeys(["block", "write", "extent", "offset", "address"], _NONE)))
    for disk in matcher.disks:
        for part in matcher.on_disk(disk):
            packer.add(part)
    rows = packer.table()
    counted = _first_copies(rows, matcher.count) if len(matcher.disks) > 1 else np.ones(len(rows), np.bool_)
    return WrittenBlocks(
        matcher.unit, with_columns(rows.only("write", "extent", "offset", "address"), counted=counted)
    )


class _Matcher:
    """Lays the written files end to end, so that one number identifies a block of any file.

    A key is that number times `_scale`, plus the row of an extent. One binary search then finds both the
    place and the time. `count` blocks were written.
    """

    def __init__(self, writes: Table, extents: Table) -> None:
        self._writes, self._extents, self._scale = writes, extents, len(extents) + 1
        self._files = distinct(writes.file)
        ends, bits, disks = np.zeros(len(self._files), np.int64), 4096, set()
        for _, part in parts(writes.only("file", "offset", "bytes")):
            np.maximum.at(ends, positions(part.file, self._files), part.offset + part.bytes)
            bits |= int(np.bitwise_or.reduce(part.offset | part.bytes))
        for part in self._candidates():
            bits |= int(np.bitwise_or.reduce(part.offset | part.bytes))
            disks.update(distinct(part.disk).tolist())
        self.unit, self.disks = max(bits & -bits, SECTOR), sorted(disks)
        self.count = total(writes.bytes // self.unit)
        self._lengths = ends // self.unit
        self._bases = np.cumsum(self._lengths) - self._lengths

    def on_disk(self, disk: int) -> Iterator[Table]:
        """The blocks that reached one disk, in the order written. `block` numbers all that were written."""
        unit, scale, before = self.unit, self._scale, 0
        offered = np.concatenate(
            [self._offered(part.where(part.disk == disk)) for part in self._candidates()]
        )
        offered.sort()
        if not len(offered):
            return
        taken, times = np.zeros(len(offered), np.bool_), self._extents.time
        origins = self._extents.sector * SECTOR - self._extents.offset
        for rows, part in parts(self._writes):
            units, file = part.bytes // unit, positions(part.file, self._files)
            wanted = self._keys(file, part.offset // unit, units, np.searchsorted(times, part.time))
            hit, extent = _match(wanted, offered, taken, scale)
            write = np.repeat(np.arange(len(part)), units)[hit]
            offset = (part.offset - (np.cumsum(units) - units) * unit)[write] + hit * unit
            place = {"extent": extent, "offset": offset, "address": origins[extent] + offset}
            yield Table({"block": before + hit, "write": rows.start + write} | place)
            before += len(wanted)

    def _candidates(self) -> Iterator[Table]:
        """The extents of written files, with each one's `row`, and its `file` numbered from 0."""
        for rows, part in parts(self._extents.only("file", "offset", "bytes", "disk")):
            file = positions(part.file, self._files)
            yield with_columns(part, file=file, row=np.arange(rows.start, rows.stop)).where(file >= 0)

    def _offered(self, extents: Table) -> Ints:
        first = extents.offset // self.unit
        counts = np.clip(self._lengths[extents.file] - first, 0, extents.bytes // self.unit)
        return self._keys(extents.file, first, counts, extents.row)

    def _keys(self, file: Ints, first: Ints, counts: Ints, extent: Ints) -> Ints:
        """The keys of `counts` blocks of each file, from block `first` on."""
        starts = self._bases[file] + first - (np.cumsum(counts) - counts)
        found = np.repeat(starts * self._scale + extent, counts)
        found += np.arange(len(found)) * self._scale
        return found


def _match(wanted: Ints, offered: Ints, taken: Bools, scale: int) -> tuple[Ints, Ints]:
    """The rows of `wanted` that an extent covered at or after their write, and the row of that extent.

    A page written twice before it was sent went out once, so `taken` marks what earlier writes matched.
    """
    if not len(wanted):
        return _NONE, _NONE
    # A search for ascending keys, within only their range, stays in the processor's cache.
    order = np.argsort(wanted, kind="stable")
    keys = wanted[order]
    low, high = np.searchsorted(offered, keys[[0, -1]])
    at = np.minimum(low + np.searchsorted(offered[low:high], keys), len(offered) - 1)
    found = offered[at]
    fresh = (found >= keys) & (found // scale == keys // scale) & firsts(at, keys // scale) & ~taken[at]
    taken[at[fresh]] = True
    extent = np.full(len(wanted), -1)
    extent[order[fresh]] = found[fresh] % scale
    hit = np.flatnonzero(extent >= 0)
    return hit, extent[hit]


def _first_copies(rows: Table, count: int) -> Bools:
    """Which rows have the earliest extent that carried their block to any disk."""
    copies, earliest = rows.only("block", "extent"), np.full(count, np.iinfo(np.int64).max)
    for _, part in parts(copies):
        np.minimum.at(earliest, part.block, part.extent)
    return np.concatenate([earliest[part.block] == part.extent for _, part in parts(copies)])


def unmatched_bytes(extents: Table, blocks: WrittenBlocks, group: Ints) -> Ints:
    """For each extent, the bytes that match none of the writes.

    The extents of a group are of one file, and those of group -1 are left out. A byte counts once in its
    group, because a mirror sends it once for each leg, and two legs can be on one disk.
    """
    rows = np.flatnonzero(group >= 0)
    starts, sizes = extents.offset[rows], extents.bytes[rows]
    # Lay the groups end to end. Then subtract the matched blocks from the union of the extents.
    lengths = np.zeros(int(group.max(initial=0)) + 1, np.int64)
    np.maximum.at(lengths, group[rows], starts + sizes)
    bases = np.cumsum(lengths) - lengths
    starts += bases[group[rows]]
    order = np.argsort(starts, kind="stable")
    rows, starts = rows[order], starts[order]
    reach = np.maximum.accumulate(starts + sizes[order])
    del order, sizes
    starts[1:] = np.maximum(starts[1:], reach[:-1])
    held = (part[group[part.extent] >= 0] for _, part in parts(blocks.rows.only("extent", "offset")))
    matched = np.concatenate([bases[group[part.extent]] + part.offset for part in held])
    matched.sort()
    matched = matched[firsts(matched)]
    found = np.zeros(len(extents), np.int64)
    found[rows] = (
        reach - starts - (np.searchsorted(matched, reach) - np.searchsorted(matched, starts)) * blocks.unit
    )
    return found
