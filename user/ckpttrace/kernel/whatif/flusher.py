"""A model of the kernel's flusher, which decides the windows of pages that no system call sends.

Once enough is dirty, the flusher goes on through the files from where it last stopped, and wraps around at
the end. Each such sweep is a window. A page that is written ahead of the flusher still joins that sweep, so a
window can hold twice what is ever dirty at once.
"""

from dataclasses import dataclass, replace

import numpy as np

from ckpttrace.kernel.arrays import narrowed
from ckpttrace.kernel.whatif.inputs import Pages, Recorded
from ckpttrace.kernel.whatif.windows import Windows
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.packed import PART_ROWS, slices
from ckpttrace.trace.table import Ints

# A pass writes half a second's worth of pages, and the kernel assumes 100 MB/s until it has measured the
# device.
_UNMEASURED_PASS_BYTES = 50 << 20
# The model tracks the flusher's position in _ZONES zones, or in fewer if that would take over _STEPS steps.
# Precision matters little then: with so many sweeps, neighbouring pages seldom share one.
_ZONES, _STEPS = 64, 4096
_NEVER = 1 << 62


@dataclass(frozen=True, kw_only=True)
class Flusher:
    """A pass starts when `start_bytes` are dirty and cleans `pass_bytes`, both counted in whole folios.

    For each page that the flusher sends, the writer dirties `overlap` more. A page expires after `expiry_ns`.
    """

    start_bytes: int
    pass_bytes: int = _UNMEASURED_PASS_BYTES
    overlap: float = 0.0
    expiry_ns: int | None = None


def from_limits(recorded: Recorded) -> Flusher:
    """The flusher that the kernel's settings imply."""
    limits = recorded.limits
    return Flusher(start_bytes=limits.background_bytes or _NEVER, expiry_ns=limits.expiry_ns)


def from_passes(recorded: Recorded) -> Flusher:
    """The flusher as it was seen to act. That reflects cgroup limits, other writers and a slow disk."""
    pages, limits = recorded.pages, recorded.limits
    sent = np.full(pages.count, _NEVER)
    sent[recorded.extents.page] = recorded.extents.time
    earlier = _earlier_in_folio(pages, np.arange(len(sent)))
    cost = narrowed(pages.folio_bytes) * ((earlier < 0) | (sent[earlier] < pages.time))
    by_sent = np.argsort(sent, kind="stable")
    sent, cleaned = sent[by_sent], np.append(0, np.cumsum(cost[by_sent]))
    del earlier, by_sent
    dirtied = np.append(0, np.cumsum(cost))

    edges = np.stack([recorded.passes.start, recorded.passes.end])
    written, gone = np.searchsorted(pages.time, edges), np.searchsorted(sent, edges)
    useful = (written[0] < len(sent)) & (gone[1] > gone[0])
    if not useful.any():
        peak = int((dirtied[1:] - cleaned[np.searchsorted(sent, pages.time)]).max())
        return Flusher(
            start_bytes=max(limits.background_bytes or _NEVER, peak + 1), expiry_ns=limits.expiry_ns
        )
    written, gone = written[:, useful], gone[:, useful]
    return Flusher(
        start_bytes=max(int(np.median(dirtied[written[0]] - cleaned[gone[0]])), pages.page_bytes),
        pass_bytes=int(np.mean(cleaned[gone[1]] - cleaned[gone[0]])),
        overlap=min(float(np.sum(written[1] - written[0]) / np.sum(gone[1] - gone[0])), 1.0),
        expiry_ns=limits.expiry_ns,
    )


def sweep_windows(pages: Pages, order: Ints, flusher: Flusher, *, ascending: bool = False) -> Windows:
    """The windows that the flusher makes of pages written in `order`. The last is what is left for fsync.

    `ascending` says that the order goes forwards through each file.
    """
    windows = _swept(_Cache(pages, order, flusher), len(order), flusher)
    return _without_overtaking(pages, order, windows) if ascending else windows


def _swept(cache: "_Cache", slots: int, flusher: Flusher) -> Windows:
    while True:
        cache.write(cache.expiry_slot(), until_bytes=flusher.start_bytes)
        if cache.written == slots:
            return cache.windows()
        if cache.dirty_bytes() < flusher.start_bytes:
            cache.flush(_NEVER, overlap=0)
        else:
            cache.flush(flusher.pass_bytes, flusher.overlap)


def _without_overtaking(pages: Pages, order: Ints, windows: Windows) -> Windows:
    """Correct an artefact of zones: the real flusher sends ascending writes in the order written."""
    file = narrowed(pages.file)[order]
    last_first = narrowed(ordering(file))[::-1]
    apart = np.multiply(file[last_first], len(windows.waiting), dtype=np.int64)
    del file
    least = windows.of_slot[last_first]
    least += apart
    np.minimum.accumulate(least, out=least)
    least -= apart
    del apart
    of_slot = np.empty_like(least)
    of_slot[last_first] = least
    return replace(windows, of_slot=of_slot)


def _earlier_in_folio(pages: Pages, order: Ints) -> Ints:
    """For each slot, the last one before it that wrote to the same folio, or -1."""
    slots, opens_folio = pages.by_folio(order)
    earlier = np.full(len(order), -1)
    earlier[slots[1:]] = np.where(opens_folio[1:], -1, slots[:-1])
    return narrowed(earlier)


class _Cache:
    """The page cache, divided into zones that each hold an equal share of the written pages."""

    def __init__(self, pages: Pages, order: Ints, flusher: Flusher) -> None:
        self._earlier, self._folio_bytes = _earlier_in_folio(pages, order), narrowed(pages.folio_bytes)[order]
        self._page_bytes = pages.page_bytes
        most_sweeps = int(self._folio_bytes.sum()) // flusher.start_bytes + 1
        zones = max(1, min(_ZONES, _STEPS // most_sweeps))
        place = (pages.file << 32 | pages.block)[order]
        sample = np.sort(place[:: len(place) // _STEPS + 1])
        edges = sample[np.arange(1, zones) * len(sample) // zones]
        self._zone = np.searchsorted(edges, place, "right").astype(np.uint8)
        self._time, self._expiry_ns = pages.time, flusher.expiry_ns
        self._bytes, self._pages = np.zeros(zones, np.int64), np.zeros(zones, np.int64)
        self._cleaned_at = np.zeros(zones, np.int64)
        self._visits: list[int] = []  # for each zone that the flusher came to, the slots written by then
        self.written = 0

    def dirty_bytes(self) -> int:
        return int(self._bytes.sum())

    def expiry_slot(self) -> int:
        """The first slot that comes after the oldest dirty page has expired."""
        if self._expiry_ns is None:
            return len(self._time)
        oldest = min(int(self._cleaned_at[self._pages > 0].min(initial=self.written)), len(self._time) - 1)
        return int(np.searchsorted(self._time, self._time[oldest] + self._expiry_ns, "right"))

    def write(self, end: int, until_bytes: int = _NEVER) -> None:
        """Write the slots before `end`, but stop once `until_bytes` are dirty."""
        end = min(end, len(self._time))
        while self.written < end and (room := until_bytes - self.dirty_bytes()) > 0:
            slots = slice(self.written, min(end, self.written + min(room // self._page_bytes + 1, PART_ROWS)))
            zone = self._zone[slots]
            cost = np.where(self._earlier[slots] < self._cleaned_at[zone], self._folio_bytes[slots], 0)
            count = min(int(np.searchsorted(np.cumsum(cost), room)) + 1, len(zone))
            self._bytes += np.bincount(zone[:count], cost[:count], len(self._bytes)).astype(np.int64)
            self._pages += np.bincount(zone[:count], minlength=len(self._pages))
            self.written += count

    def flush(self, amount: int, overlap: float) -> None:
        """Make one pass, which ends when `amount` bytes are cleaned or every zone was visited."""
        owed = 0.0
        for _ in self._bytes:
            zone = len(self._visits) % len(self._bytes)
            self._visits.append(self.written)
            amount -= int(self._bytes[zone])
            owed += overlap * int(self._pages[zone])
            self._bytes[zone], self._pages[zone], self._cleaned_at[zone] = 0, 0, self.written
            self.write(self.written + int(owed))
            owed %= 1
            if amount <= 0:
                return

    def windows(self) -> Windows:
        """A page goes with the first sweep that came to its zone after it was written."""
        slots, zones = len(self._time), len(self._bytes)
        sweeps = -(-len(self._visits) // zones)
        visits = np.full((sweeps + 1) * zones, slots + 1)
        visits[: len(self._visits)] = self._visits
        by_zone = (visits.reshape(-1, zones) + np.arange(zones) * (slots + 2)).T.ravel()
        of_slot = np.empty(slots, np.int64)
        for rows in slices(slots):
            keys = self._zone[rows].astype(np.int64) * (slots + 2) + np.arange(rows.start, rows.stop)
            visit = np.searchsorted(by_zone, keys, "right")
            of_slot[rows] = np.where(by_zone[visit] % (slots + 2) <= slots, visit % (sweeps + 1), sweeps)
        return Windows(
            of_slot=of_slot,
            waiting=np.zeros(sweeps + 1, np.int64),
            by_flusher=sweeps,
        )
