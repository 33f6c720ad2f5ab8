"""One writer's pages, followed from its write calls through bios to block requests."""

from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import distinct, firsts, positions, sums, total
from ckpttrace.kernel.calls import call_name
from ckpttrace.kernel.requests import is_done, is_issued, is_timed
from ckpttrace.kernel.types import Submitter
from ckpttrace.kernel.written_blocks import WrittenBlocks
from ckpttrace.trace.kinds import Call, Reason, Role
from ckpttrace.trace.packed import PackedField, packed, parts, sorted_parts, with_columns
from ckpttrace.trace.table import Bools, Ints, Table


@dataclass(frozen=True, kw_only=True)
class FollowedWrites:
    """The rows at each layer, in time order, and the indexes that link them.

    `writes` are the write calls, and `write_file` numbers the file of each from 0. `extents` are the parts
    of data files that bios carried meanwhile, whoever wrote them. `blocks` matches the two. `requests` are
    those that carried a matched block. `block_request` is the row in `requests` for each block, or -1 if
    that request was lost. Any of them may be packed, so none can be changed.
    """

    page_bytes: int
    writes: Table
    write_file: PackedField = PackedField()
    extents: Table
    blocks: WrittenBlocks
    requests: Table
    block_request: PackedField = PackedField()

    @property
    def own_bytes(self) -> Ints:
        """For each request, the bytes in it that came from these writes."""
        # The blocks of lost requests go into one more place, at the end.
        found = np.zeros(len(self.requests) + 1, np.int64)
        np.add.at(found, self.block_request, self.blocks.unit)
        return found[:-1]

    def sent_bytes(self) -> Ints:
        """For each extent, the bytes in it that came from these writes. A mirror's copies count once."""
        return self.blocks.bytes_by("extent", len(self.extents))

    def issued_blocks(self) -> Bools:
        """For each block, whether the time at which its request went to the device is known."""
        issued: Bools = np.append(is_issued(self.requests), False)[self.block_request]
        return issued


def bios(followed: FollowedWrites) -> Table:
    """The disk, sector and bytes of each bio that carried a written block, in the order queued."""
    carried = followed.blocks.bytes_by("extent", len(followed.extents), copies=True) > 0
    extents = followed.extents.only("time", "disk", "tid", "sector", "bytes", "starts_bio")

    def joined(rows: Table) -> Table:
        # The extents of one bio have the same time, disk and task.
        first = np.flatnonzero(firsts(rows.time, rows.disk, rows.tid) | (rows.starts_bio != 0))
        every = with_columns(rows.only("disk", "sector")[first], bytes=np.add.reduceat(rows.bytes, first))
        return every.where(np.logical_or.reduceat(rows.carried, first))

    in_order = sorted_parts(with_columns(extents, carried=carried), "time", "disk", "tid", "sector")
    return packed(map(joined, in_order))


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
    sent, times = np.append(0, np.cumsum(followed.sent_bytes())), followed.extents.time
    peak = written = 0
    for _, writes in parts(followed.writes.only("time", "duration", "bytes")):
        levels = written + np.cumsum(writes.bytes) - sent[np.searchsorted(times, writes.end)]
        peak, written = int(levels.max(initial=peak)), written + total(writes.bytes)
    return peak, None if after is None else written - int(sent[np.searchsorted(times, after)])


def times_to_disk(followed: FollowedWrites) -> Ints:
    """Nanoseconds from each write call until the last of its requests completed, where one was seen to."""
    requests, writes = followed.requests, followed.writes
    ends = np.append(np.where(is_done(requests) & is_timed(requests), requests.end, 0), 0)
    on_disk, request = np.zeros(len(writes), np.int64), followed.block_request
    for rows, blocks in parts(followed.blocks.rows.only("write")):
        np.maximum.at(on_disk, blocks.write, ends[request[rows]])
    del ends, request
    return (on_disk - writes.time)[on_disk > 0]
