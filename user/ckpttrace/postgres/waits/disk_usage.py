"""How much of a disk's time one source's requests took, and whether the disk was at a rate limit."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ckpttrace.kernel.arrays import SECTOR
from ckpttrace.kernel.intervals import Intervals
from ckpttrace.kernel.request_queue import RequestQueue
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.trace.kinds import IoFlag
from ckpttrace.trace.table import Floats
from ckpttrace.units import SECOND

# Up to this size, a request's time on the device hardly depends on its size.
SMALL_BYTES = 64 << 10

# A disk is at a ceiling if it is saturated for long enough, and completes work at nearly the same rate in
# most of _STRETCHES equal parts of that time.
_STRETCHES = 6
_FLAT, _EXACT = 0.08, 0.025
_SATURATED = 0.5
_SHORTEST_S = 1.0
_FEWEST_REQUESTS = 12


def cost(requests: Any, size: Any) -> Any:
    """A device's work in bytes, with a fixed charge for each request."""
    return size + requests * float(SMALL_BYTES)


@dataclass(frozen=True, kw_only=True)
class Ceiling:
    """A rate that the disk did not exceed. It is `exact` if it is as steady as a limit set in software."""

    unit: Literal["requests", "bytes"]
    per_s: float
    exact: bool


@dataclass(frozen=True, kw_only=True)
class DiskUsage:
    """One source's requests that were in flight during an interval.

    `serving_s` is the time for which one of them was the oldest in flight. `device_s` adds the cache flushes
    and journal writes that they caused. `ceiling` is measured over all the device's requests.
    """

    requests: int
    bytes: int
    adjacent_share: float
    serving_s: float
    device_s: float
    ceiling: Ceiling | None

    @property
    def mean_bytes(self) -> float:
        return self.bytes / max(self.requests, 1)


def measure_usage(
    queue: RequestQueue, shares: Floats, source: IoSource, window: tuple[int, int]
) -> DiskUsage:
    """`shares` says, for each request, how much of its time on the device is charged to `source`."""
    requests, (start, end) = queue.requests, window
    own = (requests.source == source) & (requests.end >= start) & (requests.time <= end)
    mine = requests.only("sector", "bytes")[own]
    follows = mine.sector[1:] == (mine.sector + mine.bytes // SECTOR)[:-1]
    turns = (np.clip(queue.turns.ends, start, end) - np.clip(queue.turns.starts, start, end)) / SECOND
    serving_s = float(turns[requests.source[queue.heads] == source].sum())
    return DiskUsage(
        requests=len(mine),
        bytes=int(mine.bytes.sum()),
        adjacent_share=float(follows.mean()) if len(follows) else 0.0,
        serving_s=serving_s,
        device_s=float((turns * shares[queue.heads]).sum()),
        ceiling=_ceiling(queue, window) if serving_s >= _SHORTEST_S else None,
    )


def _ceiling(queue: RequestQueue, window: tuple[int, int]) -> Ceiling | None:
    requests = queue.requests.only("time", "duration", "flags", "source", "bytes")
    done = (requests.end > window[0]) & (requests.end <= window[1]) & (requests.flags & IoFlag.OPEN == 0)
    requests = requests[done & (requests.source != IoSource.CACHE_FLUSH)]
    if len(requests) < _FEWEST_REQUESTS:
        return None
    requests = requests[np.argsort(requests.end, kind="stable")]
    whole, real = requests.end[[0, -1]], queue.requests.source[queue.heads] != IoSource.CACHE_FLUSH
    busy_s = Intervals(queue.turns.starts[real], queue.turns.ends[real]).seconds_between(whole)[0]
    if busy_s < _SATURATED * (whole[1] - whole[0]) / SECOND:
        return None
    # Each stretch runs from one completion to another, so that large requests are not cut in two.
    borders = np.linspace(requests.end[0], requests.end[-1], _STRETCHES + 1).astype(np.int64)
    at = np.searchsorted(requests.end, borders, side="right") - 1
    seconds = np.diff(requests.end[at]) / SECOND
    if not seconds.all():
        return None
    rates = {"requests": np.diff(at) / seconds, "bytes": np.diff(np.cumsum(requests.bytes)[at]) / seconds}
    # Cloud volumes count a request of over 256 kB as several.
    size = requests.bytes.mean()
    order: list[Literal["requests", "bytes"]] = ["requests", "bytes"]
    for unit in order if size <= SMALL_BYTES else order[::-1] if size <= 4 * SMALL_BYTES else order[1:]:
        level = float(np.median(rates[unit]))
        # The first and the last stretch may hold the start and the end of the load.
        spread = np.sort(np.abs(rates[unit] / level - 1))[-3] if level else np.inf
        if spread <= _FLAT:
            return Ceiling(unit=unit, per_s=level, exact=bool(spread <= _EXACT))
    return None
