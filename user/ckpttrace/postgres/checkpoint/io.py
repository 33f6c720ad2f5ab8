"""One checkpoint's pages, from its write calls to the device."""

from dataclasses import replace

import numpy as np

from ckpttrace.kernel import order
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
        span = total(order.spans(events.write_file, writes.offset, writes.bytes)[1])
        io = replace(
            io,
            call_order=order.order_in_files(events.write_file, writes.offset, writes.bytes),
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
    requests, claims = events.requests, events.claims
    timed = is_timed(requests)
    # A page is on disk when the last of its requests has completed.
    landed = np.append(np.where(is_done(requests) & timed, requests.end, 0), 0)[events.claim_request]
    on_disk = np.zeros(len(events.writes), np.int64)
    np.maximum.at(on_disk, claims.write, landed)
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
    pieces = events.pieces
    rows = np.lexsort((pieces.sector, pieces.tid, pieces.disk, pieces.time))
    first = firsts(pieces.time[rows], pieces.disk[rows], pieces.tid[rows]) | (pieces.starts_bio[rows] != 0)
    bio = np.empty(len(rows), np.int64)
    bio[rows] = np.cumsum(first) - 1
    sizes = sums(bio, pieces.bytes, total(first))
    every = Table({"disk": pieces.disk[rows[first]], "sector": pieces.sector[rows[first]], "bytes": sizes})
    return every[np.bincount(bio[events.claims.piece], minlength=len(sizes)) > 0]


def _count(io: CheckpointIo, events: CheckpointEvents, bios: Table) -> CheckpointIo:
    requests, claims = events.requests, events.claims
    sent = total(claims.counted) * claims.unit
    carried = len(claims.counted) * claims.unit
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
    pieces, claims = events.pieces, events.claims
    units = np.bincount(claims.piece[claims.counted], minlength=len(pieces))
    sender = pieces.role.astype(np.int64) << 16 | pieces.call.astype(np.int64) << 8 | pieces.reason
    senders = distinct(sender)
    index = positions(sender, senders)
    found: dict[tuple[str, str | None], int] = {}
    for key, count in zip(senders.tolist(), sums(index, units, len(senders)).tolist(), strict=True):
        who = _sender(key >> 16, key >> 8 & 255, key & 255)
        found[who] = found.get(who, 0) + count * claims.unit
    ranked = sorted(found.items(), key=lambda item: -item[1])
    return [Submitter(who=who, how=how, bytes=size) for (who, how), size in ranked if size]


def _sender(role: int, call: int, reason: int) -> tuple[str, str | None]:
    if reason != Reason.NONE:
        return "flusher", Reason.word(reason).replace("_", " ")
    return Role.word(role), None if call == Call.NONE else call_name(call)


def _backlog(io: CheckpointIo, events: CheckpointEvents) -> CheckpointIo:
    writes, claims = events.writes, events.claims
    sent_at = ascending(events.pieces.time[claims.piece[claims.counted]])
    written = np.cumsum(writes.bytes)
    backlog = written - np.searchsorted(sent_at, writes.end) * claims.unit
    sync = events.outline.entered.get(Mark.SYNC) if Mark.WRITE in events.outline.entered else None
    at_sync = None if sync is None else io.written_bytes - int(np.searchsorted(sent_at, sync)) * claims.unit
    return replace(io, peak_backlog_bytes=int(backlog.max(initial=0)), backlog_at_sync_bytes=at_sync)


def _orders(io: CheckpointIo, events: CheckpointEvents, bios: Table, disks: DiskActivity) -> CheckpointIo:
    known = events.requests.only("disk", "sector", "bytes").where(is_issued(events.requests))
    request_order = order.order_on_disks(known.disk, known.sector * SECTOR, known.bytes)
    sequential_share, units = _sequential_share(events), _units(events)
    return replace(
        io,
        sequential_share=sequential_share,
        adjacent_request_share=request_order.adjacent_share if request_order else None,
        device_adjacent_request_share=disks.adjacent_share,
        sweeps=order.sweeps(units.file, units.sender, units.offset, events.claims.unit),
        window_density=order.window_density(_pages(events, units), events.page_bytes),
        bio_order=order.order_on_disks(bios.disk, bios.sector * SECTOR, bios.bytes),
        request_order=request_order,
    )


def _sequential_share(events: CheckpointEvents) -> float | None:
    claims, requests = events.claims, events.requests
    issued = np.flatnonzero(np.append(is_issued(requests), False)[events.claim_request])
    request = events.claim_request[issued]
    issued = issued[np.lexsort((claims.address[issued], request, requests.disk[request]))]
    disk = requests.disk[events.claim_request[issued]]
    opens_page = (claims.offset % events.page_bytes == 0)[issued]
    return order.sequential_share(disk, claims.address[issued], opens_page, claims.unit)


def _units(events: CheckpointEvents) -> Table:
    """The claims that count, grouped by file and in the order sent."""
    claims = events.claims
    file = events.write_file[claims.write]
    rows = np.lexsort((claims.offset, events.pieces.time[claims.piece], file))
    rows = rows[claims.counted[rows]]
    sender = events.pieces.role[claims.piece[rows]]
    return Table({"claim": rows, "file": file[rows], "sender": sender, "offset": claims.offset[rows]})


def _pages(events: CheckpointEvents, units: Table) -> Table:
    """The units that open a page, with when it was written and when sent."""
    pages = units[units.offset % events.page_bytes == 0]
    rows = pages.columns.pop("claim")
    written, sent = (
        events.writes.time[events.claims.write[rows]],
        events.pieces.time[events.claims.piece[rows]],
    )
    return Table(pages.columns | {"written": written, "sent": sent})
