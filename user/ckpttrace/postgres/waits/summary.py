"""The clients' figures as the report shows them."""

from collections.abc import Callable

import numpy as np

from ckpttrace.kernel.intervals import Intervals
from ckpttrace.postgres.checkpoint.bounds import PHASES, CheckpointBounds
from ckpttrace.postgres.waits.client_samples import ClientSamples
from ckpttrace.postgres.waits.stalls import Stalls, mean_events, runs
from ckpttrace.postgres.waits.types import (
    ClientSeries,
    PhaseName,
    PhaseWaits,
    SlowCall,
    Stall,
    WaitEvent,
    Waits,
)
from ckpttrace.postgres.wal import WalFlushes
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Floats, Ints
from ckpttrace.units import SECOND

_NAMES: list[PhaseName] = ["prepare", "write", "sync", "cleanup"]
_MOST_POINTS = 2000
_MOST_EVENTS = 4


def summarise(
    trace: Trace, samples: ClientSamples, stalls: Stalls, phases: list[PhaseWaits], slow_calls: list[SlowCall]
) -> Waits:
    seconds, judged = samples.seconds, stalls.usual is not None
    return Waits(
        progress=samples.measure,
        busy_s=float(seconds[stalls.busy].sum()),
        usual_per_s=stalls.usual,
        stalled_s=float(seconds[stalls.stalled].sum()) if judged else None,
        lost_s=float(stalls.lost.sum()) if judged else None,
        stalls=[_stall(trace, samples, stalls, run) for run in runs(stalls.stalled)],
        phases=phases,
        slow_calls=slow_calls,
        wal_bytes_per_transaction=per_transaction(samples, samples.wal_bytes, stalls.busy),
        page_images_per_transaction=per_transaction(samples, samples.page_images, stalls.busy),
        clog_lookups_per_transaction=per_transaction(samples, samples.clog_lookups, stalls.busy),
        series=_series(trace, samples) if len(samples) else None,
    )


def by_phase(
    samples: ClientSamples,
    busy: Bools,
    flushes: WalFlushes,
    checkpoints: list[CheckpointBounds],
    window: tuple[int, int],
) -> list[PhaseWaits]:
    """Waits outside checkpoints, and then in each phase that was seen. The means are of busy samples only."""

    def row(name: PhaseName, seconds: float, began: Callable[[Ints], Bools], weights: Floats) -> PhaseWaits:
        return PhaseWaits(
            phase=name,
            seconds=seconds,
            wal_flush=flushes.durations(began).latency(),
            # A sample counts for a phase only if over a quarter of it lies in that phase.
            waiting=mean(samples.waiting, weights * (busy & (weights > samples.seconds / 4))),
            progress_per_s=mean(samples.progress, weights * (busy & (weights > samples.seconds / 4))),
        )

    whole, rows = np.array(window, np.int64), []
    for name, mark in zip(_NAMES, PHASES, strict=True):
        spans = Intervals.from_pairs(filter(None, (bounds.phase(mark) for bounds in checkpoints)))
        if seconds := float(spans.seconds_between(whole)[0]):
            rows.append(row(name, seconds, spans.hold, spans.seconds_between(samples.edges)))
    spans = Intervals.from_pairs((bounds.start, bounds.end) for bounds in checkpoints)
    outside = (window[1] - window[0]) / SECOND - float(spans.seconds_between(whole)[0])
    weights = samples.seconds - spans.seconds_between(samples.edges)
    return [row("outside", max(outside, 0.0), lambda times: ~spans.hold(times), weights), *rows]


def mean(values: Floats, weights: Floats) -> float | None:
    """The weighted mean of the values that are known."""
    known = ~np.isnan(values) & (weights > 0)
    return float(np.average(values[known], weights=weights[known])) if known.any() else None


def per_transaction(samples: ClientSamples, rates: Floats, chosen: Bools) -> float | None:
    """The amount per transaction of something given as `rates` per second, over the chosen samples."""
    weights = samples.seconds * (chosen & ~np.isnan(rates) & ~np.isnan(samples.transactions))
    amount, transactions = mean(rates, weights), mean(samples.transactions, weights)
    return amount / transactions if amount is not None and transactions else None


def _stall(trace: Trace, samples: ClientSamples, stalls: Stalls, run: slice) -> Stall:
    seconds = samples.seconds[run]
    events = list(mean_events(samples, run).items())[:_MOST_EVENTS]
    return Stall(
        start_s=trace.epoch(samples.edges[run.start]),
        seconds=float(seconds.sum()),
        lost_s=float(stalls.lost[run].sum()),
        progress_per_s=float(np.average(samples.progress[run], weights=seconds)),
        waiting=float(np.average(samples.waiting[run], weights=seconds)),
        waits=[WaitEvent(event=event, backends=backends) for event, backends in events],
    )


def _series(trace: Trace, samples: ClientSamples) -> ClientSeries:
    step, seconds = -(-len(samples) // _MOST_POINTS), samples.seconds
    points = [slice(first, first + step) for first in range(0, len(samples), step)]
    return ClientSeries(
        start_s=[trace.epoch(samples.edges[point.start]) for point in points],
        seconds=[float(seconds[point].sum()) for point in points],
        progress_per_s=[mean(samples.progress[point], seconds[point]) for point in points],
        waiting=[mean(samples.waiting[point], seconds[point]) for point in points],
    )
