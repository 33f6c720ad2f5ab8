"""Which bio first carried each block that the checkpointer wrote.

Blocks are compared in units no larger than a memory page, since a filesystem can send the halves
of a database page apart.
"""

from dataclasses import dataclass

import numpy as np

from ckpttrace.analysis.traced.arrays import SECTOR, positions, spread
from ckpttrace.sources.trace import Table
from ckpttrace.sources.trace.table import Bools, Ints


@dataclass(frozen=True)
class Claims:
    """One row for each unit of a write on each disk that it reached, by row of `writes` and of `pieces`.

    `offset` is in the file and `address` on the disk, both in bytes. `counted` is false for the
    further copies that a mirror makes.
    """

    unit: int
    write: Ints
    piece: Ints
    offset: Ints
    address: Ints
    counted: Bools


def claim(writes: Table, pieces: Table) -> Claims:
    """Both tables are in time order. A unit goes with the first piece that covers it after its write."""
    files = np.unique(writes.file)
    piece_file = positions(pieces.file, files)
    candidates = np.flatnonzero(piece_file >= 0)
    edges = [writes.offset, writes.bytes, pieces.offset[candidates], pieces.bytes[candidates]]
    bits = np.bitwise_or.reduce([np.bitwise_or.reduce(edge) for edge in edges]) | 4096
    unit = max(int(bits & -bits), SECTOR)

    # Lay the written span of each file end to end, so that one number says which unit of which file.
    write_file = positions(writes.file, files)
    lengths = np.zeros(len(files), np.int64)
    np.maximum.at(lengths, write_file, (writes.offset + writes.bytes) // unit)
    bases = np.cumsum(lengths) - lengths
    write, within = spread(writes.bytes // unit)
    offset = writes.offset[write] + within * unit
    place = bases[write_file[write]] + offset // unit
    scale = len(pieces) + 1
    wanted = place * scale + np.searchsorted(pieces.time, writes.time)[write]

    written = np.zeros(0, np.int64)
    found = [(written, written)]
    for disk in np.unique(pieces.disk[candidates]):
        rows = candidates[pieces.disk[candidates] == disk]
        file, first = piece_file[rows], pieces.offset[rows] // unit
        row, step = spread(np.clip(lengths[file] - first, 0, pieces.bytes[rows] // unit))
        offered = np.sort(((bases[file] + first)[row] + step) * scale + rows[row])
        at = np.searchsorted(offered, wanted)
        hit = np.flatnonzero(at < len(offered))
        hit = hit[offered[at[hit]] // scale == place[hit]]
        # A page written twice before it was sent went out once.
        hit = hit[np.sort(np.unique(at[hit], return_index=True)[1])]
        found.append((hit, offered[at[hit]] % scale))
    hit, piece = (np.concatenate(column) for column in zip(*found, strict=True))
    counted = np.ones(len(hit), np.bool_)
    if len(found) > 2:
        counted[:] = False
        counted[np.unique(hit, return_index=True)[1]] = True
    address = pieces.sector[piece] * SECTOR + offset[hit] - pieces.offset[piece]
    return Claims(unit, write[hit], piece, offset[hit], address, counted)
