"""What a trace shows of the clients: their stalls, and what held them up. It names no cause."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ckpttrace.kernel import cgroup_limits as quotas
from ckpttrace.kernel.intervals import Intervals
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.settings import limits_at, page_bytes, settings_at
from ckpttrace.postgres.waits.context import Context
from ckpttrace.postgres.waits.holdups import Holdup, Victim, examine
from ckpttrace.postgres.waits.ledger import CallLedger, Calls, Load, RequestLedger
from ckpttrace.postgres.waits.queues import WAL_ROOT, Party, PhaseTimes, disks_of
from ckpttrace.postgres.waits.slow_calls import slow_calls
from ckpttrace.postgres.waits.stalls import Stalls, find_stalls, mean_events, runs
from ckpttrace.postgres.waits.strain import cost
from ckpttrace.postgres.waits.summary import by_phase, summarise
from ckpttrace.postgres.waits.ticks import LONGEST_STEP_S, Ticks, read_ticks, whole_seconds
from ckpttrace.postgres.waits.types import Waits
from ckpttrace.postgres.wal import Flushes, WalCalls
from ckpttrace.trace.facts import Disk
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Bools, Floats, Table
from ckpttrace.units import SECOND

# A close look holds an interval's rows in memory, so a long stall is taken in parts.
_LONGEST_LOOK = 20
_MOST_LOOKS = 200
_MOST_CROWDED_TICKS = 20
# A WAL call is slow if it takes this many times the median of the calm ticks.
_SLOW = 2


@dataclass(frozen=True, kw_only=True)
class Observed:
    """One recording. The arrays in it have a row for each tick, and `epochs` are the ticks' edges.

    `holdups` cover the stalls, the worst first. `crowded` are some ticks with no stall, in which a
    neighbour did most of a disk's work. `sampled` is false if waits are known from traced calls alone.
    """

    waits: Waits
    start_s: float
    end_s: float
    epochs: Floats
    ticks: Ticks
    sampled: bool
    stalls: Stalls
    calls: Calls
    loads: dict[Victim, Load]
    disks: dict[Victim, list[Disk]]
    holdups: list[Holdup]
    crowded: list[Holdup]
    quotas: list[tuple[quotas.Limit, Load, Bools]]
    settings: dict[str, str]
    limits: dict[str, int]
    page_bytes: int

    @cached_property
    def usual_events(self) -> dict[str, float]:
        """The mean number of clients in each wait event during the calm ticks."""
        return mean_events(self.ticks, self.stalls.calm) if self.stalls.calm.any() else {}


def observe(trace: Trace, since_s: float | None = None, until_s: float | None = None) -> Observed:
    """A trace, or a part of it given in seconds since 1970."""
    scan = Scan(trace, since_s, until_s)
    observer = Observer(scan)
    scan.run(observer)
    return observer.observed()


class Observer:
    """Reads a scan."""

    def __init__(self, scan: Scan) -> None:
        self._scan, trace, start, end = scan, scan.trace, scan.start, scan.end
        notes = [
            n for n in trace.notes("sql") if isinstance(n.get("clock"), int) and start <= n["clock"] <= end
        ]
        self._ticks = read_ticks(notes) or whole_seconds(start, end)
        self._scene, self._limits = PhaseTimes.of(scan.outlines), quotas.limits(trace, self._ticks.edges)
        data = disks_of(trace, [root for root in range(len(trace.snapshots[-1].roots)) if root != WAL_ROOT])
        self._disks = {Victim.COMMIT: disks_of(trace, [WAL_ROOT]), Victim.WRITE: data, Victim.READ: data}
        self._ledger = CallLedger(self._ticks.edges, scan.unreturned[overlaps(scan.unreturned, start, end)])

    def add_calls(self, calls: Table, wal: WalCalls) -> None:
        self._ledger.add(calls, wal.flushes)

    def add_requests(self, requests: Table) -> None:
        self._requests.add(requests)

    def observed(self) -> Observed:
        """After the scan has run."""
        scan, calls, disks, by_set = self._scan, self._calls, self._disks, self._requests.loads
        trace, start, end = scan.trace, scan.start, scan.end
        sampled = not np.isnan(self._ticks.waiting).all()
        ticks = _with_calls(self._ticks, calls) if sampled else _from_calls(self._ticks, calls)
        context = Context(
            trace=trace,
            scene=self._scene,
            names=scan.names,
            flushes=scan.flushes,
            fills=calls.fills,
            unreturned=scan.unreturned[scan.unreturned.time <= end],
        )
        loads = {victim: by_set[tuple(own)] for victim, own in disks.items()}
        stalls = find_stalls(ticks, loads[Victim.READ].read[:, 0])
        worst = sorted(_looks(stalls.stalled), key=lambda run: -stalls.lost[run].sum())[:_MOST_LOOKS]
        slow = _slow_flush(ticks, stalls, scan.flushes) if worst else 0
        phases = by_phase(ticks, stalls.busy, scan.flushes, scan.outlines, (start, end))
        waits = summarise(trace, ticks, stalls, phases, slow_calls(context, calls.slowest_syncs))
        steps = np.diff(ticks.edges, prepend=start, append=end) / SECOND
        return Observed(
            waits=replace(waits, unsampled_s=float(steps[steps > LONGEST_STEP_S].sum())),
            start_s=trace.epoch(start),
            end_s=trace.epoch(end),
            epochs=np.array([trace.epoch(edge) for edge in ticks.edges.tolist()]),
            ticks=ticks,
            sampled=sampled,
            stalls=stalls,
            calls=calls,
            loads=loads,
            disks={
                victim: [trace.snapshots[-1].disks[disk] for disk in own] for victim, own in disks.items()
            },
            holdups=[examine(context, ticks.edges, run, disks, slow) for run in worst],
            crowded=[
                examine(context, ticks.edges, run, disks, 0) for run in _looks(_crowded(ticks, stalls, loads))
            ],
            quotas=[(limit, by_set[limit.disks], ticks) for limit, ticks in self._limits.items()],
            settings=settings_at(trace, end),
            limits=limits_at(trace, end),
            page_bytes=page_bytes(trace),
        )

    @cached_property
    def _calls(self) -> Calls:
        return self._ledger.calls(self._scan.trace, self._scan.start, self._scan.end)

    @cached_property
    def _requests(self) -> RequestLedger:
        """Made once the calls are in, since those tell whose some requests are."""
        sets = [*map(tuple, self._disks.values()), *(limit.disks for limit in self._limits)]
        return RequestLedger(self._ticks.edges, self._scene, Intervals.of(self._calls.fills), sets)


def _with_calls(ticks: Ticks, calls: Calls) -> Ticks:
    """A few looks a second can miss waits, and there are at least as many as were traced."""
    traced = calls.clients_s / ticks.seconds
    return replace(ticks, waiting=np.maximum(ticks.waiting, traced), active=np.maximum(ticks.active, traced))


def _from_calls(ticks: Ticks, calls: Calls) -> Ticks:
    """Without wait events, a client waits while it is in a traced call or WAL is being flushed."""
    waiting = np.maximum(calls.clients_s, calls.flushing_s * (calls.clients_s > 0)) / ticks.seconds
    progress = calls.flushes / ticks.seconds if ticks.measure == "wal-flushes" else ticks.progress
    return replace(ticks, progress=progress, waiting=waiting, active=waiting)


def _slow_flush(ticks: Ticks, stalls: Stalls, flushes: Flushes) -> int:
    calm = Intervals(ticks.edges[:-1][stalls.calm], ticks.edges[1:][stalls.calm])
    usual = flushes.durations(calm.hold)
    middle = [(usual.count - 1) // 2, usual.count // 2]
    return int(_SLOW * np.mean(usual.at_ranks(middle))) if usual.count else 0


def _looks(chosen: Bools) -> list[slice]:
    return [
        slice(first, min(first + _LONGEST_LOOK, run.stop))
        for run in runs(chosen)
        for first in range(run.start, run.stop, _LONGEST_LOOK)
    ]


def _crowded(ticks: Ticks, stalls: Stalls, loads: dict[Victim, Load]) -> Bools:
    """A neighbour that never stops leaves no calm to compare with, and so no stall."""
    crowded = np.zeros(len(ticks), np.bool_)
    for load in loads.values():
        work = cost(load.requests, load.bytes)
        crowded |= work[:, Party.NEIGHBOUR] > work.sum(axis=1) / 2
    crowded &= stalls.busy & ~stalls.stalled & (ticks.waiting >= 0.5)
    return crowded & (np.cumsum(crowded) <= _MOST_CROWDED_TICKS)
