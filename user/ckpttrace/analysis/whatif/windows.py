"""A window is a set of pages that leave the page cache together. These are the ones that calls make."""

from dataclasses import dataclass

import numpy as np

from ckpttrace.analysis.whatif.inputs import Ints, Recorded

# The largest checkpoint_flush_after that PostgreSQL accepts.
LARGEST_BATCH = 256


@dataclass(frozen=True, kw_only=True)
class Windows:
    """For each slot, the number of its window. They are sent in ascending order.

    `waiting` has, for each window, how many earlier requests still wait in the block layer when it is
    sent. The first `by_flusher` windows are the flusher's, which can join the pages of different files.
    """

    of_slot: Ints
    waiting: Ints
    by_flusher: int = 0


class Batches:
    """Writeback hints cover relations' pages only. The others stay dirty until the sync phase."""

    def __init__(self, recorded: Recorded) -> None:
        self._recorded = recorded
        self._slots = np.flatnonzero(recorded.pages.tablespace >= 0)
        self._time = recorded.pages.time[self._slots]
        self._queued, self._issued = np.sort(recorded.requests.queued), np.sort(recorded.requests.issued)
        hints_before = np.searchsorted(recorded.hints, self._time)
        self.recorded_sizes: Ints = np.diff(np.flatnonzero(np.diff(hints_before, prepend=-1, append=-1)))

    def as_recorded(self) -> Windows:
        """A batch is the writes between two groups of sync_file_range calls."""
        return self._windows(self.recorded_sizes)

    def of(self, pages: int) -> Windows:
        return self._windows(np.diff(np.arange(0, len(self._slots), pages), append=len(self._slots)))

    def _windows(self, sizes: Ints) -> Windows:
        of_slot = np.full(len(self._recorded.pages.time), len(sizes))
        of_slot[self._slots] = np.repeat(np.arange(len(sizes)), sizes)
        sent = self._time[np.cumsum(sizes) - 1]
        waiting = np.searchsorted(self._queued, sent) - np.searchsorted(self._issued, sent)
        return Windows(of_slot=of_slot, waiting=np.append(np.maximum(waiting, 0), 0))


def fixed(slots: int, pages: int) -> Windows:
    """The flusher sends everything whenever so many pages have been written. fsync sends the rest."""
    count = slots // pages + 1
    return Windows(of_slot=np.arange(slots) // pages, waiting=np.zeros(count, np.int64), by_flusher=count - 1)
