"""Count the requests and sweeps that pages make, given the window in which each leaves the page cache."""

from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import firsts, narrowed, total
from ckpttrace.kernel.whatif.inputs import Recorded
from ckpttrace.kernel.whatif.windows import Windows
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.packed import PackedField, group_slices, slices
from ckpttrace.trace.table import Bools, Ints

# A prediction is trusted if the replay of the real order comes this close to the real number of requests.
TOLERANCE = 0.15


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One replay. The values are null when the replay could not be trusted."""

    requests: int | None = None
    bytes_per_request: float | None = None
    sweeps: float | None = None


class Layout:
    """The pages as they lie on the disks, which no order changes."""

    page = PackedField()

    def __init__(self, recorded: Recorded) -> None:
        extents, self.pages = recorded.extents, recorded.pages
        by_address = ordering(extents.disk, extents.address)
        self.bytes_before = np.append(0, np.cumsum(extents.bytes[by_address]))
        self.touches = (
            np.diff((extents.disk << 56 | extents.address)[by_address] - self.bytes_before[:-1]) == 0
        )
        self.page = page = extents.page[by_address]
        del by_address
        self.same_file = ~firsts(self.pages.file[page])[1:]
        self.opens_folio = firsts(self.pages.folios(page))
        self.bytes = int(self.bytes_before[-1])
        self.full_request_bytes = _full_request_bytes(recorded)


def _full_request_bytes(recorded: Recorded) -> int:
    """The size of a full request. It depends on how scattered memory is, so it is taken from real ones."""
    sizes, least = recorded.requests.bytes, recorded.limits.request_bytes
    full = sizes[sizes >= least]
    return int(full.mean()) if len(full) else least


def _ends_sent_early(opens_folio: Bools, window: Ints, joined: Bools, by_range_sync: int) -> Ints:
    """The extents after which a request ends because an earlier call had already sent their folio.

    sync_file_range sends whole folios. If two runs of pages in a batch share one, the call for the first run
    takes it, and the second run goes out without its beginning.
    """
    folio_starts = np.flatnonzero(opens_folio)
    ends = np.append(folio_starts[1:], len(window)) - 1
    in_batch = window == np.repeat(window[ends], ends - folio_starts + 1)
    closes_a_run = in_batch & np.append(~joined, False)[: len(window)]
    closes_a_run[ends] = False
    early: Ints = ends[np.logical_or.reduceat(closes_a_run, folio_starts) & (window[ends] < by_range_sync)]
    return early[early < len(joined)]


class Replay:
    """One order of the pages. The extents are sorted by address once, so each replay is a linear pass."""

    def __init__(self, layout: Layout, order: Ints) -> None:
        self._layout, self.order = layout, narrowed(order)
        slot_of_page = np.empty_like(self.order)
        slot_of_page[order] = np.arange(len(order))
        self._slot = slot_of_page[layout.page]
        del slot_of_page
        self._file, self._block = narrowed(layout.pages.file)[order], narrowed(layout.pages.block)[order]
        self._opens_file = firsts(np.sort(self._file))
        self._nearly_in_order = total(self._block[1:] < self._block[:-1]) < len(order) / 10

    def predict(self, windows: Windows) -> Prediction:
        requests = self.requests(windows)
        return Prediction(
            requests=requests, bytes_per_request=self._layout.bytes / requests, sweeps=self._sweeps(windows)
        )

    def requests(self, windows: Windows) -> int:
        """The number of requests. Neighbours on the disk merge if they leave the page cache together.

        They also merge if the first is still waiting in the block layer when the second is sent.
        """
        layout = self._layout
        edges = np.flatnonzero(np.concatenate(([True], ~self._joined(windows), [True])))
        runs = (np.diff(layout.bytes_before[edges[own.start : own.stop + 1]]) for own in slices(len(edges)))
        return sum(total(-(-run_bytes // layout.full_request_bytes)) for run_bytes in runs)

    def _joined(self, windows: Windows) -> Bools:
        """For each extent but the last, whether it merges with the next."""
        layout, window = self._layout, narrowed(windows.of_slot)[self._slot]
        together = window[1:] == window[:-1]
        joined: Bools = layout.touches & together & (layout.same_file | (window[1:] < windows.by_flusher))
        if windows.by_range_sync and not layout.opens_folio.all():
            for rows in group_slices(layout.opens_folio):
                own = joined[rows]
                own[_ends_sent_early(layout.opens_folio[rows], window[rows], own, windows.by_range_sync)] = (
                    False
                )
        if windows.waiting.any():
            runs = np.bincount(window[np.append(True, ~joined)], minlength=len(windows.waiting))
            sent = np.cumsum(runs)
            for rows in slices(len(joined)):
                seam = rows.start + np.flatnonzero(layout.touches[rows] & ~joined[rows])
                left, right = window[seam], window[seam + 1]
                first, second = np.minimum(left, right), np.maximum(left, right)
                sent_between = np.maximum(sent[second] - runs[second] - sent[first], 0)
                joined[seam[sent_between < windows.waiting[second]]] = True
        return joined

    def _sweeps(self, windows: Windows) -> float:
        """The figure of `sequentiality.sweeps`, given that a window sends each file in ascending order."""
        blocks, count = int(self._block.max()) + 1, len(windows.waiting)
        places = np.multiply(self._file, count, dtype=np.int64)
        places += windows.of_slot
        places *= blocks
        places += self._block
        # A merge sort is far quicker on what is nearly in order, and slower on what is not.
        places.sort(kind="stable" if self._nearly_in_order else None)
        distance = span = 0
        for rows in group_slices(self._opens_file):
            block, starts = (
                places[rows] - places[rows] // blocks * blocks,
                np.flatnonzero(self._opens_file[rows]),
            )
            step = np.diff(block, prepend=0)
            step[starts] = 0
            forward = np.add.reduceat(np.maximum(step, 0), starts)
            distance += total(np.maximum(forward, forward - np.add.reduceat(step, starts)) + 1)
            span += total(np.maximum.reduceat(block, starts) - np.minimum.reduceat(block, starts) + 1)
        return distance / span
