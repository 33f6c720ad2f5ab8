"""The plan for replaying one flush."""

import numpy as np

from ckpttrace.directory.flush_detail import gather
from ckpttrace.directory.measure import Measured
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.kernel.arrays import firsts, total
from ckpttrace.kernel.replay.plan import ALIGNMENT, NAP, Plan
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND, plural


def flush_plan(measured: Measured, number: int | None = None) -> Plan:
    """The plan for a large flush, by default the largest. It ends with an fsync, whatever ended the flush."""
    large, trace = measured.large, measured.calls.trace
    if not len(large):
        raise Problem(
            f"{trace.name} has no flush of 1 MB or more", "record while more is written between syncs"
        )
    if number is not None and not 1 <= number <= len(large):
        raise UsageProblem(f"{trace.name} has no flush {number}", f"it has {plural(len(large), 'large one')}")
    row = int(large.size.argmax()) if number is None else number - 1
    events = gather(measured.calls, large[row : row + 1])
    if events.followed.lost:
        raise Problem(f"events were lost during flush {row + 1}", "record again with a larger --ring-size")
    made, page = events.writes, events.followed.page_bytes
    offset, since = made.offset - made.offset.min() // ALIGNMENT * ALIGNMENT, made.time - events.start
    seconds = (
        (events.end - events.start) / SECOND
        if events.synced_at
        else int(made.end.max() - events.start) / SECOND
    )
    # A program that spent most of its time outside these calls set its own pace.
    idle_s = int(since[-1] - total(made.duration)) / SECOND
    paced = since[-1] > 2 * max(NAP, total(made.duration))
    batches = len(np.unique(np.searchsorted(made.time, events.followed.range_syncs.time)))
    count, recording = len(made), measured.recording
    return Plan(
        unit="flush",
        number=row + 1,
        paths=["data"],
        log="small/log",
        writes=Table(
            {
                "file": 0 * offset,
                "offset": offset,
                "bytes": made.size,
                "due": since * firsts(since // NAP) * paced,
            }
        ),
        orders={
            "recorded": np.arange(count),
            "sorted": np.argsort(ordering(offset)),
            "unsorted": np.random.default_rng(0).permutation(count),
        },
        order="sorted" if (np.diff(offset) >= 0).all() else "recorded",
        inherited=Table.empty(["file", "offset", "bytes"]),
        syncs=np.zeros(1, np.int64),
        sizes=np.array([-(-(offset + made.size).max() // page) * page]),
        batched=np.ones(1, np.bool_),
        page_bytes=page,
        flush_after=max(total(made.size) // batches // page, 1) if batches else 0,
        seconds=seconds,
        unpaced_share=1 - idle_s / seconds if paced else 1,
        commits_per_s=recording.sync.count / recording.seconds,
        direct=events.direct,
    )
