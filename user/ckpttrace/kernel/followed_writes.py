"""One writer's pages, followed from its write calls through bios to block requests."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ckpttrace.kernel.arrays import ascending, distinct, firsts, positions, sums, total
from ckpttrace.kernel.calls import call_name
from ckpttrace.kernel.requests import is_done, is_issued, is_timed
from ckpttrace.kernel.types import Submitter
from ckpttrace.kernel.written_blocks import WrittenBlocks
from ckpttrace.trace.kinds import Call, Reason, Role
from ckpttrace.trace.table import Bools, Ints, Table


@dataclass(frozen=True, kw_only=True)
class FollowedWrites:
    """The rows at each layer, in time order, and the indexes that link them.

    `writes` are the write calls, and `write_file` numbers the file of each from 0. `extents` are the parts
    of data files that bios carried meanwhile, whoever wrote them. `blocks` matches the two. `requests` are
    those that carried a matched block. `block_request` is the row in `requests` for each block, or -1 if
    that request was lost.
    """

    page_bytes: int
    writes: Table
    write_file: Ints
    extents: Table
    blocks: WrittenBlocks
    requests: Table
    block_request: Ints

    @cached_property
    def own_bytes(self) -> Ints:
        """For each request, the bytes in it that came from these writes."""
        known = self.block_request[self.block_request >= 0]
        return np.bincount(known, minlength=len(self.requests)) * self.blocks.unit

    def sent_bytes(self) -> Ints:
        """For each extent, the bytes in it that came from these writes. A mirror's copies count once."""
        blocks = self.blocks
        return np.bincount(blocks.extent[blocks.counted], minlength=len(self.extents)) * blocks.unit

    def issued_blocks(self) -> Bools:
        """For each block, whether the time at which its request went to the device is known."""
        return np.append(is_issued(self.requests), False)[self.block_request]


def bios(followed: FollowedWrites) -> Table:
    """The disk, sector and bytes of each bio that carried a written block, in the order queued."""
    extents = followed.extents
    # The extents of one bio have the same time, disk and task.
    rows = np.lexsort((extents.sector, extents.tid, extents.disk, extents.time))
    first = firsts(extents.time[rows], extents.disk[rows], extents.tid[rows])
    first |= extents.starts_bio[rows] != 0
    bio = np.empty(len(rows), np.int64)
    bio[rows] = np.cumsum(first) - 1
    sizes = sums(bio, extents.bytes, total(first))
    every = Table({"disk": extents.disk[rows[first]], "sector": extents.sector[rows[first]], "bytes": sizes})
    return every[np.bincount(bio[followed.blocks.extent], minlength=len(sizes)) > 0]


def submitters(followed: FollowedWrites) -> list[Submitter]:
    """Who sent the written pages to the block layer, the largest sender first."""
    extents = followed.extents
    sender = extents.role.astype(np.int64) << 16 | extents.call.astype(np.int64) << 8 | extents.reason
    senders = distinct(sender)
    sizes = sums(positions(sender, senders), followed.sent_bytes(), len(senders))
    found: dict[tuple[str, str | None], int] = {}
    for key, size in zip(senders.tolist(), sizes.tolist(), strict=True):
        who = _sender(key >> 16, key >> 8 & 255, key & 255)
        found[who] = found.get(who, 0) + size
    ranked = sorted(found.items(), key=lambda item: -item[1])
    return [Submitter(who=who, how=how, bytes=size) for (who, how), size in ranked if size]


def _sender(role: int, call: int, reason: int) -> tuple[str, str | None]:
    if reason != Reason.NONE:
        return "flusher", Reason.word(reason).replace("_", " ")
    return Role.word(role), None if call == Call.NONE else call_name(call)


def backlog(followed: FollowedWrites, after: int | None) -> tuple[int, int | None]:
    """Bytes written but not yet in a bio: their peak, and their level at a time `after` the last write."""
    writes, blocks = followed.writes, followed.blocks
    sent_at = ascending(followed.extents.time[blocks.extent[blocks.counted]])
    levels = np.cumsum(writes.bytes) - np.searchsorted(sent_at, writes.end) * blocks.unit
    left = None if after is None else total(writes.bytes) - int(np.searchsorted(sent_at, after)) * blocks.unit
    return int(levels.max(initial=0)), left


def times_to_disk(followed: FollowedWrites) -> Ints:
    """Nanoseconds from each write call until the last of its requests completed, where one was seen to."""
    requests, writes = followed.requests, followed.writes
    ends = np.where(is_done(requests) & is_timed(requests), requests.end, 0)
    on_disk = np.zeros(len(writes), np.int64)
    np.maximum.at(on_disk, followed.blocks.write, np.append(ends, 0)[followed.block_request])
    return (on_disk - writes.time)[on_disk > 0]
