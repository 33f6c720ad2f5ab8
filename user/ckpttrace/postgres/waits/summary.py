"""The clients' figures as the report shows them."""

from collections import Counter
from collections.abc import Callable
from itertools import groupby

import numpy as np

from ckpttrace.kernel.intervals import Intervals
from ckpttrace.kernel.rounds import Rounds
from ckpttrace.postgres.checkpoint.bounds import PHASES, CheckpointBounds
from ckpttrace.postgres.waits.client_samples import LONGEST_STEP_S, ClientSamples
from ckpttrace.postgres.waits.holds import Hold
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
# With fewer busy seconds than this there is no usual to compare with.
_FEWEST_BUSY = 4


def summarise(
    trace: Trace,
    samples: ClientSamples,
    busy: Bools,
    calm: Bools,
    holds: list[Hold],
    phases: list[PhaseWaits],
    slow_calls: list[SlowCall],
) -> Waits:
    stalls = [_stall(trace, samples, list(own)) for _, own in groupby(holds, lambda hold: hold.start)]
    judged, usual = (
        bool(stalls) or busy.sum() >= _FEWEST_BUSY,
        samples.progress[calm & (samples.progress > 0)],
    )
    return Waits(
        progress=samples.measure,
        busy_s=float(samples.seconds[busy].sum()),
        usual_per_s=float(np.median(usual)) if judged and len(usual) else None,
        stalled_s=float(sum(stall.seconds for stall in stalls)) if judged else None,
        lost_s=float(sum(stall.lost_s for stall in stalls)) if judged else None,
        stalls=stalls,
        phases=phases,
        slow_calls=slow_calls,
        wal_bytes_per_transaction=per_transaction(samples, samples.wal_bytes, busy),
        page_images_per_transaction=per_transaction(samples, samples.page_images, busy),
        clog_lookups_per_transaction=per_transaction(samples, samples.clog_lookups, busy),
        series=_series(trace, samples) if len(samples) else None,
    )


def unsampled_seconds(rounds: Rounds, start: int, end: int) -> float:
    """The time between rounds, and in rounds that came far too late. A trace's ends lie between two."""
    kept = (rounds.ends > start) & (rounds.starts < end) & (rounds.seconds <= LONGEST_STEP_S)
    gaps = (np.append(rounds.starts[kept], end) - np.append(start, rounds.ends[kept])).clip(0) / SECOND
    return float(gaps[1:-1].sum() + sum(gap for gap in {*gaps[:1], *gaps[-1:]} if gap > LONGEST_STEP_S))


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


def _stall(trace: Trace, samples: ClientSamples, holds: list[Hold]) -> Stall:
    """The stall that has these holds."""
    start, end = holds[0].start, holds[0].end
    seconds, events = (end - start) / SECOND, Counter[str]()
    for chain in (chain for hold in holds for chain in hold.chains):
        events[chain.victim.event] += chain.seconds / seconds  # type: ignore[assignment]
    overlap = Intervals.from_pairs([(start, end)]).seconds_between(samples.edges)
    return Stall(
        start_s=trace.epoch(start),
        seconds=seconds,
        lost_s=sum(hold.lost_s for hold in holds),
        progress_per_s=mean(samples.progress, overlap * (overlap > 0.9 * samples.seconds)),
        waiting=float(events.total()),
        waits=[WaitEvent(event=event, backends=n) for event, n in events.most_common(_MOST_EVENTS)],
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
