"""Find stalls: the samples in which clients waited and made under half of their usual progress."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ckpttrace.postgres import wait_events
from ckpttrace.postgres.waits.client_samples import ClientSamples
from ckpttrace.trace.table import Bools, Floats

FEWEST_BUSY = 4
# Some client counts as waiting if the mean number over the sample is at least this.
_SOMEONE = 0.5
_CALM = 0.75
# Below this share of the usual progress, the server has halted rather than slowed down.
HALT = 0.05
# In a stall each transaction takes at least twice as long. This factor is lower, to allow for sampling error.
_SLOWER = 1.5
# A disk that completes this many reads in one sample has not stopped.
_SCAN_READS = 10


@dataclass(frozen=True, kw_only=True)
class Stalls:
    """A value for each sample. `lost` is the progress not made in a stall, in seconds at the `usual` rate.

    A sample is `busy` if clients had work. It is `calm` if it is busy, near the usual rate and not next to a
    stall. Stalls are compared with the calm samples.
    """

    usual: float | None
    busy: Bools
    stalled: Bools
    calm: Bools
    lost: Floats


def find_stalls(samples: ClientSamples, reads: Floats | float = 0) -> Stalls:
    """Find the stalls. `reads` counts the server's read requests that completed in each sample."""
    progress, waiting = samples.progress, samples.waiting
    held = waiting >= _SOMEONE
    busy = ~np.isnan(progress) & ((progress > 0) | held)
    usual = _usual(progress[busy], held[busy], np.nan_to_num(samples.active)[busy])
    if usual is None:
        none = np.zeros(len(samples), np.bool_)
        return Stalls(usual=None, busy=busy, stalled=none, calm=none, lost=np.zeros(len(samples)))
    going = busy & (progress >= usual / 2)
    # Clients that are held up stay active. If they left as the progress fell, it is the demand that fell.
    clients = np.median(np.nan_to_num(samples.active[going]))
    demand = samples.active >= clients * np.maximum(0.5, _SLOWER * progress / usual)
    # Clients that arrive or leave during a sample work for only a part of it.
    partial = (progress > 0) & ~(np.append(False, busy[:-1]) & np.append(busy[1:], True))
    stalled = busy & held & demand & ~going & ~partial & ~_one_long_statement(samples, going, usual, reads)
    stalled &= ~_only_standing_waiters(samples, going, stalled)
    near = np.convolve(stalled, [1, 1, 1])[1:-1] > 0
    return Stalls(
        usual=usual,
        busy=busy,
        stalled=stalled,
        calm=busy & ~near & (progress >= _CALM * usual),
        lost=np.where(stalled, samples.seconds * (1 - progress / usual), 0.0),
    )


def runs(chosen: Bools) -> list[slice]:
    """The runs of consecutive true values."""
    borders = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return [slice(first, last) for first, last in zip(borders[::2], borders[1::2], strict=True)]


def mean_events(samples: ClientSamples, chosen: Bools | slice) -> dict[str, float]:
    """The mean number of clients in each wait event over the chosen samples, the largest first."""
    indices, seconds = np.arange(len(samples))[chosen], samples.seconds[chosen]
    whole = float(seconds.sum())
    sums: dict[str, float] = defaultdict(float)
    for index, length in zip(indices.tolist(), seconds.tolist(), strict=True):
        for name, backends in samples.events[index].items():
            sums[name] += backends * length / whole
    return dict(sorted(sums.items(), key=lambda pair: -pair[1]))


def clients_in(samples: ClientSamples, prefixes: wait_events.Prefixes) -> Floats:
    """For each sample, the mean number of clients in a class of wait events."""
    return np.array(
        [
            sum(n for name, n in events.items() if wait_events.is_in(name, prefixes))
            for events in samples.events
        ],
        float,
    )


def _one_long_statement(samples: ClientSamples, going: Bools, usual: float, reads: Floats | float) -> Bools:
    """The samples in which a lone client finishes nothing but keeps making WAL or reading, as in COPY."""
    wal = np.median(np.nan_to_num(samples.wal_bytes[going]))
    alone = samples.active < 1 + _SOMEONE
    scanning = (reads >= _SCAN_READS) & (clients_in(samples, wait_events.RELATION_READS) >= _SOMEONE)
    return alone & (samples.progress <= HALT * usual) & ((samples.wal_bytes > wal) | scanning)


def _only_standing_waiters(samples: ClientSamples, going: Bools, stalled: Bools) -> Bools:
    """The samples in which the only waiters are sessions that also wait for a lock before and afterwards."""
    locked, idle = (
        clients_in(samples, wait_events.LOCKS),
        clients_in(samples, (wait_events.IDLE_IN_TRANSACTION,)),
    )
    queueing = clients_in(samples, wait_events.ROW_LOCKS) > 0
    good, found = np.flatnonzero(going), np.zeros(len(samples), np.bool_)
    for run in runs(stalled):
        at = int(np.searchsorted(good, run.start))
        around = good[max(at - 2, 0) : at + 2]
        if standing := np.floor(np.median(locked[around]) + 1e-6):
            # A client that newly went idle in a transaction may hold the row that the others wait for.
            holders = np.maximum(idle[run] - idle[around].min(), 0) * queueing[run]
            found[run] = samples.waiting[run] - standing + holders < _SOMEONE
    return found


def _usual(progress: Floats, held: Bools, active: Floats) -> float | None:
    """The usual progress: the median of the busy samples, or of the fast ones if most are stalled."""
    if len(progress) < FEWEST_BUSY:
        return None
    # The server's capacity is the rate that it reached in a tenth of the samples, and in at least two.
    reached = np.sort(progress)[-max(2, len(progress) // 10)]
    low = progress < reached / 3
    # If more clients were active in the fast samples, those were a burst of demand and the slow ones are
    # usual.
    if (
        low.mean() >= 0.5
        and held[low].mean() > 0.5
        and np.median(active[low]) > np.median(active[~low]) - _SOMEONE
    ):
        progress = progress[~low]
    return float(np.median(progress)) or None
