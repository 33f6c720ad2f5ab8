"""One writer's pages, followed from its write calls through bios to block requests."""

from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import distinct, firsts, positions, sums, total
from ckpttrace.kernel.calls import call_name
from ckpttrace.kernel.requests import (
    DiskActivity,
    DiskActivitySums,
    is_done,
    is_issued,
    is_timed,
    read_requests,
)
from ckpttrace.kernel.types import Submitter
from ckpttrace.kernel.untraceable import hidden_bytes, is_padded
from ckpttrace.kernel.written_blocks import WrittenBlocks, match_blocks
from ckpttrace.trace.kinds import Call, Kind, Reason, Role
from ckpttrace.trace.packed import PackedField, packed, parts, sorted_parts, with_columns
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Ints, Table


@dataclass(frozen=True, kw_only=True)
class FollowedWrites:
    """The rows at each layer, in time order, and the indexes that link them.

    `writes` are the write calls, and `write_file` numbers the file of each from 0. `extents` are the parts
    of data files that bios carried meanwhile, whoever wrote them. `blocks` matches the two. `requests` are
    those that carried a matched block. `block_request` is the row in `requests` for each block, or -1 if
    that request was lost. Any of them may be packed, so none can be changed.

    `range_syncs` are the writer's sync_file_range calls. The `returned` column of its `syncs` is 0 for one
    that was open at the end. `lost` counts the events lost meanwhile. `has_disks` is false, and `meanwhile`
    None, if there are no disks or if `hidden` bytes could not be followed to them. `padded` says that the
    filesystem sent whole large folios, including their clean pages.
    """

    page_bytes: int
    writes: Table
    write_file: PackedField = PackedField()
    extents: Table
    blocks: WrittenBlocks
    requests: Table
    block_request: PackedField = PackedField()
    range_syncs: Table
    syncs: Table
    lost: int
    has_disks: bool
    hidden: int
    padded: bool = False
    meanwhile: DiskActivity | None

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


def follow(
    trace: Trace,
    span: tuple[int, int],
    page_bytes: int,
    writes: Table,
    write_file: Table,
    range_syncs: Table,
    syncs: Table,
    extents: Table,
) -> FollowedWrites:
    """Follow some writes into the `extents` sent in a `span` of time, and on into their requests."""
    (start, end), blocks = span, match_blocks(writes, extents)
    requests, others, block_request = _requests(trace, start, end, extents, blocks)
    lost, disks = total(trace.table(Kind.LOSS, start=start, end=end).count), trace.snapshot_at(end).disks
    hidden = hidden_bytes(trace, start, end, writes, syncs, blocks) if disks and not lost else 0
    has_disks, inside = bool(disks) and not hidden, requests.time <= end
    own_bytes = total(np.append(inside, False)[block_request.request]) * blocks.unit
    meanwhile = others.apart_from(total(inside), own_bytes, requests.disk)
    return FollowedWrites(
        page_bytes=page_bytes,
        writes=writes,
        write_file=write_file,
        extents=extents,
        blocks=blocks,
        requests=requests,
        block_request=block_request,
        range_syncs=range_syncs,
        syncs=syncs,
        lost=lost,
        has_disks=has_disks,
        hidden=hidden,
        padded=is_padded(trace, end, extents, blocks, page_bytes),
        meanwhile=meanwhile if has_disks else None,
    )


def _requests(
    trace: Trace, start: int, end: int, extents: Table, blocks: WrittenBlocks
) -> tuple[Table, DiskActivitySums, Table]:
    """The requests that carried a block, the sums of all requests, and each block's row in the first."""
    serials = distinct(extents.request[blocks.bytes_by("extent", len(extents), copies=True) > 0])
    requests, others = read_requests(trace, start, end, serials)
    serials = requests.serial
    by_serial = np.append(np.argsort(serials, kind="stable"), -1)
    serials = serials[by_serial[:-1]]
    row = np.concatenate(
        [by_serial[positions(p.request, serials)] for _, p in parts(extents.only("request"))]
    )
    rows = (Table({"request": row[part.extent]}) for _, part in parts(blocks.rows.only("extent")))
    return requests, others, packed(rows)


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
