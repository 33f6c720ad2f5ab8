"""Sequentiality: how closely a series of writes follows the order of its files or of the disk.

`sequential_share` is the headline figure. `order_in_files` and `order_on_disks` classify each step from one
operation to the next. `sweeps` and `window_density` show how much order the page cache restored.
"""

from collections.abc import Iterator

import numpy as np

from ckpttrace.kernel.arrays import buckets, firsts, grouped, ratio, sums, total
from ckpttrace.kernel.followed_writes import FollowedWrites
from ckpttrace.kernel.types import Order
from ckpttrace.trace.packed import group_slices, packed, parts, sorted_parts, with_columns
from ckpttrace.trace.table import Bools, Ints, Table

# Writes count as being in file order if at most this share of steps go backwards. In a random order half do.
# The allowance is for the few pages that a sorting writer does not sort.
FILE_ORDER_BACKWARD_SHARE = 0.02
# Order means little for fewer pages than this, which are mostly one page each of many files.
FEWEST_PAGES = 64
# With at most this many sweeps, the files were in effect written in one pass.
ONE_SWEEP = 1.5


def order_on_disks(disk: Ints, start: Ints, length: Ints) -> Order | None:
    """The order of operations, given in time order, by disk address. Each disk is followed separately."""
    rows = grouped(disk) if (disk[1:] < disk[:-1]).any() else slice(None)
    return _order(disk[rows], start[rows], length[rows], crossing_is_a_step=False)


def order_in_files(file: Ints, start: Ints, length: Ints) -> Order | None:
    """The order of write calls, given in time order, by file offset. A change of file counts as a step."""
    return _order(file, start, length, crossing_is_a_step=True)


def _order(where: Ints, start: Ints, length: Ints, *, crossing_is_a_step: bool) -> Order | None:
    crossing = firsts(where)
    steps = len(start) - (1 if crossing_is_a_step else total(crossing))
    if steps < 1:
        return None
    jump = np.diff(start, prepend=0)
    jump[1:] -= length[:-1]
    runs = np.add.reduceat(length, np.flatnonzero(crossing | (jump != 0)))
    mean_run, longest_run = float(runs.mean()), int(runs.max())
    seeks, within = jump[~crossing & (jump != 0)], len(start) - total(crossing)
    del jump, runs
    forward = total(seeks > 0)
    np.abs(seeks, out=seeks)
    return Order(
        steps=steps,
        adjacent_share=(within - len(seeks)) / steps,
        forward_share=forward / steps,
        backward_share=(len(seeks) - forward) / steps,
        other_file_share=(steps - within) / steps,
        mean_run_bytes=mean_run,
        longest_run_bytes=longest_run,
        median_seek_bytes=float(np.median(seeks)) if len(seeks) else None,
        total_seek_bytes=total(seeks),
        seek_bytes=buckets(seeks, 16 << 10, 4),
    )


def sequential_share(disk: Ints, address: Ints, opens_page: Bools, unit: int) -> float | None:
    """The share, 0 to 1, of pages that lie on the disk directly after the block issued before them.

    Each row is a block of `unit` bytes. Rows are grouped by disk, in the order issued, and `opens_page` marks
    a page's first block. The first block on each disk has nothing to follow and is left out. The share is
    None if no page is left.
    """
    has_one_before = opens_page & ~firsts(disk)
    return ratio(total(has_one_before[1:] & (np.diff(address) == unit)), total(has_one_before))


def sequential_share_of(followed: FollowedWrites) -> float | None:
    """`sequential_share` of a writer's blocks, leaving out those whose time of issue is unknown."""
    disks, blocks = followed.requests.disk, followed.blocks

    def issued() -> Iterator[Table]:
        known, requests = followed.issued_blocks(), followed.block_request
        for rows, part in parts(blocks.rows.only("address", "offset")):
            part = with_columns(part, request=requests[rows]).where(known[rows])
            turn = disks[part.request].astype(np.int64) * len(disks) + part.request
            opens_page = part.offset % followed.page_bytes == 0
            yield with_columns(part.only("address"), turn=turn, opens_page=opens_page)

    rows = Table.join(
        [
            with_columns(part.only("address", "opens_page"), disk=disks[part.turn % max(len(disks), 1)])
            for part in sorted_parts(packed(issued()), "turn", "address")
        ]
    )
    return sequential_share(rows.disk, rows.address, rows.opens_page != 0, blocks.unit)


def spans(file: Ints, offset: Ints, length: Ints | int) -> tuple[Ints, Ints]:
    """For each file, numbered from 0: the first byte written, and the length from there to the last."""
    count = int(file.max(initial=-1)) + 1
    low, high = np.full(count, np.iinfo(np.int64).max), np.zeros(count, np.int64)
    np.minimum.at(low, file, offset)
    np.maximum.at(high, file, offset + length)
    return low, np.maximum(high - low, 0)


def sweeps(file: Ints, sender: Ints, offset: Ints, unit: int) -> float | None:
    """How many passes over the files the writes amount to: the distance travelled over the span written.

    Writing in order gives 1. Each row is a block of `unit` bytes. Rows are grouped by file, in the order
    sent.

    When two kinds of sender work on one file at once, each switch between them would look like a new pass. So
    each file is also measured sender by sender, and the smaller distance counts.
    """
    each = [_travel(file[rows], sender[rows], offset[rows], unit) for rows in group_slices(firsts(file))]
    return ratio(*map(sum, zip(*each, strict=True)))


def _travel(file: Ints, sender: Ints, offset: Ints, unit: int) -> tuple[int, int]:
    """The distance travelled in some whole files, and their span."""
    span = spans(file, offset, unit)[1]

    def travelled(rows: Ints | slice, *keys: Ints) -> Ints:
        step, files = np.diff(offset[rows], prepend=0), file[rows]
        step[firsts(*(key[rows] for key in keys))] = 0
        forward = sums(files, np.maximum(step, 0), len(span))
        longer: Ints = np.maximum(forward, forward - sums(files, step, len(span)))
        return longer + unit

    together, apart = travelled(slice(None), file), travelled(grouped(sender), file, sender)
    return total(np.minimum(together, np.maximum(apart, span))[span > 0]), total(span)


def window_density(pages: Table, page_bytes: int) -> float | None:
    """The share, 0 to 1, of a file's pages that were dirty together and so could be sent in one pass.

    Two pages that one sender sent in a row were in the same window if the second lies further on in the file
    and was already dirty when the first was sent. The density is the inverse of the mean step between such
    pages. `pages` comes from `page_times`.
    """
    pages, steps, distance = Table(pages.columns), 0, 0
    for rows in group_slices(firsts(pages.file)):
        own = pages[rows][grouped(pages.sender[rows])]
        step = own.offset - np.roll(own.offset, 1)
        same_window = ~firsts(own.file, own.sender) & (step > 0) & (own.written <= np.roll(own.sent, 1))
        steps, distance = steps + total(same_window), distance + total(step[same_window])
    return ratio(steps * page_bytes, distance)


def in_order_sent(followed: FollowedWrites) -> Table:
    """The input of `sweeps`: a writer's blocks, grouped by file and in the order in which bios took them."""

    def counted() -> Iterator[Table]:
        file, time, role = followed.write_file, followed.extents.time, followed.extents.role
        for _, part in parts(followed.blocks.rows.only("write", "extent", "offset", "counted")):
            part = part.where(part.counted != 0)
            sent = {"file": file[part.write], "sent": time[part.extent], "sender": role[part.extent]}
            yield with_columns(part.only("write", "offset"), **sent)

    return packed(sorted_parts(packed(counted()), "file", "sent", "offset"))


def page_times(followed: FollowedWrites, sent: Table) -> Table:
    """The input of `window_density`: the rows of `in_order_sent` that start a page, with their times."""
    written, pages = followed.writes.time, (p[p.offset % followed.page_bytes == 0] for _, p in parts(sent))
    return packed(
        with_columns(part.only("file", "sender", "offset", "sent"), written=written[part.write])
        for part in pages
    )


def backward_share(calls: Order | None) -> float | None:
    """Of the steps that stay in one file, the share that go backwards. None if no step stays.

    Steps to another file are left out, because a sorting writer may alternate between directories.
    """
    if calls is None:
        return None
    within = calls.adjacent_share + calls.forward_share + calls.backward_share
    return calls.backward_share / within if within else None
