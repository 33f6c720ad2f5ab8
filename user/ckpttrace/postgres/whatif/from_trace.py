"""Hand one checkpoint's events to the what-if, unless they cannot be replayed."""

from itertools import pairwise

import numpy as np

from ckpttrace.kernel.arrays import distinct, firsts
from ckpttrace.kernel.whatif.inputs import Extents, FlusherRuns, Requests, WritebackLimits
from ckpttrace.postgres.checkpoint.events import CheckpointEvents
from ckpttrace.postgres.settings import limits_at
from ckpttrace.postgres.whatif.inputs import CheckpointPages, RecordedCheckpoint
from ckpttrace.postgres.whatif.predict import predict, withheld
from ckpttrace.postgres.whatif.types import WhatIf
from ckpttrace.trace.kinds import CallFlag, Kind, Reason, Span
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Ints

_COPY_ON_WRITE = {"btrfs", "zfs", "bcachefs", "f2fs", "nilfs2"}
_FOLIO_SHIFTS = (12, 30)
_CENTISECOND = 10_000_000


def what_if(trace: Trace, events: CheckpointEvents) -> WhatIf:
    if reason := _obstacle(trace, events):
        return withheld(reason)
    return predict(recorded(trace, events))


def _obstacle(trace: Trace, events: CheckpointEvents) -> str | None:
    if events.lost:
        return "events were lost during this checkpoint"
    if not events.bounds.complete:
        return "the checkpoint was not seen from start to end"
    if events.hidden:
        return "its pages could not be followed to a disk"
    if not events.has_disks:
        return "the data is not on a block device"
    roots = trace.snapshot_at(events.bounds.end).roots
    for file in distinct(events.writes.file).tolist():
        root = trace.files[file].root if file in trace.files else 0
        if root < len(roots) and roots[root].filesystem in _COPY_ON_WRITE:
            return f"{roots[root].filesystem} would put the pages in other places if their order changed"
    return None


def recorded(trace: Trace, events: CheckpointEvents) -> RecordedCheckpoint:
    writes, requests, bounds = events.writes, events.requests, events.bounds
    spaces = sorted({file.tablespace for file in events.files if file.tablespace})
    space = np.array([spaces.index(f.tablespace) if f.tablespace else -1 for f in events.files], np.int64)
    spans = trace.table(Kind.SPAN, start=bounds.start, end=bounds.end)
    pressed = (spans.reason == Reason.BACKGROUND) | (spans.reason == Reason.RECLAIM)
    passes = spans[(spans.what == Span.FLUSHER) & pressed]
    ranks = np.cumsum(
        [a.rank != b.rank for a, b in pairwise(events.files[:1] + events.files)], dtype=np.int64
    )
    return RecordedCheckpoint(
        pages=CheckpointPages(
            time=writes.time,
            file=events.write_file,
            rank=ranks[events.write_file],
            tablespace=space[events.write_file],
            block=writes.offset // events.page_bytes,
            batched=space[events.write_file] >= 0,
            buffer=writes.buffer,
            folio_bytes=_folio_bytes(events),
            page_bytes=events.page_bytes,
        ),
        extents=_extents(events),
        requests=Requests(
            queued=requests.time - requests.queued,
            issued=requests.time,
            done=requests.end,
            bytes=requests.bytes,
        ),
        range_syncs=events.range_syncs.time,
        passes=FlusherRuns(start=passes.time, end=passes.end),
        limits=_limits(trace, events),
        direct=bool(np.any(writes.flags & CallFlag.DIRECT)),
    )


def _folio_bytes(events: CheckpointEvents) -> Ints:
    """A bio reports its first folio, which stands for the rest. A page is the least that is dirtied."""
    shift = np.zeros(len(events.writes), np.int64)
    shift[events.blocks.write] = events.extents.folio_shift[events.blocks.extent]
    size: Ints = np.maximum(1 << np.clip(shift, *_FOLIO_SHIFTS), events.page_bytes)
    return size


def _extents(events: CheckpointEvents) -> Extents:
    """Claims are for parts of a page. Join those that lie together."""
    blocks, extents = events.blocks, events.extents
    disk = extents.disk[blocks.extent].astype(np.int64)
    first = np.flatnonzero(firsts(blocks.write, disk, blocks.address - blocks.offset))
    return Extents(
        page=blocks.write[first],
        time=extents.time[blocks.extent[first]],
        disk=disk[first],
        address=blocks.address[first],
        bytes=np.diff(first, append=len(disk)) * blocks.unit,
    )


def _limits(trace: Trace, events: CheckpointEvents) -> WritebackLimits:
    limits = limits_at(trace, events.bounds.start)
    disks = trace.snapshot_at(events.bounds.end).disks
    used = [disks[index] for index in distinct(events.requests.disk).tolist() if index < len(disks)]
    sizes = [disk.max_sectors_kb << 10 for disk in used if disk.max_sectors_kb]
    # A segment is contiguous memory, so it holds at least one folio.
    shifts = np.clip(events.extents.folio_shift[events.blocks.extent], *_FOLIO_SHIFTS)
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
        request_bytes=min(sizes, default=int(events.requests.bytes.max(initial=events.page_bytes))),
        background_bytes=background,
        # An old file waits for the flusher's next round, which is half an interval away on average.
        expiry_ns=(expire + wake // 2) * _CENTISECOND if expire is not None and wake else None,
    )
