"""Pages that went to storage by a way on which they cannot be followed."""

import numpy as np

from ckpttrace.kernel.arrays import positions, total
from ckpttrace.kernel.written_blocks import WrittenBlocks
from ckpttrace.postgres.checkpoint.outline import Outline
from ckpttrace.trace.kinds import Kind, Op, Owner
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Table

# Below this share of a checkpoint's bytes, the figures for the rest still describe it.
_TOLERATED = 0.1
# btrfs puts at most 128 kB into one block of 4 kB.
_BEST_COMPRESSION = 32


def hidden_bytes(trace: Trace, outline: Outline, writes: Table, syncs: Table, claims: WrittenBlocks) -> int:
    """0 unless so many are hidden that the checkpoint's device figures would mislead."""
    tolerated = _TOLERATED * total(writes.bytes)
    missing = writes.bytes - np.bincount(claims.write[claims.counted], minlength=len(writes)) * claims.unit
    if total(missing) <= tolerated:
        return 0
    roots = trace.snapshot_at(outline.end).roots
    bare = {index for index, root in enumerate(roots) if not root.disks}
    files = [f for f in np.unique(writes.file).tolist() if f in trace.files and trace.files[f].root in bare]
    diskless = np.isin(writes.file, files)
    # A dropped table's pages are synced and in no bio too, but nothing is written in their place.
    synced = np.unique(syncs.file[(syncs.returned == 1) & (syncs.result == 0)])
    copied = total(missing[~diskless & (positions(writes.file, synced) >= 0)])
    if copied and _unowned_bytes(trace, outline) * _BEST_COMPRESSION < copied:
        copied = 0
    hidden = total(missing[diskless]) + copied
    return hidden if hidden > tolerated else 0


def is_padded(trace: Trace, outline: Outline, pieces: Table, claims: WrittenBlocks, page_bytes: int) -> bool:
    """Whether clean pages may have gone out with the dirty ones, and would pass for other processes'."""
    roots = trace.snapshot_at(outline.end).roots
    whole = {index for index, root in enumerate(roots) if root.whole_folios}
    if not whole:
        return False
    beyond = pieces.bytes > np.bincount(claims.piece, minlength=len(pieces)) * claims.unit
    large = pieces.folio_shift >= page_bytes.bit_length()
    files = np.intersect1d(pieces.file[beyond], pieces.file[large]).tolist()
    return any(file in trace.files and trace.files[file].root in whole for file in files)


def _unowned_bytes(trace: Trace, outline: Outline) -> int:
    parts = trace.chunks(Kind.REQUEST, ["time", "op", "owner", "bytes"], outline.start, outline.end)
    return sum(
        total(
            part.bytes[
                (part.op == Op.WRITE)
                & ((part.owner == Owner.UNKNOWN) | (part.owner == Owner.COPY))
                & (part.time >= outline.start)
                & (part.time <= outline.end)
            ]
        )
        for part in parts
    )
