"""What a trace shows of the clients: their stalls, and what held them up. It names no cause."""

from dataclasses import dataclass, replace

import numpy as np

from ckpttrace.analysis.traced.calls import open_calls, wal_calls
from ckpttrace.analysis.traced.outline import outlines
from ckpttrace.analysis.traced.settings import limits_at, settings_at
from ckpttrace.analysis.waits import quotas
from ckpttrace.analysis.waits.context import Context
from ckpttrace.analysis.waits.holdups import Holdup, Victim, examine
from ckpttrace.analysis.waits.ledger import Calls, Load, tally_calls, tally_requests
from ckpttrace.analysis.waits.queues import WAL_ROOT, Party, Scene, disks_of
from ckpttrace.analysis.waits.slow_calls import slow_calls
from ckpttrace.analysis.waits.spans import Floats, Spans
from ckpttrace.analysis.waits.stalls import Stalls, find_stalls, runs
from ckpttrace.analysis.waits.strain import cost
from ckpttrace.analysis.waits.summary import by_phase, summarise
from ckpttrace.analysis.waits.ticks import Ticks, read_ticks, whole_seconds
from ckpttrace.model.waits import Waits
from ckpttrace.sources.trace import Table, Trace
from ckpttrace.sources.trace.facts import Disk
from ckpttrace.sources.trace.table import Bools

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
    quotas: list[tuple[quotas.Limit, Load]]
    settings: dict[str, str]
    limits: dict[str, int]


def observe(trace: Trace, since_s: float | None = None, until_s: float | None = None) -> Observed:
    """A trace, or a part of it given in seconds since 1970."""
    start = trace.start if since_s is None else min(max(trace.clock(since_s), trace.start), trace.end)
    end = trace.end if until_s is None else min(max(trace.clock(until_s), start), trace.end)
    notes = [n for n in trace.notes("sql") if isinstance(n.get("clock"), int) and start <= n["clock"] <= end]
    ticks = read_ticks(notes) or whole_seconds(start, end)
    every, flushes, unreturned = outlines(trace), wal_calls(trace, start, end).flushes, open_calls(trace)
    unreturned = unreturned[unreturned.time <= end]
    calls = tally_calls(trace, ticks.edges, (start, end), flushes, unreturned)
    sampled = not np.isnan(ticks.waiting).all()
    ticks = _with_calls(ticks, calls) if sampled else _from_calls(ticks, calls)

    context = Context(
        trace=trace, scene=Scene.of(every), flushes=flushes, fills=calls.fills, unreturned=unreturned
    )
    snapshot, limits = trace.snapshots[-1], quotas.limits(trace)
    wal = disks_of(trace, [WAL_ROOT])
    data = disks_of(trace, [root for root in range(len(snapshot.roots)) if root != WAL_ROOT])
    disks = {Victim.COMMIT: wal, Victim.WRITE: data, Victim.READ: data}
    sets = list(dict.fromkeys([tuple(wal), tuple(data), *((limit.disk,) for limit in limits)]))
    tallies = tally_requests(trace, ticks.edges, context.scene, Spans.of(calls.fills), list(map(list, sets)))
    by_set = dict(zip(sets, tallies, strict=True))
    loads = {victim: by_set[tuple(own)] for victim, own in disks.items()}
    stalls = find_stalls(ticks, loads[Victim.READ].read[:, 0])
    slow = _slow_flush(ticks, stalls, flushes)
    worst = sorted(_looks(stalls.stalled), key=lambda run: -stalls.lost[run].sum())[:_MOST_LOOKS]
    phases = by_phase(ticks, stalls.busy, flushes, every, (start, end))
    return Observed(
        waits=summarise(trace, ticks, stalls, phases, slow_calls(context, calls.slowest_syncs)),
        start_s=trace.epoch(start),
        end_s=trace.epoch(end),
        epochs=np.array([trace.epoch(edge) for edge in ticks.edges.tolist()]),
        ticks=ticks,
        sampled=sampled,
        stalls=stalls,
        calls=calls,
        loads=loads,
        disks={victim: [snapshot.disks[disk] for disk in own] for victim, own in disks.items()},
        holdups=[examine(context, ticks.edges, run, disks, slow) for run in worst],
        crowded=[
            examine(context, ticks.edges, run, disks, 0) for run in _looks(_crowded(ticks, stalls, loads))
        ],
        quotas=[(limit, by_set[limit.disk,]) for limit in limits],
        settings=settings_at(trace, end),
        limits=limits_at(trace, end),
    )


def _with_calls(ticks: Ticks, calls: Calls) -> Ticks:
    """A few looks a second can miss waits, and there are at least as many as were traced."""
    traced = calls.clients_s / ticks.seconds
    return replace(ticks, waiting=np.maximum(ticks.waiting, traced), active=np.maximum(ticks.active, traced))


def _from_calls(ticks: Ticks, calls: Calls) -> Ticks:
    """Without wait events, a client waits while it is in a traced call or WAL is being flushed."""
    waiting = np.maximum(calls.clients_s, calls.flushing_s * (calls.clients_s > 0)) / ticks.seconds
    progress = calls.flushes / ticks.seconds if ticks.measure == "wal-flushes" else ticks.progress
    return replace(ticks, progress=progress, waiting=waiting, active=waiting)


def _slow_flush(ticks: Ticks, stalls: Stalls, flushes: Table) -> int:
    calm = Spans(ticks.edges[:-1][stalls.calm], ticks.edges[1:][stalls.calm])
    usual = flushes.duration[calm.hold(flushes.time)]
    return int(_SLOW * np.median(usual)) if len(usual) else 0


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
