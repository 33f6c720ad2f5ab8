"""One checkpoint's pages, from its write calls to the device."""

from dataclasses import replace

import numpy as np

from ckpttrace.kernel import sequentiality
from ckpttrace.kernel.arrays import (
    SECTOR,
    ascending,
    buckets,
    covered,
    distinct,
    firsts,
    latency,
    positions,
    ratio,
    sums,
    total,
)
from ckpttrace.kernel.calls import call_name
from ckpttrace.kernel.requests import DiskActivity, is_done, is_issued, is_timed
from ckpttrace.kernel.types import Submitter
from ckpttrace.postgres.checkpoint.events import CheckpointEvents
from ckpttrace.postgres.checkpoint.types import CheckpointIo, CheckpointLatency
from ckpttrace.trace.kinds import Call, Mark, Reason, Role
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND


def measure_io(events: CheckpointEvents, inherited: Ints | None) -> CheckpointIo:
    """`inherited` has the bytes of each piece."""
    writes, disks = events.writes, events.meanwhile
    written = total(writes.bytes)
    io = CheckpointIo(
        pages=written // events.page_bytes,
        write_calls=len(writes),
        written_bytes=written,
        sync_file_range_calls=len(events.range_syncs),
        fsync_calls=len(events.syncs),
    )
    if not events.lost:
        span = total(sequentiality.spans(events.write_file, writes.offset, writes.bytes)[1])
        io = replace(
            io,
            call_order=sequentiality.order_in_files(events.write_file, writes.offset, writes.bytes),
            dirty_density=ratio(min(written, span), span),
        )
    if disks is None:
        return io
    bios = _bios(events)
    io = _count(io, events, bios)
    io = replace(
        io, other_traffic=disks.others, inherited_bytes=None if inherited is None else total(inherited)
    )
    return io if events.lost else _orders(_backlog(io, events), events, bios, disks)


def measure_latency(events: CheckpointEvents) -> CheckpointLatency:
    disks = events.meanwhile
    calls = CheckpointLatency(
        write=latency(events.writes.duration),
        sync_file_range=latency(events.range_syncs.duration),
        fsync=latency(events.syncs.duration),
    )
    if disks is None:
        return calls
    requests, blocks = events.requests, events.blocks
    timed = is_timed(requests)
    # A page is on disk when the last of its requests has completed.
    landed = np.append(np.where(is_done(requests) & timed, requests.end, 0), 0)[events.block_request]
    on_disk = np.zeros(len(events.writes), np.int64)
    np.maximum.at(on_disk, blocks.write, landed)
    return replace(
        calls,
        cache_flush=disks.cache_flush,
        read=disks.read,
        queue=latency(requests.queued[timed]),
        device=latency(requests.duration[timed]),
        time_to_disk=None if events.lost else latency((on_disk - events.writes.time)[on_disk > 0]),
    )


def _bios(events: CheckpointEvents) -> Table:
    """The bios that carried the checkpoint's blocks, in the order queued. Pieces of one share its time."""
    extents = events.extents
    rows = np.lexsort((extents.sector, extents.tid, extents.disk, extents.time))
    first = firsts(extents.time[rows], extents.disk[rows], extents.tid[rows]) | (
        extents.starts_bio[rows] != 0
    )
    bio = np.empty(len(rows), np.int64)
    bio[rows] = np.cumsum(first) - 1
    sizes = sums(bio, extents.bytes, total(first))
    every = Table({"disk": extents.disk[rows[first]], "sector": extents.sector[rows[first]], "bytes": sizes})
    return every[np.bincount(bio[events.blocks.extent], minlength=len(sizes)) > 0]


def _count(io: CheckpointIo, events: CheckpointEvents, bios: Table) -> CheckpointIo:
    requests, blocks = events.requests, events.blocks
    sent = total(blocks.counted) * blocks.unit
    carried = len(blocks.counted) * blocks.unit
    front, back, whole = (total(requests.columns[f"{how}_merges"]) for how in ("front", "back", "request"))
    merges = front + back + whole
    timed = is_timed(requests)
    busy = covered(requests.time[timed], requests.end[timed])
    exact = not events.lost
    return replace(
        io,
        bios=len(bios),
        requests=len(requests),
        bytes=sent,
        unsent_bytes=io.written_bytes - sent if exact else None,
        merges=merges,
        front_merges=front,
        back_merges=back,
        request_merges=whole,
        splits=total(requests.splits),
        requeues=total(requests.requeues),
        merge_rate=ratio(merges, merges + len(requests)) if exact else None,
        pages_per_bio=ratio(carried / events.page_bytes, len(bios)) if exact else None,
        bytes_per_request=ratio(carried, len(requests)) if exact else None,
        request_bytes=buckets(requests.bytes, 4096, 2),
        submitters=_submitters(events),
        device_busy_s=busy / SECOND,
        mean_queue_depth=ratio(total(requests.duration[timed]), busy) if exact else None,
    )


def _submitters(events: CheckpointEvents) -> list[Submitter]:
    extents, blocks = events.extents, events.blocks
    units = np.bincount(blocks.extent[blocks.counted], minlength=len(extents))
    sender = extents.role.astype(np.int64) << 16 | extents.call.astype(np.int64) << 8 | extents.reason
    senders = distinct(sender)
    index = positions(sender, senders)
    found: dict[tuple[str, str | None], int] = {}
    for key, count in zip(senders.tolist(), sums(index, units, len(senders)).tolist(), strict=True):
        who = _sender(key >> 16, key >> 8 & 255, key & 255)
        found[who] = found.get(who, 0) + count * blocks.unit
    ranked = sorted(found.items(), key=lambda item: -item[1])
    return [Submitter(who=who, how=how, bytes=size) for (who, how), size in ranked if size]


def _sender(role: int, call: int, reason: int) -> tuple[str, str | None]:
    if reason != Reason.NONE:
        return "flusher", Reason.word(reason).replace("_", " ")
    return Role.word(role), None if call == Call.NONE else call_name(call)


def _backlog(io: CheckpointIo, events: CheckpointEvents) -> CheckpointIo:
    writes, blocks = events.writes, events.blocks
    sent_at = ascending(events.extents.time[blocks.extent[blocks.counted]])
    written = np.cumsum(writes.bytes)
    backlog = written - np.searchsorted(sent_at, writes.end) * blocks.unit
    sync = events.bounds.entered.get(Mark.SYNC) if Mark.WRITE in events.bounds.entered else None
    at_sync = None if sync is None else io.written_bytes - int(np.searchsorted(sent_at, sync)) * blocks.unit
    return replace(io, peak_backlog_bytes=int(backlog.max(initial=0)), backlog_at_sync_bytes=at_sync)


def _orders(io: CheckpointIo, events: CheckpointEvents, bios: Table, disks: DiskActivity) -> CheckpointIo:
    known = events.requests.only("disk", "sector", "bytes").where(is_issued(events.requests))
    request_order = sequentiality.order_on_disks(known.disk, known.sector * SECTOR, known.bytes)
    sequential_share, units = _sequential_share(events), _units(events)
    return replace(
        io,
        sequential_share=sequential_share,
        adjacent_request_share=request_order.adjacent_share if request_order else None,
        device_adjacent_request_share=disks.adjacent_share,
        sweeps=sequentiality.sweeps(units.file, units.sender, units.offset, events.blocks.unit),
        window_density=sequentiality.window_density(_pages(events, units), events.page_bytes),
        bio_order=sequentiality.order_on_disks(bios.disk, bios.sector * SECTOR, bios.bytes),
        request_order=request_order,
    )


def _sequential_share(events: CheckpointEvents) -> float | None:
    blocks, requests = events.blocks, events.requests
    issued = np.flatnonzero(np.append(is_issued(requests), False)[events.block_request])
    request = events.block_request[issued]
    issued = issued[np.lexsort((blocks.address[issued], request, requests.disk[request]))]
    disk = requests.disk[events.block_request[issued]]
    opens_page = (blocks.offset % events.page_bytes == 0)[issued]
    return sequentiality.sequential_share(disk, blocks.address[issued], opens_page, blocks.unit)


def _units(events: CheckpointEvents) -> Table:
    """The claims that count, grouped by file and in the order sent."""
    blocks = events.blocks
    file = events.write_file[blocks.write]
    rows = np.lexsort((blocks.offset, events.extents.time[blocks.extent], file))
    rows = rows[blocks.counted[rows]]
    sender = events.extents.role[blocks.extent[rows]]
    return Table({"block": rows, "file": file[rows], "sender": sender, "offset": blocks.offset[rows]})


def _pages(events: CheckpointEvents, units: Table) -> Table:
    """The units that open a page, with when it was written and when sent."""
    pages = units[units.offset % events.page_bytes == 0]
    rows = pages.columns.pop("block")
    written, sent = (
        events.writes.time[events.blocks.write[rows]],
        events.extents.time[events.blocks.extent[rows]],
    )
    return Table(pages.columns | {"written": written, "sent": sent})
