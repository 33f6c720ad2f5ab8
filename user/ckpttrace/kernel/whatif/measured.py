"""Take the replay's inputs from a trace."""

import numpy as np

from ckpttrace.kernel.arrays import distinct, firsts
from ckpttrace.kernel.followed_writes import FollowedWrites
from ckpttrace.kernel.whatif.inputs import Extents, FlusherRuns, Requests, WritebackLimits
from ckpttrace.kernel.writeback import limits_at
from ckpttrace.trace.kinds import Kind, Reason, Span
from ckpttrace.trace.packed import packed, parts, stored, with_columns
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Ints, Table

_COPY_ON_WRITE = {"btrfs", "zfs", "bcachefs", "f2fs", "nilfs2"}
_FOLIO_SHIFTS = (12, 30)
_CENTISECOND = 10_000_000


def copy_on_write(trace: Trace, followed: FollowedWrites, time: int) -> str | None:
    """The type of a written file's filesystem, if it picks a new place on the disk for every write."""
    roots = trace.snapshot_at(time).roots
    for file in distinct(followed.writes.file).tolist():
        root = trace.files[file].root if file in trace.files else 0
        if root < len(roots) and roots[root].filesystem in _COPY_ON_WRITE:
            return roots[root].filesystem
    return None


def requests(followed: FollowedWrites) -> Requests:
    rows = followed.requests
    return Requests(
        queued=stored(rows.time - rows.queued),
        issued=rows.only("time"),
        done=rows.end,
        bytes=rows.only("bytes"),
    )


def flusher_runs(trace: Trace, start: int, end: int) -> FlusherRuns:
    """The passes that the flusher made because too much was dirty or memory was short."""
    spans = trace.table(Kind.SPAN, start=start, end=end)
    over_limit = (spans.reason == Reason.BACKGROUND) | (spans.reason == Reason.RECLAIM)
    passes = spans[(spans.what == Span.FLUSHER) & over_limit]
    return FlusherRuns(start=passes.time, end=passes.end)


def folio_bytes(followed: FollowedWrites) -> Ints:
    """The size of each write's folio, and at least a page. A bio's first folio stands for the rest."""
    shift, of_extent = np.zeros(len(followed.writes), np.int64), followed.extents.folio_shift
    for _, blocks in parts(followed.blocks.rows.only("write", "extent")):
        shift[blocks.write] = of_extent[blocks.extent]
    size: Ints = np.maximum(1 << np.clip(shift, *_FOLIO_SHIFTS), followed.page_bytes)
    return size


def extents(followed: FollowedWrites) -> Extents:
    """Where each page lies on the disks. Its blocks are joined where they are contiguous."""
    disks, times, unit = followed.extents.disk, followed.extents.time, followed.blocks.unit

    def joined(blocks: Table) -> Table:
        disk = disks[blocks.extent].astype(np.int64)
        first = np.flatnonzero(firsts(blocks.write, disk, blocks.address - blocks.offset))
        return with_columns(
            blocks.only("write", "address")[first],
            time=times[blocks.extent[first]],
            disk=disk[first],
            bytes=np.diff(first, append=len(disk)) * unit,
        )

    rows = packed(joined(blocks) for _, blocks in parts(followed.blocks.rows))
    return Extents(
        page=rows.only("write"), **{name: rows.only(name) for name in ("time", "disk", "address", "bytes")}
    )


def writeback_limits(trace: Trace, followed: FollowedWrites, start: int, end: int) -> WritebackLimits:
    """The largest request, the dirty threshold and the expiry time that applied to the writes."""
    limits = limits_at(trace, start)
    disks = trace.snapshot_at(end).disks
    used = [disks[index] for index in distinct(followed.requests.disk).tolist() if index < len(disks)]
    sizes = [disk.max_sectors_kb << 10 for disk in used if disk.max_sectors_kb]
    # A segment is contiguous memory, so it holds at least one folio.
    shifts = np.clip(followed.extents.folio_shift[followed.blocks.extent], *_FOLIO_SHIFTS)
    segment = 1 << int(np.median(shifts) if len(shifts) else _FOLIO_SHIFTS[0])
    sizes += [disk.max_segments * segment for disk in used if disk.max_segments]
    dirty, background = limits.get("dirty_threshold_bytes"), limits.get("background_threshold_bytes")
    own = limits.get("device_dirty_threshold_bytes")
    if dirty and background and own and limits.get("device_strict_limit"):
        background = background * own // dirty
    if background and (in_group := limits.get("cgroup_background_threshold_bytes")):
        background = min(background, in_group)
    expire, wake = limits.get("dirty_expire_centisecs"), limits.get("dirty_writeback_centisecs")
    return WritebackLimits(
        request_bytes=min(sizes, default=int(followed.requests.bytes.max(initial=followed.page_bytes))),
        background_bytes=background,
        # An old file waits for the flusher's next round, which is half an interval away on average.
        expiry_ns=(expire + wake // 2) * _CENTISECOND if expire is not None and wake else None,
    )
