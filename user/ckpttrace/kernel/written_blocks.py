"""Match each block that a process wrote to the bio that first carried it.

An extent is the part of one file that one bio carried. Blocks are at most a memory page in size, since a
filesystem can send the halves of a larger write in different bios.
"""

from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import SECTOR, ascending, distinct, firsts, positions
from ckpttrace.trace.table import Bools, Ints, Table


@dataclass(frozen=True)
class WrittenBlocks:
    """One row for each written block of `unit` bytes on each disk that it reached.

    `write` and `extent` are rows of those tables. `offset` is in the file and `address` on the disk, both in
    bytes. `counted` is false for the further copies that a mirror makes.
    """

    unit: int
    write: Ints
    extent: Ints
    offset: Ints
    address: Ints
    counted: Bools


def match_blocks(writes: Table, extents: Table) -> WrittenBlocks:
    """Match each block to the first extent that covers it after its write. Both tables are in time order."""
    files = distinct(writes.file)
    extent_file = positions(extents.file, files)
    candidates = np.flatnonzero(extent_file >= 0)
    edges = (writes.offset, writes.bytes, extents.offset[candidates], extents.bytes[candidates])
    bits = np.bitwise_or.reduce([np.bitwise_or.reduce(edge) for edge in edges]) | 4096
    unit = max(int(bits & -bits), SECTOR)

    # Lay the files end to end, so that one number identifies a block of any file. A key is that number times
    # `scale`, plus the row of an extent. One binary search then finds both the place and the time.
    write_file = positions(writes.file, files)
    lengths = np.zeros(len(files), np.int64)
    np.maximum.at(lengths, write_file, (writes.offset + writes.bytes) // unit)
    bases, scale = np.cumsum(lengths) - lengths, len(extents) + 1

    def keys(file: Ints, first: Ints, counts: Ints, extent: Ints) -> Ints:
        """The keys of `counts` blocks of each file, from block `first` on."""
        found = np.repeat((bases[file] + first - (np.cumsum(counts) - counts)) * scale + extent, counts)
        found += np.arange(len(found)) * scale
        return found

    def offered(rows: Ints) -> Ints:
        file, first = extent_file[rows], extents.offset[rows] // unit
        return ascending(
            keys(file, first, np.clip(lengths[file] - first, 0, extents.bytes[rows] // unit), rows)
        )

    units = writes.bytes // unit
    wanted = keys(write_file, writes.offset // unit, units, np.searchsorted(extents.time, writes.time))
    disks = extents.disk[candidates]
    found = [_match(wanted, offered(candidates[disks == disk]), scale) for disk in distinct(disks)]
    del wanted
    none = np.zeros(0, np.int64)
    hit, extent = found[0] if len(found) == 1 else map(np.concatenate, zip((none, none), *found, strict=True))
    counted = np.ones(len(hit), np.bool_)
    if len(found) > 1:
        counted[:] = False
        earliest = np.lexsort((extent, hit))
        counted[earliest[firsts(hit[earliest])]] = True
    write = np.repeat(np.arange(len(writes)), units)[hit]
    offset = (writes.offset - (np.cumsum(units) - units) * unit)[write] + hit * unit
    return WrittenBlocks(
        unit, write, extent, offset, (extents.sector * SECTOR - extents.offset)[extent] + offset, counted
    )


def _match(wanted: Ints, offered: Ints, scale: int) -> tuple[Ints, Ints]:
    """The rows of `wanted` that an extent covered at or after their write, and the row of that extent."""
    at = np.searchsorted(offered, wanted)
    hit = np.flatnonzero((at < len(offered)) & (np.append(offered // scale, 0)[at] == wanted // scale))
    at = at[hit]
    # A page written twice before it was sent went out once.
    first = np.full(len(offered), len(wanted))
    np.minimum.at(first, at, hit)
    once = first[at] == hit
    return hit[once], offered[at[once]] % scale


def unmatched_bytes(extents: Table, blocks: WrittenBlocks, group: Ints) -> Ints:
    """For each extent, the bytes that match none of the writes.

    The extents of a group are of one file, and those of group -1 are left out. A byte counts once in its
    group, because a mirror sends it once for each leg, and two legs can be on one disk.
    """
    rows, held = np.flatnonzero(group >= 0), np.flatnonzero((group >= 0)[blocks.extent])
    # Lay the groups end to end. Then subtract the matched blocks from the union of the extents.
    lengths = np.zeros(int(group.max(initial=0)) + 1, np.int64)
    np.maximum.at(lengths, group[rows], extents.offset[rows] + extents.bytes[rows])
    bases = np.cumsum(lengths) - lengths
    starts = bases[group[rows]] + extents.offset[rows]
    order = np.argsort(starts, kind="stable")
    rows, starts = rows[order], starts[order]
    reach = np.maximum.accumulate(starts + extents.bytes[rows])
    starts[1:] = np.maximum(starts[1:], reach[:-1])
    matched = distinct(bases[group[blocks.extent[held]]] + blocks.offset[held])
    found = np.zeros(len(extents), np.int64)
    found[rows] = (
        reach - starts - (np.searchsorted(matched, reach) - np.searchsorted(matched, starts)) * blocks.unit
    )
    return found
