"""A window is a set of pages that leave the page cache together. Here, sync_file_range makes them."""

from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.whatif.inputs import Recorded
from ckpttrace.trace.table import Bools, Ints


@dataclass(frozen=True, kw_only=True)
class Windows:
    """`of_slot` has the number of each slot's window. Windows are sent in ascending order.

    `waiting` has, for each window, how many earlier requests still wait in the block layer when it is sent.
    Either the first `by_flusher` windows are the flusher's, which can merge pages of different files, or the
    first `by_range_sync` are batches of sync_file_range calls. fsync sends the rest.
    """

    of_slot: Ints
    waiting: Ints
    by_flusher: int = 0
    by_range_sync: int = 0


class Batches:
    """Batches of sync_file_range calls. Pages that are not `batched` stay dirty until the fsync."""

    def __init__(self, recorded: Recorded) -> None:
        self._pages, requests = recorded.pages, recorded.requests
        self._slots = np.flatnonzero(recorded.pages.batched)
        self._time = recorded.pages.time[self._slots]
        self._queued, self._issued, self._done = map(
            np.sort, (requests.queued, requests.issued, requests.done)
        )
        range_syncs_before = np.searchsorted(recorded.range_syncs, self._time)
        # A recorded batch is the writes between two groups of sync_file_range calls.
        self.recorded_sizes: Ints = np.diff(
            np.flatnonzero(np.diff(range_syncs_before, prepend=-1, append=-1))
        )

    def sizes_of(self, pages: int) -> Ints:
        """The sizes that the batches would have if one were sent after every so many `pages`."""
        return np.diff(np.arange(0, len(self._slots), pages), append=len(self._slots))

    def windows(self, sizes: Ints, order: Ints) -> Windows:
        """A window for each batch. Each finds the block layer as busy as it really was at that time."""
        batch = np.repeat(np.arange(len(sizes)), sizes)
        sent = self._time[np.cumsum(sizes) - 1]
        queued = np.searchsorted(self._queued, sent)
        waiting, unfinished = (queued - np.searchsorted(left, sent) for left in (self._issued, self._done))
        batch[self._skipped(batch, order[self._slots], unfinished > 0)] = len(sizes)
        of_slot = np.full(len(order), len(sizes))
        of_slot[self._slots] = batch
        return Windows(
            of_slot=of_slot, waiting=np.append(np.maximum(waiting, 0), 0), by_range_sync=len(sizes)
        )

    def _skipped(self, batch: Ints, page: Ints, busy: Bools) -> Ints:
        """The pages that sync_file_range skips because the last batch is still writing their folio."""
        large = np.flatnonzero(self._pages.folio_bytes[page] > self._pages.page_bytes)
        folio = self._pages.folios(page[large])
        by_folio = np.argsort(folio, kind="stable")
        folio, large = folio[by_folio], large[by_folio]
        other_folio, step = np.diff(folio, prepend=-1) != 0, np.diff(batch[large], prepend=0)
        opens = other_folio | (step != 0)
        follows = (~other_folio & (step == 1))[opens][np.cumsum(opens) - 1]
        skipped: Ints = large[follows & busy[batch[large]]]
        return skipped


def fixed(slots: int, pages: int) -> Windows:
    """The windows if the flusher sent everything after every so many `pages`. fsync sends the rest."""
    count = slots // pages + 1
    return Windows(of_slot=np.arange(slots) // pages, waiting=np.zeros(count, np.int64), by_flusher=count - 1)
