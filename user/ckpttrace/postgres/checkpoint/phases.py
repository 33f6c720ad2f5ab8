"""Where one checkpoint's time went."""

import numpy as np

from ckpttrace.kernel.arrays import ascending, total
from ckpttrace.postgres.checkpoint.bounds import PHASES, CheckpointBounds
from ckpttrace.postgres.checkpoint.events import CheckpointEvents
from ckpttrace.postgres.checkpoint.types import Phases
from ckpttrace.trace.kinds import Mark
from ckpttrace.trace.reader import Trace
from ckpttrace.units import SECOND

# CheckpointWriteDelay's sleep, in every version.
_NAP = 100_000_000


def seconds_in(bounds: CheckpointBounds, phase: Mark) -> float | None:
    span = bounds.phase(phase)
    return span and (span[1] - span[0]) / SECOND


def measure_phases(trace: Trace, events: CheckpointEvents) -> Phases:
    prepare, write, sync, cleanup = (seconds_in(events.bounds, phase) or 0.0 for phase in PHASES)
    napping, working = _napping(trace, events), _working(trace, events)
    blocked = None
    if napping is not None and working is not None:
        # The kernel brings a running task's CPU time up to date only at each tick.
        working = max(min(working, write - napping), 0.0)
        blocked = max(write - napping - working, 0.0)
    sort = [events.marks.time[events.marks.what == mark] for mark in (Mark.SORT_START, Mark.SORT_DONE)]
    return Phases(
        prepare_s=prepare,
        write_s=write,
        sync_s=sync,
        cleanup_s=cleanup,
        working_s=working,
        blocked_s=blocked,
        napping_s=napping,
        sort_s=int(sort[1][0] - sort[0][0]) / SECOND if all(map(len, sort)) else None,
    )


def _napping(trace: Trace, events: CheckpointEvents) -> float | None:
    """The seconds that the checkpointer slept in CheckpointWriteDelay, or None if that is unknown.

    A stock server shows only where a nap begins. It ends at the next mark or call, or after 100 ms.
    """
    span, marks = events.bounds.phase(Mark.WRITE), events.marks
    if span is None or events.lost or "naps" in trace.snapshot_at(span[1]).missing:
        return None
    starts = marks.time[(marks.what == Mark.NAP) & events.during(Mark.WRITE, marks)]
    # Version 13 sleeps in pg_usleep, which link-time optimisation inlines, so its naps may be invisible.
    if not len(starts) and trace.snapshot_at(span[1]).server.major == 13 and _may_nap(events, span):
        return None
    life = ascending(np.concatenate([marks.time, events.call_times, [span[1]]]))
    ends = life[np.minimum(np.searchsorted(life, starts, side="right"), len(life) - 1)]
    naps = np.minimum(ends - starts, _NAP)
    if Mark.WRITE not in events.bounds.marked and "immediate" not in events.bounds.causes:
        # The recording may have begun during a nap.
        naps = np.append(naps, min(life[0] - span[0], _NAP) if len(starts) else 0)
    return total(naps) / SECOND


def _may_nap(events: CheckpointEvents, span: tuple[int, int]) -> bool:
    return "immediate" not in events.bounds.causes and span[1] - span[0] >= _NAP


def _working(trace: Trace, events: CheckpointEvents) -> float | None:
    """The CPU seconds of the write phase, from the marks at its ends or else from the recording's samples."""
    if Mark.WRITE not in events.bounds.entered:
        return None
    marks = events.marks
    sampled = [sample.checkpointer_cpu for sample in trace.samples[:1] + trace.samples[-1:]] or [None]
    first = next(iter(marks.cpu[marks.what == Mark.WRITE].tolist()), sampled[0])
    last = next(iter(marks.cpu[(marks.what == Mark.SYNC) | (marks.what == Mark.END)].tolist()), sampled[-1])
    return None if first is None or last is None or last < first else (last - first) / SECOND
