"""Whose requests a disk had before it while a process waited for it, and whether it was at a rate limit.

The order inside a device cannot be seen, and many serve several requests at once. So each instant is shared
among all that were queued or in flight, by their cost. A cache flush stands for the writes that it covers.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ckpttrace.kernel.arrays import SECTOR, among, covered
from ckpttrace.trace.kinds import IoFlag, Op
from ckpttrace.trace.table import Bools, Floats, Ints, Table
from ckpttrace.units import SECOND

# Up to this size, a request's time on the device hardly depends on its size.
SMALL_BYTES = 64 << 10

# How far to look back for the writes that a cache flush covers, and for whoever dirtied a page. The kernel's
# flusher sends a page once it has been dirty for 30 s.
FLUSHED_WITHIN, DIRTIED_WITHIN = 2 * SECOND, 40 * SECOND
# A sync takes a handful of requests in turn, so a request that is this many times faster went past it.
OVERTAKING = 10
# No storage in use serves a request more slowly than this, or fewer bytes than this in a second.
SLOWEST_REQUEST_S, _SLOWEST_BYTES_PER_S = 0.05, 500_000

# A disk is at a ceiling if it is mostly busy for a second or more, and completes work at nearly the same rate
# in most of _STRETCHES equal parts of that time.
_STRETCHES = 6
_FLAT, _EXACT = 0.08, 0.025
_FEWEST_REQUESTS = 2 * _STRETCHES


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
    """One source's `rows` of requests. They took `share` of the waiting, and so about `device_s` of a window.

    `ceiling` is measured over all the device's requests.
    """

    source: int
    rows: Table
    share: float
    device_s: float
    ceiling: Ceiling | None

    @property
    def requests(self) -> int:
        return len(self.rows)

    @property
    def bytes(self) -> int:
        return int(self.rows.bytes.sum())

    @property
    def too_slow(self) -> bool:
        """Whether no working disk would have needed so long for this load."""
        return self.device_s > self.requests * SLOWEST_REQUEST_S + self.bytes / _SLOWEST_BYTES_PER_S

    @property
    def mean_bytes(self) -> float:
        return self.bytes / max(self.requests, 1)

    @property
    def adjacent_share(self) -> float:
        follows = self.rows.sector[1:] == (self.rows.sector + self.rows.bytes // SECTOR)[:-1]
        return float(follows.mean()) if len(follows) else 0.0


def measure_usage(
    requests: Table, times: Ints, weights: Floats, window: tuple[int, int], too_fast: float
) -> dict[int, DiskUsage]:
    """Share out the waiting at some `times`, which have `weights`. Nobody gets an instant with no request.

    The requests' `source` column numbers whoever they were sent for. A request that took under `too_fast`
    nanoseconds went past the waiting process, and was not in its way.
    """
    ceiling, flushes = _ceiling(requests, window), requests[requests.op == Op.FLUSH]
    requests = requests[~_is_flush(requests)]
    flushing = np.searchsorted(flushes.time, requests.end)
    written = np.flatnonzero((requests.op == Op.WRITE) & (flushing < len(flushes)))
    rows = np.append(np.arange(len(requests)), written)
    starts = np.append(requests.time - requests.queued, flushes.time[flushing[written]])
    ends = np.append(requests.end, flushes.end[flushing[written]])
    near = (ends - starts >= too_fast) & (ends > window[0]) & (starts < window[1])
    rows, starts, ends = rows[near], starts[near], ends[near]

    def pending(own: Any) -> Floats:
        costs = cost(1, requests.bytes[rows[own]])
        begun, ended = (
            np.bincount(np.searchsorted(times, side[own]), costs, len(times) + 1) for side in (starts, ends)
        )
        return np.cumsum(begun - ended)[:-1]

    whole, found = np.maximum(pending(slice(None)), 1), {}
    for source in np.unique(requests.source[rows]).tolist():
        own = requests.source[rows] == source
        if share := float(np.average(pending(own) / whole, weights=weights)):
            device_s = share * (window[1] - window[0]) / SECOND
            mine = requests[np.unique(rows[own])]
            found[source] = DiskUsage(
                source=source, rows=mine, share=share, device_s=device_s, ceiling=ceiling
            )
    return found


def hung(requests: Table) -> bool:
    """Whether one of them took too long even from the completion of the one before."""
    rows = requests[np.argsort(requests.end)]
    served_s = (rows.end - np.maximum(rows.time, np.append(0, rows.end)[:-1])) / SECOND
    return bool((served_s > SLOWEST_REQUEST_S + rows.bytes / _SLOWEST_BYTES_PER_S).any())


def _is_flush(requests: Table) -> Bools:
    return among(requests.op, (Op.FLUSH, Op.EMPTY_FLUSH))


def _ceiling(requests: Table, window: tuple[int, int]) -> Ceiling | None:
    requests = requests.only("time", "duration", "flags", "op", "bytes")
    done = (requests.end > window[0]) & (requests.end <= window[1]) & (requests.flags & IoFlag.OPEN == 0)
    requests = requests[done & (~_is_flush(requests))]
    if len(requests) < _FEWEST_REQUESTS:
        return None
    requests = requests[np.argsort(requests.end, kind="stable")]
    first, last = requests.end[[0, -1]]
    if last - first < SECOND or covered(np.maximum(requests.time, first), requests.end) < (last - first) / 2:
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
