"""Measure the clients' stalls in a trace, and who held them up. Naming causes is left to diagnosis/."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ckpttrace.kernel import cgroup_limits
from ckpttrace.kernel.intervals import Intervals, totals_between
from ckpttrace.kernel.request_queue import disks_of
from ckpttrace.kernel.rounds import Rounds
from ckpttrace.kernel.stalls import Stall, find_stalls, runs, split_stalls, stall_of
from ckpttrace.kernel.writeback import limits_at
from ckpttrace.postgres.relations import Names
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.settings import page_bytes, settings_at
from ckpttrace.postgres.waits.client_samples import ClientSamples, read_client_samples, whole_seconds
from ckpttrace.postgres.waits.context import Context
from ckpttrace.postgres.waits.holds import LONGEST_WINDOW, Examiner, Hold
from ckpttrace.postgres.waits.io_per_sample import CallActivity, CallSums, DiskLoad, RequestSums
from ckpttrace.postgres.waits.io_sources import WAL_ROOT, ClientIo, PhaseTimes
from ckpttrace.postgres.waits.rounds import SampledWaits, WaitSource
from ckpttrace.postgres.waits.slow_calls import slow_calls
from ckpttrace.postgres.waits.sql_rounds import SqlWaits
from ckpttrace.postgres.waits.summary import by_phase, summarise, unsampled_seconds
from ckpttrace.postgres.waits.types import Waits
from ckpttrace.postgres.waits.unseen_clients import crowded_out_s, postmaster_blocked_s
from ckpttrace.postgres.wal import WalCalls
from ckpttrace.trace.facts import Disk
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Bools, Floats, Ints, Table

# These bound the time that a long recording takes. A long stall is examined in parts, since its holder may
# change. Past the limit, the smallest stalls are left unexplained.
_MOST_EXAMINED, _MOST_PARTS = 300, 10


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What one recording shows of its clients. Arrays have a row for each sample of about a second.

    `holds` account for all that the stalls lost, and `standing` are the waits of a calm stretch. A sample is
    `busy` if clients had work, and `calm` if it is busy and touches no stall. `epochs` are the samples' edges
    in seconds since 1970.
    """

    waits: Waits
    trace: Trace
    source: WaitSource
    names: Names
    start_s: float
    end_s: float
    epochs: Floats
    samples: ClientSamples
    busy: Bools
    calm: Bools
    holds: list[Hold]
    standing: list[Hold]
    calls: CallActivity
    loads: dict[ClientIo, DiskLoad]
    disks: dict[ClientIo, list[Disk]]
    quotas: list[tuple[cgroup_limits.Limit, DiskLoad, Bools]]
    settings: dict[str, str]
    limits: dict[str, int]
    page_bytes: int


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
        self._call_sums.add(calls, wal)

    def add_requests(self, requests: Table) -> None:
        self._requests.add(requests)

    def observed(self, source: WaitSource | None = None) -> Observed:
        """Call this after the scan has run. `source` may know of more time than the trace holds."""
        scan, calls, disks, by_set = self._scan, self._calls, self._disks, self._requests.loads
        trace, start, end = scan.trace, scan.start, scan.end
        samples = _with_calls(self._samples, calls)
        source = source or (SampledWaits.of(trace) if trace.rows(Kind.WORK) else None)
        sampled = bool(source) or not np.isnan(self._samples.waiting).all()
        if source:
            samples = _with_rounds(samples, source.rounds, trace)
        source = source or SqlWaits(trace, samples)
        rounds, rows = source.rounds, find_stalls(source.rounds)
        rows = rows[(rows.end > start) & (rows.time < end)]
        work = totals_between(samples.edges, rounds.ends - 1, rounds.total("work") + rounds.total("held"))
        busy, stalled = work > 0, Intervals.of(rows).seconds_between(samples.edges) > 0
        context = Context(
            trace=trace,
            phase_times=self._phase_times,
            names=scan.names,
            flushes=scan.flushes,
            fills=calls.fills,
            unreturned=scan.unreturned[scan.unreturned.time <= end],
            disks=disks,
            loads={operation: by_set[tuple(own)] for operation, own in disks.items()},
            edges=samples.edges,
            wal_volume=calls.wal_volume,
            calm=busy & ~stalled,
            stalled=stalled,
        )
        examiner = Examiner(context, source, _calm_stretch(rounds, samples, context.calm))
        holds = _examined(examiner, rows)
        phases = by_phase(samples, busy, scan.flushes, scan.checkpoints, (start, end))
        waits = summarise(
            trace, samples, busy, context.calm, holds, phases, slow_calls(context, calls.slowest_syncs)
        )
        return Observed(
            waits=replace(
                waits,
                unsampled_s=unsampled_seconds(rounds, start, end),
                saw_events=sampled,
                postmaster_blocked_s=postmaster_blocked_s(trace, start, end),
                crowded_out_s=crowded_out_s(trace, rounds, samples.edges),
            ),
            trace=trace,
            source=source,
            names=scan.names,
            start_s=trace.epoch(start),
            end_s=trace.epoch(end),
            epochs=np.array([trace.epoch(edge) for edge in samples.edges.tolist()]),
            samples=samples,
            busy=busy,
            calm=context.calm,
            holds=holds,
            standing=examiner.standing,
            calls=calls,
            loads=context.loads,
            disks={key: [trace.snapshots[-1].disks[disk] for disk in own] for key, own in disks.items()},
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
    """Count the clients in traced calls as waiting. SQL samples can miss short waits, or be absent."""
    traced, flushing = calls.clients_s / samples.seconds, calls.flushing_s / samples.seconds
    if not np.isnan(samples.waiting).all():
        return replace(
            samples, waiting=np.maximum(samples.waiting, traced), active=np.maximum(samples.active, traced)
        )
    progress = calls.flushes / samples.seconds if samples.measure == "wal-flushes" else samples.progress
    waiting = np.maximum(traced, flushing * (traced > 0))
    events = [
        {"IO:WALSync": min(n, f), "IO:DataFileWrite": max(n - f, 0)}
        for n, f in zip(waiting, flushing, strict=True)
    ]
    return replace(samples, progress=progress, waiting=waiting, active=waiting, events=events)


def _with_rounds(samples: ClientSamples, rounds: Rounds, trace: Trace) -> ClientSamples:
    """Take the numbers of clients from the kernel's samples. Without SQL, take the page images too."""

    def per_second(times: Ints, amounts: Ints | Floats) -> Floats:
        return totals_between(samples.edges, times - 1, amounts) / samples.seconds

    covered = per_second(rounds.ends, rounds.ends - rounds.starts)
    covered[covered == 0] = np.nan
    waiting, active = (per_second(rounds.ends, rounds.total(name)) / covered for name in ("held", "active"))
    samples = replace(samples, waiting=waiting, active=active)
    if not np.isnan(samples.page_images).all():
        return samples
    usage = trace.table(Kind.USAGE, ["images"], where=lambda rows: rows.images > 0)
    return replace(samples, page_images=per_second(usage.end, usage.images))


def _calm_stretch(rounds: Rounds, samples: ClientSamples, calm: Bools) -> Stall | None:
    """The longest run of calm samples, as if all that the clients waited in it had been lost."""
    if not (run := max(runs(calm), key=lambda run: run.stop - run.start, default=None)):
        return None
    start, sums = samples.edges[run.start], rounds.sums
    end = min(samples.edges[run.stop], start + LONGEST_WINDOW)
    sums = sums[(sums.held > 0) & (sums.time > start) & (sums.time <= end)].in_time_order()
    starts = rounds.starts[np.searchsorted(rounds.ends, sums.time).clip(max=len(rounds.ends) - 1)]
    lost = np.minimum(sums.held, sums.time - starts)
    columns = {"time": starts, "duration": sums.time - starts, "lost": lost, "usual": 0 * lost}
    return (
        replace(stall_of(Table(sums.columns | columns)), start=int(start), end=int(end))
        if len(sums)
        else None
    )


def _examined(examiner: Examiner, rows: Table) -> list[Hold]:
    """The holds of all the stalls in some rows of `find_stalls`, in order of time."""
    parts = []
    for own in split_stalls(rows):
        length = int(own.end.max() - own.time[0])
        part = (own.time - own.time[0]) // -(-length // min(-(-length // LONGEST_WINDOW), _MOST_PARTS))
        parts += [stall_of(own[part == index]) for index in np.unique(part)]
    parts.sort(key=lambda stall: -stall.lost_s)
    holds = [hold for stall in parts[:_MOST_EXAMINED] for hold in examiner.examine(stall)]
    holds += [Hold(kind="unknown", start=s.start, end=s.end, lost_s=s.lost_s) for s in parts[_MOST_EXAMINED:]]
    return sorted(holds, key=lambda hold: hold.start)
