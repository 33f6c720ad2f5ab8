"""The two orders in which PostgreSQL can write a checkpoint's pages: sorted, or by buffer id.

An order says which page each write call writes. Pages that belong to no relation keep their places, since no
version sorts them.
"""

import numpy as np

from ckpttrace.kernel.arrays import narrowed
from ckpttrace.kernel.sequentiality import FILE_ORDER_BACKWARD_SHARE
from ckpttrace.postgres.whatif.inputs import CheckpointPages
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.table import Ints

_AS_RECORDED = slice(None)


def file_order(pages: CheckpointPages) -> Ints:
    """The sorted order: by file and block, with the tablespaces taking turns so that all finish together."""
    slots = np.flatnonzero(pages.tablespace >= 0)
    ordered = slots[ordering(narrowed(pages.rank)[slots], narrowed(pages.block)[slots])]
    space = narrowed(pages.tablespace)[ordered]
    progress = np.empty(len(ordered))
    for number, count in enumerate(np.bincount(space)):
        progress[space == number] = np.arange(count) / max(count, 1)
    return _fill(pages, slots, ordered[np.argsort(progress, kind="stable")])


def buffer_order(pages: CheckpointPages) -> Ints:
    """The unsorted order: by buffer id. It starts from 0, since the clock hand's position is not recorded."""
    slots = np.flatnonzero((pages.tablespace >= 0) & (pages.buffer >= 0))
    return _fill(pages, slots, slots[np.argsort(pages.buffer[slots])])


def is_in_file_order(pages: CheckpointPages, order: Ints | slice = _AS_RECORDED) -> bool:
    """Whether each tablespace's pages were written by file and block, but for a few.

    A buffer that gets another page after the sort is written out of turn, if it is dirty again.
    """
    places, tablespace = pages.rank << 32, narrowed(pages.tablespace)[order]
    places |= pages.block
    places = places[order]
    spaces = np.flatnonzero(np.bincount(tablespace + 1)[1:])
    each = (places[tablespace == space] for space in spaces)
    backward = sum(np.count_nonzero(own[1:] < own[:-1]) for own in each)
    return bool(backward <= FILE_ORDER_BACKWARD_SHARE * len(places))


def is_in_buffer_order(pages: CheckpointPages) -> bool:
    """Whether buffer ids ascend, wrapping around at most once."""
    buffer = pages.buffer
    return bool(np.count_nonzero(np.diff(buffer[buffer >= 0]) < 0) <= 1)


def _fill(pages: CheckpointPages, slots: Ints, with_pages: Ints) -> Ints:
    order = np.arange(pages.count)
    order[slots] = with_pages
    return order
