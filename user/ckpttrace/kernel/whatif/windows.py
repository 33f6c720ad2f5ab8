"""A window is a set of pages that leave the page cache together. Here, sync_file_range makes them."""

from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import ascending, total
from ckpttrace.kernel.whatif.inputs import Recorded
from ckpttrace.trace.packed import PackedField, group_slices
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

    _time, _queued, _issued, _done = PackedField(), PackedField(), PackedField(), PackedField()

    def __init__(self, recorded: Recorded) -> None:
        self._pages, self._batched, requests = recorded.pages, recorded.pages.batched, recorded.requests
        self._time = time = recorded.pages.time[self._batched]
        self._queued = ascending(requests.queued)
        self._issued = ascending(requests.issued)
        self._done = ascending(requests.done)
        range_syncs_before = np.searchsorted(recorded.range_syncs, time)
        # A recorded batch is the writes between two groups of sync_file_range calls.
        self.recorded_sizes: Ints = np.diff(
            np.flatnonzero(np.diff(range_syncs_before, prepend=-1, append=-1))
        )

    def sizes_of(self, pages: int) -> Ints:
        """The sizes that the batches would have if one were sent after every so many `pages`."""
        return np.diff(np.arange(0, total(self._batched), pages), append=total(self._batched))

    def windows(self, sizes: Ints, order: Ints) -> Windows:
        """A window for each batch. Each finds the block layer as busy as it really was at that time."""
        sent = self._time[np.cumsum(sizes) - 1]
        queued = np.searchsorted(self._queued, sent)
        waiting = queued - np.searchsorted(self._issued, sent)
        slots, opens_folio = self._pages.by_folio(order, self._batched)
        of_slot = np.full(len(order), len(sizes))
        of_slot[self._batched] = np.repeat(np.arange(len(sizes)), sizes)
        if len(slots):
            busy = queued > np.searchsorted(self._done, sent)
            for rows in group_slices(opens_folio):
                of_slot[slots[rows][_skipped(of_slot[slots[rows]], opens_folio[rows], busy)]] = len(sizes)
        return Windows(
            of_slot=of_slot, waiting=np.append(np.maximum(waiting, 0), 0), by_range_sync=len(sizes)
        )


def _skipped(batch: Ints, opens_folio: Bools, busy: Bools) -> Bools:
    """Which pages sync_file_range skips because the last batch is still writing their folio."""
    step = np.diff(batch, prepend=0)
    opens = opens_folio | (step != 0)
    follows: Bools = (~opens_folio & (step == 1))[opens][np.cumsum(opens) - 1]
    return follows & busy[batch]


def fixed(slots: int, pages: int) -> Windows:
    """The windows if the flusher sent everything after every so many `pages`. fsync sends the rest."""
    count = slots // pages + 1
    return Windows(of_slot=np.arange(slots) // pages, waiting=np.zeros(count, np.int64), by_flusher=count - 1)
