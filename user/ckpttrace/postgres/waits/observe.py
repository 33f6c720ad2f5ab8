"""Measure the clients' stalls in a trace, and what blocked them. Naming causes is left to diagnosis/."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ckpttrace.kernel import cgroup_limits
from ckpttrace.kernel.intervals import Intervals
from ckpttrace.kernel.request_queue import disks_of
from ckpttrace.kernel.writeback import limits_at
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.settings import page_bytes, settings_at
from ckpttrace.postgres.waits.client_samples import (
    LONGEST_STEP_S,
    ClientSamples,
    read_client_samples,
    whole_seconds,
)
from ckpttrace.postgres.waits.context import Context
from ckpttrace.postgres.waits.disk_usage import cost
from ckpttrace.postgres.waits.io_per_sample import CallActivity, CallSums, DiskLoad, RequestSums
from ckpttrace.postgres.waits.io_sources import WAL_ROOT, IoSource, PhaseTimes
from ckpttrace.postgres.waits.slow_calls import slow_calls
from ckpttrace.postgres.waits.stall_details import ClientIo, StallDetail, examine
from ckpttrace.postgres.waits.stalls import Stalls, find_stalls, mean_events, runs
from ckpttrace.postgres.waits.summary import by_phase, summarise
from ckpttrace.postgres.waits.types import Waits
from ckpttrace.postgres.wal import WalCalls, WalFlushes
from ckpttrace.trace.facts import Disk
from ckpttrace.trace.reader import overlaps
from ckpttrace.trace.table import Bools, Floats, Table
from ckpttrace.units import SECOND

# Examining a stall holds its rows in memory, so a long one is taken this many samples at a time.
_LONGEST_DETAIL = 20
_MOST_DETAILS = 200
_MOST_CROWDED_SAMPLES = 20
# A WAL call is slow if it takes this many times as long as the median flush of the calm samples.
_SLOW = 2


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What one recording shows of its clients. Arrays have a row for each sample.

    `epochs` are the samples' edges in seconds since 1970. `details` cover the stalls, the worst first.
    `crowded` covers samples with no stall in which another program did most of a disk's work. `sampled` is
    false if there was no SQL, so that waits are known from traced calls alone.
    """

    waits: Waits
    start_s: float
    end_s: float
    epochs: Floats
    samples: ClientSamples
    sampled: bool
    stalls: Stalls
    calls: CallActivity
    loads: dict[ClientIo, DiskLoad]
    disks: dict[ClientIo, list[Disk]]
    details: list[StallDetail]
    crowded: list[StallDetail]
    quotas: list[tuple[cgroup_limits.Limit, DiskLoad, Bools]]
    settings: dict[str, str]
    limits: dict[str, int]
    page_bytes: int

    @cached_property
    def usual_events(self) -> dict[str, float]:
        """The mean number of clients in each wait event during the calm samples."""
        return mean_events(self.samples, self.stalls.calm) if self.stalls.calm.any() else {}


class Observer:
    """The ScanConsumer that makes an Observed."""

    def __init__(self, scan: Scan) -> None:
        self._scan, trace, start, end = scan, scan.trace, scan.start, scan.end
        notes = [
            n for n in trace.notes("sql") if isinstance(n.get("clock"), int) and start <= n["clock"] <= end
        ]
        self._samples = read_client_samples(notes) or whole_seconds(start, end)
        self._phase_times, self._limits = (
            PhaseTimes.of(scan.checkpoints),
            cgroup_limits.limits(trace, self._samples.edges),
        )
        data = disks_of(trace, [root for root in range(len(trace.snapshots[-1].roots)) if root != WAL_ROOT])
        self._disks = {
            ClientIo.COMMIT: disks_of(trace, [WAL_ROOT]),
            ClientIo.WRITE: data,
            ClientIo.READ: data,
        }
        self._call_sums = CallSums(
            self._samples.edges, scan.unreturned[overlaps(scan.unreturned, start, end)]
        )

    def add_calls(self, calls: Table, wal: WalCalls) -> None:
        self._call_sums.add(calls, wal.flushes)

    def add_requests(self, requests: Table) -> None:
        self._requests.add(requests)

    def observed(self) -> Observed:
        """Call this after the scan has run."""
        scan, calls, disks, by_set = self._scan, self._calls, self._disks, self._requests.loads
        trace, start, end = scan.trace, scan.start, scan.end
        sampled = not np.isnan(self._samples.waiting).all()
        samples = _with_calls(self._samples, calls) if sampled else _from_calls(self._samples, calls)
        context = Context(
            trace=trace,
            phase_times=self._phase_times,
            names=scan.names,
            flushes=scan.flushes,
            fills=calls.fills,
            unreturned=scan.unreturned[scan.unreturned.time <= end],
        )
        loads = {operation: by_set[tuple(own)] for operation, own in disks.items()}
        stalls = find_stalls(samples, loads[ClientIo.READ].read[:, 0])
        worst = sorted(_short_runs(stalls.stalled), key=lambda run: -stalls.lost[run].sum())[:_MOST_DETAILS]
        slow = _slow_flush(samples, stalls, scan.flushes) if worst else 0
        phases = by_phase(samples, stalls.busy, scan.flushes, scan.checkpoints, (start, end))
        waits = summarise(trace, samples, stalls, phases, slow_calls(context, calls.slowest_syncs))
        ends = np.array([samples.edges[0] - start, end - samples.edges[-1]]) / SECOND
        unsampled_s = samples.seconds[samples.unsampled].sum() + ends[ends > LONGEST_STEP_S].sum()
        return Observed(
            waits=replace(waits, unsampled_s=float(unsampled_s)),
            start_s=trace.epoch(start),
            end_s=trace.epoch(end),
            epochs=np.array([trace.epoch(edge) for edge in samples.edges.tolist()]),
            samples=samples,
            sampled=sampled,
            stalls=stalls,
            calls=calls,
            loads=loads,
            disks={
                operation: [trace.snapshots[-1].disks[disk] for disk in own]
                for operation, own in disks.items()
            },
            details=[examine(context, samples.edges, run, disks, slow) for run in worst],
            crowded=[
                examine(context, samples.edges, run, disks, 0)
                for run in _short_runs(_crowded(samples, stalls, loads))
            ],
            quotas=[(limit, by_set[limit.disks], samples) for limit, samples in self._limits.items()],
            settings=settings_at(trace, end),
            limits=limits_at(trace, end),
            page_bytes=page_bytes(trace),
        )

    @cached_property
    def _calls(self) -> CallActivity:
        return self._call_sums.calls(self._scan.trace, self._scan.start, self._scan.end)

    @cached_property
    def _requests(self) -> RequestSums:
        """Made after the last call has been added, since the calls show which requests fill WAL segments."""
        sets = [*map(tuple, self._disks.values()), *(limit.disks for limit in self._limits)]
        return RequestSums(self._samples.edges, self._phase_times, Intervals.of(self._calls.fills), sets)


def _with_calls(samples: ClientSamples, calls: CallActivity) -> ClientSamples:
    """Raise the sampled numbers of clients to those seen in traced calls. Sampling can miss short waits."""
    traced = calls.clients_s / samples.seconds
    return replace(
        samples, waiting=np.maximum(samples.waiting, traced), active=np.maximum(samples.active, traced)
    )


def _from_calls(samples: ClientSamples, calls: CallActivity) -> ClientSamples:
    """Without wait events, a client waits while it is in a traced call or WAL is being flushed."""
    waiting = np.maximum(calls.clients_s, calls.flushing_s * (calls.clients_s > 0)) / samples.seconds
    progress = calls.flushes / samples.seconds if samples.measure == "wal-flushes" else samples.progress
    return replace(samples, progress=progress, waiting=waiting, active=waiting)


def _slow_flush(samples: ClientSamples, stalls: Stalls, flushes: WalFlushes) -> int:
    calm = Intervals(samples.edges[:-1][stalls.calm], samples.edges[1:][stalls.calm])
    usual = flushes.durations(calm.hold)
    middle = [(usual.count - 1) // 2, usual.count // 2]
    return int(_SLOW * np.mean(usual.at_ranks(middle))) if usual.count else 0


def _short_runs(chosen: Bools) -> list[slice]:
    """The runs of chosen samples, split so that each is short enough to examine."""
    return [
        slice(first, min(first + _LONGEST_DETAIL, run.stop))
        for run in runs(chosen)
        for first in range(run.start, run.stop, _LONGEST_DETAIL)
    ]


def _crowded(samples: ClientSamples, stalls: Stalls, loads: dict[ClientIo, DiskLoad]) -> Bools:
    """The samples in which clients waited and another program did most of a disk's work.

    A program that never stops leaves no good samples to compare with, so it causes no stall.
    """
    crowded = np.zeros(len(samples), np.bool_)
    for load in loads.values():
        work = cost(load.requests, load.bytes)
        crowded |= work[:, IoSource.NEIGHBOUR] > work.sum(axis=1) / 2
    crowded &= stalls.busy & ~stalls.stalled & (samples.waiting >= 0.5)
    return crowded & (np.cumsum(crowded) <= _MOST_CROWDED_SAMPLES)
