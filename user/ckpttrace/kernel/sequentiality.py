"""How orderly a sequence of writes is. docs/reference.md defines each measure."""

import numpy as np

from ckpttrace.kernel.arrays import buckets, firsts, grouped, ratio, sums, total
from ckpttrace.kernel.types import Order
from ckpttrace.trace.table import Bools, Ints, Table

# In file order no step goes backwards, and in a random order half do. The slack is for SLRU pages.
FILE_ORDER_BACKWARD_SHARE = 0.02
# A smaller checkpoint is mostly one page each of many files.
FEWEST_PAGES = 64
# Up to here the files were in effect written in one pass.
ONE_SWEEP = 1.5


def order_on_disks(disk: Ints, start: Ints, length: Ints) -> Order | None:
    """Operations in time order. Each disk has a head of its own, so none steps to another."""
    rows = grouped(disk)
    return _order(disk[rows], start[rows], length[rows], crossing_is_a_step=False)


def order_in_files(file: Ints, start: Ints, length: Ints) -> Order | None:
    return _order(file, start, length, crossing_is_a_step=True)


def _order(where: Ints, start: Ints, length: Ints, *, crossing_is_a_step: bool) -> Order | None:
    crossing = firsts(where)
    steps = len(start) - (1 if crossing_is_a_step else total(crossing))
    if steps < 1:
        return None
    jump = start - np.roll(start + length, 1)
    within = jump[~crossing]
    runs = np.add.reduceat(length, np.flatnonzero(crossing | (jump != 0)))
    seeks = np.abs(within[within != 0])
    return Order(
        steps=steps,
        adjacent_share=total(within == 0) / steps,
        forward_share=total(within > 0) / steps,
        backward_share=total(within < 0) / steps,
        other_file_share=(steps - len(within)) / steps,
        mean_run_bytes=float(runs.mean()),
        longest_run_bytes=int(runs.max()),
        median_seek_bytes=float(np.median(seeks)) if len(seeks) else None,
        total_seek_bytes=total(seeks),
        seek_bytes=buckets(seeks, 16 << 10, 4),
    )


def sequential_share(disk: Ints, address: Ints, opens_page: Bools, unit: int) -> float | None:
    """Units, grouped by disk and in the order issued. The first page on a disk has nothing to follow."""
    has_one_before = opens_page & ~firsts(disk)
    return ratio(total(has_one_before & (address == np.roll(address, 1) + unit)), total(has_one_before))


def spans(file: Ints, offset: Ints, length: Ints | int) -> tuple[Ints, Ints]:
    """For files numbered from 0: the first byte written, and the distance from it to past the last."""
    count = int(file.max(initial=-1)) + 1
    low, high = np.full(count, np.iinfo(np.int64).max), np.zeros(count, np.int64)
    np.minimum.at(low, file, offset)
    np.maximum.at(high, file, offset + length)
    return low, np.maximum(high - low, 0)


def sweeps(file: Ints, sender: Ints, offset: Ints, unit: int) -> float | None:
    """Units, grouped by file and in the order sent.

    When two kinds of sender work on one file at once, each turn from one to the other would pass for
    a sweep. So the file is also measured for each alone, and the shorter way counts.
    """
    span = spans(file, offset, unit)[1]

    def travelled(rows: Ints | slice, *keys: Ints) -> Ints:
        step, files = np.diff(offset[rows], prepend=0), file[rows]
        step[firsts(*(key[rows] for key in keys))] = 0
        forward = sums(files, np.maximum(step, 0), len(span))
        longer: Ints = np.maximum(forward, forward - sums(files, step, len(span)))
        return longer + unit

    together, apart = travelled(slice(None), file), travelled(grouped(sender), file, sender)
    return ratio(total(np.minimum(together, np.maximum(apart, span))[span > 0]), total(span))


def window_density(pages: Table, page_bytes: int) -> float | None:
    """`pages` has file, sender, offset, written and sent, grouped by file and in the order sent.

    Two of one sender's were in one window if the second lies ahead and was already dirty when the
    first was sent. The density is the inverse of the mean step between such pages.
    """
    pages = pages[grouped(pages.sender)]
    step = pages.offset - np.roll(pages.offset, 1)
    same_window = ~firsts(pages.file, pages.sender) & (step > 0) & (pages.written <= np.roll(pages.sent, 1))
    return ratio(total(same_window) * page_bytes, total(step[same_window]))


def backward_share(calls: Order | None) -> float | None:
    """Of the steps that stay in one file, the share that go backwards. None if no step stays.

    Steps to another file are left out because a sorted checkpoint alternates between tablespaces.
    """
    if calls is None:
        return None
    within = calls.adjacent_share + calls.forward_share + calls.backward_share
    return calls.backward_share / within if within else None
