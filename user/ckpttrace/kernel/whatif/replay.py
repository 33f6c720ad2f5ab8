"""Count the requests and sweeps that pages make, given the window in which each leaves the page cache."""

from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.whatif.inputs import Recorded
from ckpttrace.kernel.whatif.windows import Windows
from ckpttrace.trace.table import Bools, Ints


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One replay. The values are null when the replay could not be trusted."""

    requests: int | None = None
    bytes_per_request: float | None = None
    sweeps: float | None = None


class Layout:
    """The pages as they lie on the disks, which no order changes."""

    def __init__(self, recorded: Recorded) -> None:
        extents, self.pages = recorded.extents, recorded.pages
        address = extents.disk << 56 | extents.address
        by_address = np.argsort(address, kind="stable")
        address, size = address[by_address], extents.bytes[by_address]
        self.page = extents.page[by_address]
        self.touches = address[:-1] + size[:-1] == address[1:]
        self.same_file = np.diff(self.pages.file[self.page]) == 0
        self.folio_starts = np.flatnonzero(np.diff(self.pages.folios(self.page), prepend=-1))
        self.bytes_before = np.append(0, np.cumsum(size))
        self.bytes = int(self.bytes_before[-1])
        self.full_request_bytes = _full_request_bytes(recorded)


def _full_request_bytes(recorded: Recorded) -> int:
    """The size of a full request. It depends on how scattered memory is, so it is taken from real ones."""
    sizes, least = recorded.requests.bytes, recorded.limits.request_bytes
    full = sizes[sizes >= least]
    return int(full.mean()) if len(full) else least


def _ends_sent_early(folio_starts: Ints, window: Ints, joined: Bools, by_range_sync: int) -> Ints:
    """The extents after which a request ends because an earlier call had already sent their folio.

    sync_file_range sends whole folios. If two runs of pages in a batch share one, the call for the first run
    takes it, and the second run goes out without its beginning.
    """
    ends = np.append(folio_starts[1:], len(window)) - 1
    in_batch = window == np.repeat(window[ends], ends - folio_starts + 1)
    closes_a_run = in_batch & np.append(~joined, False)
    closes_a_run[ends] = False
    early: Ints = ends[np.logical_or.reduceat(closes_a_run, folio_starts) & (window[ends] < by_range_sync)]
    return early[early < len(joined)]


class Replay:
    """One order of the pages. The extents are sorted by address once, so each replay is a linear pass."""

    def __init__(self, layout: Layout, order: Ints) -> None:
        self._layout, self.order = layout, order
        slot_of_page = np.empty_like(order)
        slot_of_page[order] = np.arange(len(order))
        self._slot = slot_of_page[layout.page]
        self._file, self._block = layout.pages.file[order], layout.pages.block[order]
        self._nearly_in_order = np.count_nonzero(np.diff(self._block) < 0) < len(order) / 10

    def predict(self, windows: Windows) -> Prediction:
        requests = self.requests(windows)
        return Prediction(
            requests=requests, bytes_per_request=self._layout.bytes / requests, sweeps=self._sweeps(windows)
        )

    def requests(self, windows: Windows) -> int:
        """The number of requests. Neighbours on the disk merge if they leave the page cache together.

        They also merge if the first is still waiting in the block layer when the second is sent.
        """
        layout, window = self._layout, windows.of_slot[self._slot]
        together = window[1:] == window[:-1]
        joined = layout.touches & together & (layout.same_file | (window[1:] < windows.by_flusher))
        if windows.by_range_sync and len(layout.folio_starts) < len(window):
            joined[_ends_sent_early(layout.folio_starts, window, joined, windows.by_range_sync)] = False
        if windows.waiting.any():
            runs = np.bincount(window[np.append(True, ~joined)], minlength=len(windows.waiting))
            sent = np.cumsum(runs)
            seam = np.flatnonzero(layout.touches & ~joined)
            left, right = window[seam], window[seam + 1]
            first, second = np.minimum(left, right), np.maximum(left, right)
            sent_between = np.maximum(sent[second] - runs[second] - sent[first], 0)
            joined[seam[sent_between < windows.waiting[second]]] = True
        run_bytes = np.diff(layout.bytes_before[np.flatnonzero(np.concatenate(([True], ~joined, [True])))])
        return int(np.sum(-(-run_bytes // layout.full_request_bytes)))

    def _sweeps(self, windows: Windows) -> float:
        """The figure of `sequentiality.sweeps`, given that a window sends each file in ascending order."""
        blocks, count = int(self._block.max()) + 1, len(windows.waiting)
        places = (self._file * count + windows.of_slot) * blocks + self._block
        # A merge sort is far quicker on what is nearly in order, and slower on what is not.
        places.sort(kind="stable" if self._nearly_in_order else None)
        visit = places // blocks
        block = places - visit * blocks
        file = visit // count
        starts = np.flatnonzero(np.append(True, file[1:] != file[:-1]))
        step = np.diff(block, prepend=0)
        step[starts] = 0
        forward = np.add.reduceat(np.maximum(step, 0), starts)
        backward = forward - np.add.reduceat(step, starts)
        span = np.maximum.reduceat(block, starts) - np.minimum.reduceat(block, starts)
        return float((np.maximum(forward, backward) + 1).sum() / (span + 1).sum())
