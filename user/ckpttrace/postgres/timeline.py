"""The recording in equal steps of time, for drawing. Memory does not grow with the trace."""

import math
from collections import Counter

import numpy as np

from ckpttrace.kernel.arrays import total
from ckpttrace.kernel.calls import is_sync
from ckpttrace.kernel.requests import is_issued, is_timed
from ckpttrace.kernel.time_steps import Steps, doubling_buckets
from ckpttrace.kernel.types import Bucket, DeviceSteps, Distribution
from ckpttrace.postgres.checkpoint.events import CheckpointEvents
from ckpttrace.postgres.timeline_types import Timeline
from ckpttrace.postgres.wal import WalCalls, WalFlushes
from ckpttrace.trace.kinds import Kind, Op, Owner
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Floats, Ints, Table
from ckpttrace.units import SECOND

_REQUESTS = {Op.WRITE: "device write", Op.READ: "device read", Op.FLUSH: "device cache flush"}
_DISTRIBUTIONS = [
    *(f"checkpointer {call}" for call in ("write", "sync_file_range", "fsync")),
    "WAL flush",
    *_REQUESTS.values(),
]


class TimelineSums:
    """Takes WAL calls, requests and checkpoints as they are measured, so that nothing is read twice."""

    def __init__(self, trace: Trace, start: int, end: int) -> None:
        self._trace, self._start, self._end = trace, start, end
        self._steps = Steps.covering(start, end)
        self._checkpoints, self._backlog, self._wal = np.zeros((3, self._steps.count))
        self._followed = True
        self._disks = trace.snapshot_at(end).disks
        self._written, self._read, self._depth = np.zeros((3, len(self._disks), self._steps.count))
        self._longest = np.full((len(self._disks), self._steps.count), np.nan)
        self._durations: dict[str, Counter[float]] = {name: Counter() for name in _DISTRIBUTIONS}

    def add_checkpoint(self, events: CheckpointEvents) -> None:
        writes, blocks = events.writes, events.blocks
        self._checkpoints += self._steps.total(writes.time, writes.bytes)
        sent = np.bincount(blocks.extent[blocks.counted], minlength=len(events.extents)) * blocks.unit
        times, changes = [writes.time, events.extents.time], [writes.bytes, -sent]
        # Its pages are followed only until it finishes or is abandoned.
        if events.bounds.end < self._trace.end:
            times.append(np.array([events.bounds.end]))
            changes.append(np.array([total(sent) - total(writes.bytes)]))
        level = self._steps.peak_level(np.concatenate(times), np.concatenate(changes))
        self._backlog = np.maximum(self._backlog, level)
        self._followed &= events.has_disks
        for name, calls in (
            ("write", writes),
            ("sync_file_range", events.range_syncs),
            ("fsync", events.syncs),
        ):
            self._count(f"checkpointer {name}", calls.duration[overlaps(calls, self._start, self._end)])

    def add_wal(self, wal: WalCalls) -> None:
        self._wal += self._steps.total(wal.writes.time, wal.writes.advance)

    def add_requests(self, requests: Table) -> None:
        steps, part = self._steps, requests.only("time", "duration", "disk", "op", "flags", "bytes")
        # An empty flush only waits for the device's flush, which is counted itself.
        real = is_issued(part) & (part.op != Op.EMPTY_FLUSH)
        part = part.where(real & overlaps(part, self._start, self._end))
        timed = is_timed(part)
        for op, name in _REQUESTS.items():
            self._count(name, part.duration[timed & (part.op == op)])
        for index in range(len(self._disks)):
            own = part.where(part.disk == index)
            for op, moved in ((Op.WRITE, self._written), (Op.READ, self._read)):
                rows = np.flatnonzero(own.op == op)
                moved[index] += steps.total(own.time[rows], own.bytes[rows])
            own = own.where(is_timed(own))
            self._depth[index] += steps.concurrency(own.time, own.duration)
            self._longest[index] = np.fmax(self._longest[index], steps.longest(own.time, own.duration))

    def measured(self, flushes: WalFlushes, unreturned: Table) -> Timeline:
        """A WAL flush that had not returned counts for as long as it had lasted."""
        trace, steps = self._trace, self._steps
        hanging = unreturned[is_sync(unreturned) & (unreturned.owner == Owner.WAL)]
        longest, (began, lasted) = steps.longest(hanging.time, hanging.duration), np.zeros((2, steps.count))
        for part in flushes:
            longest = np.fmax(longest, steps.longest(part.time, part.duration))
            began += steps.total(part.time)
            lasted += steps.total(part.time, part.duration)
            self._count("WAL flush", part.duration)
        devices = self._devices()
        losses = trace.table(Kind.LOSS, start=self._start, end=self._end)
        lost = steps.total(np.maximum(losses.time, self._start), losses.count)
        return Timeline(
            start_s=trace.epoch(steps.start),
            step_s=steps.length / SECOND,
            checkpoint_bytes=_whole(self._checkpoints),
            backlog_bytes=_whole(self._backlog) if devices and self._followed and not len(losses) else None,
            wal_bytes=_whole(self._wal),
            wal_flush_mean_s=_seconds(lasted / np.where(began > 0, began, np.nan)),
            wal_flush_max_s=_seconds(longest),
            lost_events=_whole(lost),
            devices=devices,
            distributions=[_distribution(name, counts) for name, counts in self._durations.items() if counts],
        )

    def _devices(self) -> list[DeviceSteps]:
        return [
            DeviceSteps(
                name=disk.name,
                write_bytes=_whole(self._written[index]),
                read_bytes=_whole(self._read[index]),
                queue_depth=self._depth[index].round(3).tolist(),
                longest_request_s=_seconds(self._longest[index]),
            )
            for index, disk in enumerate(self._disks)
        ]

    def _count(self, name: str, durations: Ints) -> None:
        self._durations[name].update({bucket.up_to: bucket.count for bucket in doubling_buckets(durations)})


def _distribution(name: str, counts: Counter[float]) -> Distribution:
    least = min(counts)
    bounds = [least * 2**power for power in range(round(math.log2(max(counts) / least)) + 1)]
    return Distribution(name=name, buckets=[Bucket(up_to=bound, count=counts[bound]) for bound in bounds])


def _whole(values: Floats) -> list[int]:
    return [round(value) for value in values.tolist()]


def _seconds(nanoseconds: Floats) -> list[float | None]:
    return [None if math.isnan(value) else round(value / SECOND, 6) for value in nanoseconds.tolist()]
