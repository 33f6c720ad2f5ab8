"""Predict the requests that a flush would take in file order. docs/why-sorting-works.md gives the method."""

import numpy as np

from ckpttrace.directory.types import Sorting
from ckpttrace.kernel.arrays import firsts
from ckpttrace.kernel.followed_writes import FollowedWrites
from ckpttrace.kernel.whatif import flusher, measured
from ckpttrace.kernel.whatif.inputs import Extents, Pages, Recorded
from ckpttrace.kernel.whatif.replay import TOLERANCE, Layout, Replay
from ckpttrace.kernel.whatif.windows import Batches
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Ints, Table


def predict_sorted(trace: Trace, followed: FollowedWrites, span: tuple[int, int], direct: bool) -> Sorting:
    """The prediction is withheld unless it comes within TOLERANCE for the order that really happened."""
    if reason := _obstacle(trace, followed, span[1], direct):
        return Sorting(withheld=reason)
    blocks = Table(followed.blocks.rows.columns)
    times = followed.writes.time[blocks.write]
    happened = _recorded(trace, followed, span, blocks, times)
    by = flusher.from_passes(happened)
    replayed, real = _requests(happened, by), len(followed.requests)
    if abs(error := replayed / real - 1) > TOLERANCE:
        reason = (
            f"replaying the order that really happened gives {replayed:,} requests, where {real:,} were "
            "traced"
        )
        return Sorting(error=error, withheld=reason)
    in_order = blocks[ordering(blocks.offset)]
    once = in_order[firsts(in_order.offset)]
    slots = np.linspace(0, len(times) - 1, len(once)).astype(np.int64)
    return Sorting(requests=_requests(_recorded(trace, followed, span, once, times[slots]), by), error=error)


def _obstacle(trace: Trace, followed: FollowedWrites, end: int, direct: bool) -> str | None:
    if followed.lost:
        return "events were lost meanwhile"
    if not (followed.has_disks and len(followed.requests)):
        return "its pages were not seen to reach a disk"
    if direct:
        return "direct writes go to the disk one by one, so sorting changes their order and not their number"
    if not followed.blocks.counted.all():
        return "its pages went to several disks of a mirror"
    if filesystem := measured.copy_on_write(trace, followed, end):
        return f"{filesystem} would put the pages in other places if their order changed"
    return None


def _recorded(
    trace: Trace, followed: FollowedWrites, span: tuple[int, int], blocks: Table, times: Ints
) -> Recorded:
    """The replay's input if these `blocks` were written in turn at these `times`. A block is its page."""
    unit, count, extents = followed.blocks.unit, len(blocks), followed.extents
    return Recorded(
        pages=Pages(
            time=times,
            file=np.zeros(count, np.int64),
            block=blocks.offset // unit,
            batched=np.ones(count, np.bool_),
            folio_bytes=measured.folio_bytes(followed)[blocks.write],
            page_bytes=unit,
        ),
        extents=Extents(
            page=np.arange(count),
            time=extents.time[blocks.extent],
            disk=extents.disk[blocks.extent].astype(np.int64),
            address=blocks.address,
            bytes=np.full(count, unit),
        ),
        requests=measured.requests(followed),
        range_syncs=followed.range_syncs.time,
        passes=measured.flusher_runs(trace, *span),
        limits=measured.writeback_limits(trace, followed, *span),
    )


def _requests(recorded: Recorded, by: flusher.Flusher) -> int:
    order, pages = np.arange(recorded.pages.count), recorded.pages
    if len(recorded.range_syncs):
        batches = Batches(recorded)
        windows = batches.windows(batches.recorded_sizes, order)
    else:
        windows = flusher.sweep_windows(pages, order, by, ascending=bool((np.diff(pages.block) > 0).all()))
    return Replay(Layout(recorded), order).requests(windows)
