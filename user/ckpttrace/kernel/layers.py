"""The figures of one series of writes at each layer: write calls, bios and requests."""

from dataclasses import replace

from ckpttrace.kernel import followed_writes, sequentiality
from ckpttrace.kernel.arrays import (
    SECTOR,
    buckets,
    covered,
    latency,
    ratio,
    total,
)
from ckpttrace.kernel.followed_writes import FollowedWrites
from ckpttrace.kernel.requests import DiskActivity, is_issued, is_timed
from ckpttrace.kernel.types import WriteIo, WriteLatency
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND


def measure_io(events: FollowedWrites, inherited: Ints | None, synced_at: int | None) -> WriteIo:
    """Counts and order. The syncs began at `synced_at`, and others had left them the `inherited` bytes."""
    writes, disks = events.writes, events.meanwhile
    written = total(writes.bytes)
    io = WriteIo(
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
    bios = followed_writes.bios(events)
    io = _count(io, events, bios)
    io = replace(
        io, other_traffic=disks.others, inherited_bytes=None if inherited is None else total(inherited)
    )
    if events.lost:
        return io
    peak, at_sync = followed_writes.backlog(events, synced_at)
    return _orders(replace(io, peak_backlog_bytes=peak, backlog_at_sync_bytes=at_sync), events, bios, disks)


def measure_latency(events: FollowedWrites) -> WriteLatency:
    disks = events.meanwhile
    calls = WriteLatency(
        write=latency(events.writes.duration),
        sync_file_range=latency(events.range_syncs.duration),
        fsync=latency(events.syncs.duration),
    )
    if disks is None:
        return calls
    requests = events.requests
    timed = is_timed(requests)
    return replace(
        calls,
        cache_flush=disks.cache_flush,
        read=disks.read,
        queue=latency(requests.queued[timed]),
        device=latency(requests.duration[timed]),
        time_to_disk=None if events.lost else latency(followed_writes.times_to_disk(events)),
    )


def _count(io: WriteIo, events: FollowedWrites, bios: Table) -> WriteIo:
    requests, blocks = events.requests, events.blocks
    sent = total(blocks.counted) * blocks.unit
    carried = len(blocks) * blocks.unit
    front, back, whole = map(total, (requests.front_merges, requests.back_merges, requests.request_merges))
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
        submitters=followed_writes.submitters(events),
        device_busy_s=busy / SECOND,
        mean_queue_depth=ratio(total(requests.duration[timed]), busy) if exact else None,
    )


def _orders(io: WriteIo, events: FollowedWrites, bios: Table, disks: DiskActivity) -> WriteIo:
    known = events.requests.only("disk", "sector", "bytes").where(is_issued(events.requests))
    request_order = sequentiality.order_on_disks(known.disk, known.sector * SECTOR, known.bytes)
    sent = sequentiality.in_order_sent(events)
    return replace(
        io,
        sequential_share=sequentiality.sequential_share_of(events),
        adjacent_request_share=request_order.adjacent_share if request_order else None,
        device_adjacent_request_share=disks.adjacent_share,
        sweeps=sequentiality.sweeps(sent.file, sent.sender, sent.offset, events.blocks.unit),
        window_density=sequentiality.window_density(
            sequentiality.page_times(events, sent), events.page_bytes
        ),
        bio_order=sequentiality.order_on_disks(bios.disk, bios.sector * SECTOR, bios.bytes),
        request_order=request_order,
    )
