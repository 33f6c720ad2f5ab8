"""Detect writes that cannot be followed to a disk, so that their figures are unknown rather than wrong."""

import numpy as np

from ckpttrace.kernel.arrays import among, positions, total
from ckpttrace.kernel.written_blocks import WrittenBlocks
from ckpttrace.trace.kinds import Kind, Op, Owner
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Table

# If at most this share of the bytes is hidden, the figures for the rest still describe the whole.
_TOLERATED = 0.1
# btrfs puts at most 128 kB into one block of 4 kB.
_BEST_COMPRESSION = 32


def hidden_bytes(
    trace: Trace, start: int, end: int, writes: Table, syncs: Table, blocks: WrittenBlocks
) -> int:
    """The written bytes that reached storage unseen, or 0 if they are too few to matter.

    That happens on a filesystem with no block device, and on one that sends a compressed or encrypted copy.
    """
    tolerated = _TOLERATED * total(writes.bytes)
    missing = writes.bytes - blocks.bytes_by("write", len(writes))
    if total(missing) <= tolerated:
        return 0
    roots = trace.snapshot_at(end).roots
    bare = {index for index, root in enumerate(roots) if not root.disks}
    files = [f for f in np.unique(writes.file).tolist() if f in trace.files and trace.files[f].root in bare]
    diskless = np.isin(writes.file, files)
    # The pages of a deleted file are in no bio either. Copied pages differ in that writes with no known owner
    # go out in their place.
    synced = np.unique(syncs.file[(syncs.returned == 1) & (syncs.result == 0)])
    copied = total(missing[~diskless & (positions(writes.file, synced) >= 0)])
    if copied and _unowned_bytes(trace, start, end) * _BEST_COMPRESSION < copied:
        copied = 0
    hidden = total(missing[diskless]) + copied
    return hidden if hidden > tolerated else 0


def is_padded(trace: Trace, end: int, extents: Table, blocks: WrittenBlocks, page_bytes: int) -> bool:
    """Whether the filesystem wrote whole large folios, whose clean pages would look like others' writes."""
    roots = trace.snapshot_at(end).roots
    whole = {index for index, root in enumerate(roots) if root.whole_folios}
    if not whole:
        return False
    beyond = extents.bytes > blocks.bytes_by("extent", len(extents), copies=True)
    large = extents.folio_shift >= page_bytes.bit_length()
    files = np.intersect1d(extents.file[beyond], extents.file[large]).tolist()
    return any(file in trace.files and trace.files[file].root in whole for file in files)


def _unowned_bytes(trace: Trace, start: int, end: int) -> int:
    parts = trace.chunks(Kind.REQUEST, ["time", "op", "owner", "bytes"], start, end)
    found = 0
    for part in parts:
        unowned = (part.op == Op.WRITE) & among(part.owner, (Owner.UNKNOWN, Owner.COPY))
        found += total(part.bytes[unowned & (part.time >= start) & (part.time <= end)])
    return found
