"""Find the ticks in which clients waited and made under half of their usual progress."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ckpttrace.analysis.waits.spans import Floats
from ckpttrace.analysis.waits.ticks import Ticks
from ckpttrace.sources.trace.table import Bools

FEWEST_BUSY = 4
# Half a client, on average over the tick.
_SOMEONE = 0.5
_CALM = 0.75


@dataclass(frozen=True, kw_only=True)
class Stalls:
    """A value for each tick. `lost` is in seconds at the `usual` rate, and 0 unless the tick is stalled.

    `calm` ticks are busy, near the usual rate and not next to a stall: what the stalls are compared with.
    """

    usual: float | None
    busy: Bools
    stalled: Bools
    calm: Bools
    lost: Floats


def find_stalls(ticks: Ticks) -> Stalls:
    progress, waiting = ticks.progress, ticks.waiting
    held = waiting >= _SOMEONE
    busy = ~np.isnan(progress) & ((progress > 0) | held)
    usual = _usual(progress[busy], held[busy])
    if usual is None:
        none = np.zeros(len(ticks), np.bool_)
        return Stalls(usual=None, busy=busy, stalled=none, calm=none, lost=np.zeros(len(ticks)))
    going = busy & (progress >= usual / 2)
    # Clients that are held up stay active. If most of them left, it is the demand that fell.
    demand = ticks.active >= np.median(np.nan_to_num(ticks.active[going])) / 2
    # Clients that arrive or leave during a tick work for only a part of it.
    partial = (progress > 0) & ~(np.append(False, busy[:-1]) & np.append(busy[1:], True))
    stalled = busy & held & demand & ~going & ~partial
    near = np.convolve(stalled, [1, 1, 1])[1:-1] > 0
    return Stalls(
        usual=usual,
        busy=busy,
        stalled=stalled,
        calm=busy & ~near & (progress >= _CALM * usual),
        lost=np.where(stalled, ticks.seconds * (1 - progress / usual), 0.0),
    )


def runs(chosen: Bools) -> list[slice]:
    """Each stretch of consecutive chosen ticks."""
    borders = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return [slice(first, last) for first, last in zip(borders[::2], borders[1::2], strict=True)]


def mean_events(ticks: Ticks, chosen: Bools | slice) -> dict[str, float]:
    """The mean number of clients in each wait event over some ticks, the most first."""
    indices, seconds = np.arange(len(ticks))[chosen], ticks.seconds
    whole, sums = float(seconds[chosen].sum()), Counter[str]()
    for index in indices.tolist():
        sums.update({name: n * float(seconds[index]) / whole for name, n in ticks.events[index].items()})
    return dict(sums.most_common())


def _usual(progress: Floats, held: Bools) -> float | None:
    """The median of the busy ticks, unless most of them are stalled: then that of the others."""
    if len(progress) < FEWEST_BUSY:
        return None
    # What a server reached in a tenth of its ticks, and in two at least, is no fluke.
    reached = np.sort(progress)[-max(2, len(progress) // 10)]
    if np.mean(held & (progress < reached / 3)) >= 0.5:
        progress = progress[progress >= reached / 3]
    return float(np.median(progress)) or None
