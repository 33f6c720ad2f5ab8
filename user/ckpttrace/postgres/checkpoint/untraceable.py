"""Pages that went to storage by a way on which they cannot be followed."""

import numpy as np

from ckpttrace.kernel.arrays import positions, total
from ckpttrace.kernel.written_blocks import WrittenBlocks
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.trace.kinds import Kind, Op, Owner
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Table

# Below this share of a checkpoint's bytes, the figures for the rest still describe it.
_TOLERATED = 0.1
# btrfs puts at most 128 kB into one block of 4 kB.
_BEST_COMPRESSION = 32


def hidden_bytes(
    trace: Trace, bounds: CheckpointBounds, writes: Table, syncs: Table, blocks: WrittenBlocks
) -> int:
    """0 unless so many are hidden that the checkpoint's device figures would mislead."""
    tolerated = _TOLERATED * total(writes.bytes)
    missing = writes.bytes - np.bincount(blocks.write[blocks.counted], minlength=len(writes)) * blocks.unit
    if total(missing) <= tolerated:
        return 0
    roots = trace.snapshot_at(bounds.end).roots
    bare = {index for index, root in enumerate(roots) if not root.disks}
    files = [f for f in np.unique(writes.file).tolist() if f in trace.files and trace.files[f].root in bare]
    diskless = np.isin(writes.file, files)
    # A dropped table's pages are synced and in no bio too, but nothing is written in their place.
    synced = np.unique(syncs.file[(syncs.returned == 1) & (syncs.result == 0)])
    copied = total(missing[~diskless & (positions(writes.file, synced) >= 0)])
    if copied and _unowned_bytes(trace, bounds) * _BEST_COMPRESSION < copied:
        copied = 0
    hidden = total(missing[diskless]) + copied
    return hidden if hidden > tolerated else 0


def is_padded(
    trace: Trace, bounds: CheckpointBounds, extents: Table, blocks: WrittenBlocks, page_bytes: int
) -> bool:
    """Whether clean pages may have gone out with the dirty ones, and would pass for other processes'."""
    roots = trace.snapshot_at(bounds.end).roots
    whole = {index for index, root in enumerate(roots) if root.whole_folios}
    if not whole:
        return False
    beyond = extents.bytes > np.bincount(blocks.extent, minlength=len(extents)) * blocks.unit
    large = extents.folio_shift >= page_bytes.bit_length()
    files = np.intersect1d(extents.file[beyond], extents.file[large]).tolist()
    return any(file in trace.files and trace.files[file].root in whole for file in files)


def _unowned_bytes(trace: Trace, bounds: CheckpointBounds) -> int:
    parts = trace.chunks(Kind.REQUEST, ["time", "op", "owner", "bytes"], bounds.start, bounds.end)
    return sum(
        total(
            part.bytes[
                (part.op == Op.WRITE)
                & ((part.owner == Owner.UNKNOWN) | (part.owner == Owner.COPY))
                & (part.time >= bounds.start)
                & (part.time <= bounds.end)
            ]
        )
        for part in parts
    )
