"""Run the what-if on a traced checkpoint, or say why it cannot be replayed."""

from itertools import pairwise

import numpy as np

from ckpttrace.kernel.whatif import measured
from ckpttrace.postgres.checkpoint.events import CheckpointEvents
from ckpttrace.postgres.whatif.inputs import CheckpointPages, RecordedCheckpoint
from ckpttrace.postgres.whatif.predict import predict, withheld
from ckpttrace.postgres.whatif.types import WhatIf
from ckpttrace.trace.kinds import CallFlag
from ckpttrace.trace.packed import stored
from ckpttrace.trace.reader import Trace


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
    if filesystem := measured.copy_on_write(trace, events, events.bounds.end):
        return f"{filesystem} would put the pages in other places if their order changed"
    return None


def pages_of(events: CheckpointEvents) -> CheckpointPages:
    writes = events.writes
    spaces = sorted({file.tablespace for file in events.files if file.tablespace})
    space = np.array([spaces.index(f.tablespace) if f.tablespace else -1 for f in events.files], np.int64)
    ranks = np.cumsum(
        [a.rank != b.rank for a, b in pairwise(events.files[:1] + events.files)], dtype=np.int64
    )
    file = events.write_file
    return CheckpointPages(
        time=writes.only("time"),
        file=file,
        rank=stored(ranks[file]),
        tablespace=stored(space[file]),
        block=stored(writes.offset // events.page_bytes),
        batched=(space >= 0)[file],
        buffer=writes.only("buffer"),
        folio_bytes=measured.folio_bytes(events),
        page_bytes=events.page_bytes,
    )


def recorded(trace: Trace, events: CheckpointEvents) -> RecordedCheckpoint:
    bounds = events.bounds
    return RecordedCheckpoint(
        pages=pages_of(events),
        extents=measured.extents(events),
        requests=measured.requests(events),
        range_syncs=events.range_syncs.only("time"),
        passes=measured.flusher_runs(trace, bounds.start, bounds.end),
        limits=measured.writeback_limits(trace, events, bounds.start, bounds.end),
        direct=bool(np.any(events.writes.flags & CallFlag.DIRECT)),
    )
