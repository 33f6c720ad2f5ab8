"""The recording in equal steps of time, for drawing. Memory does not grow with the trace."""

import numpy as np

from ckpttrace.kernel.arrays import total
from ckpttrace.kernel.calls import is_sync
from ckpttrace.kernel.time_steps import Steps
from ckpttrace.kernel.timeline import DeviceTimeline, Distributions, in_seconds, rounded
from ckpttrace.postgres.checkpoint.events import CheckpointEvents
from ckpttrace.postgres.timeline_types import Timeline
from ckpttrace.postgres.wal import WalCalls, WalFlushes
from ckpttrace.trace.kinds import Kind, Owner
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND

_CALLS = [f"checkpointer {call}" for call in ("write", "sync_file_range", "fsync")]


class TimelineSums:
    """Builds the timeline from WAL calls, requests and checkpoints while they are being measured."""

    def __init__(self, trace: Trace, start: int, end: int) -> None:
        self._trace, self._start, self._end = trace, start, end
        self._steps = Steps.covering(start, end)
        self._checkpoints, self._backlog, self._wal = np.zeros((3, self._steps.count))
        self._followed = True
        self._durations = Distributions([*_CALLS, "WAL flush"])
        self._devices = DeviceTimeline(trace, self._steps, end)

    def add_checkpoint(self, events: CheckpointEvents) -> None:
        writes, sent = events.writes, events.sent_bytes()
        self._checkpoints += self._steps.total(writes.time, writes.bytes)
        # A checkpoint's pages are followed only until it ends, so its backlog drops to 0 there.
        left = (total(writes.bytes) - total(sent)) * (events.bounds.end < self._trace.end)
        changes = np.concatenate([writes.bytes, -sent, [-left]])
        times = np.concatenate([writes.time, events.extents.time, [events.bounds.end]])
        self._backlog = np.maximum(self._backlog, self._steps.peak_level(times, changes))
        del sent, changes, times
        self._followed &= events.has_disks
        for name, calls in zip(_CALLS, (writes, events.range_syncs, events.syncs), strict=True):
            self._durations.add(name, calls.duration[overlaps(calls, self._start, self._end)])

    def add_wal(self, wal: WalCalls) -> None:
        self._wal += self._steps.total(wal.writes.time, wal.writes.advance)

    def add_requests(self, requests: Table) -> None:
        self._devices.add(requests)

    def measured(self, flushes: WalFlushes, unreturned: Table) -> Timeline:
        """The timeline. A WAL flush that had not returned counts for as long as it had lasted."""
        trace, steps = self._trace, self._steps
        hanging = unreturned[is_sync(unreturned) & (unreturned.owner == Owner.WAL)]
        longest, (began, lasted) = steps.longest(hanging.time, hanging.duration), np.zeros((2, steps.count))
        for part in flushes:
            longest = np.fmax(longest, steps.longest(part.time, part.duration))
            began += steps.total(part.time)
            lasted += steps.total(part.time, part.duration)
            self._durations.add("WAL flush", part.duration)
        devices = self._devices.measured()
        losses = trace.table(Kind.LOSS, start=self._start, end=self._end)
        lost = steps.total(np.maximum(losses.time, self._start), losses.count)
        return Timeline(
            start_s=trace.epoch(steps.start),
            step_s=steps.length / SECOND,
            checkpoint_bytes=rounded(self._checkpoints),
            backlog_bytes=rounded(self._backlog) if devices and self._followed and not len(losses) else None,
            wal_bytes=rounded(self._wal),
            wal_flush_mean_s=in_seconds(lasted / np.where(began > 0, began, np.nan)),
            wal_flush_max_s=in_seconds(longest),
            lost_events=rounded(lost),
            devices=devices,
            distributions=self._durations.measured() + self._devices.durations.measured(),
        )
