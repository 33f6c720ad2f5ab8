"""Decide, step by step, when a trace is worth saving."""

import os
from collections.abc import Iterator

import numpy as np

from ckpttrace.kernel.calls import call_name, is_sync, is_sync_of_all
from ckpttrace.record.live.step import Step
from ckpttrace.record.live.types import Thresholds, Trigger
from ckpttrace.report.prose.findings import held_by
from ckpttrace.trace.kinds import Call, CallFlag, Owner
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND, process

# How long a slow call is remembered. The recorder reports a call that still hangs far more often.
_REMEMBERED = 60 * SECOND


class Triggers:
    """Fires each kind of trigger at most once a step. A slow call is `new` only the first time it is seen."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        # For each process, the last moment that it is known to have spent in a slow call.
        self._slow_until: dict[int, int] = {}
        self._stalling = False
        self._failing_until = 0

    def check(self, step: Step) -> list[Trigger]:
        limits, hanging = self._thresholds, step.unreturned
        if step.of_directories:
            synchronous = hanging.flags & CallFlag.DSYNC != 0
            fsyncs, flushes = hanging[is_sync(hanging) | is_sync_of_all(hanging) | synchronous], hanging[:0]
        else:
            fsyncs = hanging[(hanging.owner == Owner.DATA) & is_sync(hanging)]
            flushes = hanging[
                (hanging.owner == Owner.WAL) & (is_sync(hanging) | (hanging.call == Call.PWRITE))
            ]
        self._slow_until = {tid: t for tid, t in self._slow_until.items() if t > step.trace.end - _REMEMBERED}
        return [
            *self._failure(step),
            *self._slow("slow-fsync", step, step.operations["fsync"], fsyncs, limits.fsync_s),
            *self._slow(
                "slow-wal-flush", step, step.operations.get("wal_flush", flushes), flushes, limits.wal_flush_s
            ),
            *self._stall(step),
        ]

    def _failure(self, step: Step) -> Iterator[Trigger]:
        """A failed write or sync. The server retries every second, and the retries are not `new`."""
        if len(call := step.failed[:1]):
            end, name = int(call.end[0]), step.name_of(int(call.file[0]))
            new, self._failing_until = end > self._failing_until, end + _REMEMBERED
            who, error = _who(step, call), os.strerror(-int(call.result[0]))
            text = f"{who}'s {call_name(int(call.call[0]))} of {name} failed: {error}"
            yield Trigger(name="storage-error", text=text, time_s=step.trace.epoch(end), new=new)

    def _slow(
        self, name: str, step: Step, done: Table, hanging: Table, limit_s: float | None
    ) -> Iterator[Trigger]:
        if limit_s is None:
            return
        found = []
        for calls, returned in ((done, True), (hanging, False)):
            for row in np.flatnonzero(calls.duration >= limit_s * SECOND):
                tid, time, duration = int(calls.tid[row]), int(calls.time[row]), int(calls.duration[row])
                found.append((time >= self._slow_until.get(tid, 0), duration, returned, calls[row : row + 1]))
                self._slow_until[tid] = max(time + duration, self._slow_until.get(tid, 0))
        if found:
            new, duration, returned, call = max(found, key=lambda entry: entry[:2])
            what = f"fsync of {step.name_of(int(call.file[0]))}" if name == "slow-fsync" else "WAL flush"
            how = "took" if returned else "had not returned after"
            text = f"{_who(step, call)}'s {what} {how} {duration / SECOND:.3f} s"
            yield Trigger(name=name, text=text, time_s=step.trace.epoch(int(call.end[0])), new=new)

    def _stall(self, step: Step) -> Iterator[Trigger]:
        limit_s, before = self._thresholds.stall_s, self._stalling
        self._stalling = limit_s is not None and step.stalled_s >= limit_s
        if self._stalling:
            text = (
                f"{'writers' if step.of_directories else 'clients'} had been stalled for "
                f"{step.stalled_s:.1f} s{held_by(step.holder)}"
            )
            yield Trigger(name="stall", text=text, time_s=step.trace.epoch(step.trace.end), new=not before)


def _who(step: Step, call: Table) -> str:
    return step.caller(call) if step.of_directories else process(step.caller(call))
