"""Proposals for the settings that decide when written pages leave the page cache."""

import math

from ckpttrace import units
from ckpttrace.diagnosis.advice.server import Server
from ckpttrace.diagnosis.advice.types import Proposal
from ckpttrace.diagnosis.facts import NOTICEABLE_S
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.settings import USUAL_PAGE_BYTES, shown_bytes

# PostgreSQL's default and its largest checkpoint_flush_after, in pages.
_USUAL_BATCH, _LARGEST_BATCH = 32, 256
# The kernel's default vm.dirty_ratio.
_USUAL_DIRTY_SHARE = 0.2
_MEGABYTE = 1 << 20


def checkpoint_flush_after(server: Server) -> list[Proposal]:
    """Turn it on, if a checkpoint left a backlog of its own."""
    if server.conditions.amount("checkpoint_flush_after") != 0:
        return []
    worst = max(server.traced, key=_backlog, default=None)
    if not (worst and worst.io and _backlog(worst) > _bytes(server, _LARGEST_BATCH)):
        return []
    gain = f"Pages then go to the disk as they are written. Up to {units.size(_backlog(worst))} piled up"
    if (worst.io.backlog_at_sync_bytes or 0) > _backlog(worst) / 2:
        gain += f", for a sync of {units.duration(worst.sync_s)}"
    price = (
        _requests(worst, _USUAL_BATCH) or "The kernel has fewer writes to join, which can cost throughput."
    )
    size = shown_bytes(_bytes(server, _USUAL_BATCH))
    return [server.setting("checkpoint_flush_after", size, f"{gain}.", price)]


def larger_batches(server: Server) -> list[Proposal]:
    """Raise a checkpoint_flush_after that is below the default."""
    usual = _bytes(server, _USUAL_BATCH)
    largest = max(server.traced, key=lambda each: each.buffers or 0, default=None)
    if not (largest and largest.io and 0 < (server.conditions.amount("checkpoint_flush_after") or 0) < usual):
        return []
    gain = _requests(largest, _USUAL_BATCH) or (
        f"Neighbours are then joined, where requests averaged {units.size(largest.io.bytes_per_request)}."
    )
    price = f"A commit can queue behind {units.size(usual)} at once."
    return [server.setting("checkpoint_flush_after", shown_bytes(usual), gain, price)]


def backend_flush_after(server: Server) -> list[Proposal]:
    """Turn it on, if the fsyncs had more to send for other processes than for the checkpointer."""
    found = [each.io for each in server.traced if each.io and each.io.inherited_bytes]
    worst = max(found, key=lambda io: io.inherited_bytes or 0, default=None)
    if not worst or server.conditions.amount("backend_flush_after") != 0:
        return []
    if (worst.inherited_bytes or 0) <= max(worst.backlog_at_sync_bytes or 0, _bytes(server, _LARGEST_BATCH)):
        return []
    gain = (
        f"Other processes left {units.size(worst.inherited_bytes)} for a sync. What they evict then goes at "
        "once."
    )
    price = "A backend that writes waits for the disk."
    return [server.setting("backend_flush_after", shown_bytes(_bytes(server, _USUAL_BATCH)), gain, price)]


def dirty_background_bytes(server: Server) -> list[Proposal]:
    """About what the disk writes in a second, unless checkpoint_flush_after is the cure."""
    rate, now = server.disk_bytes_per_s, server.conditions.limits.get("background_threshold_bytes")
    if not (rate and now) or now < 4 * rate * NOTICEABLE_S or checkpoint_flush_after(server):
        return []
    proposed = max(2 ** round(math.log2(rate * NOTICEABLE_S)), _MEGABYTE)
    gain = (
        f"The kernel then starts writing at {units.duration(proposed / rate)} of this disk's work, where "
        f"{units.duration(now / rate)} can pile up."
    )
    price = "Temporary files and bulk loads are slower on the whole host."
    return [_sysctl("vm.dirty_background_bytes", now, proposed, gain, price)]


def dirty_bytes(server: Server) -> list[Proposal]:
    """Raise a host's dirty limit that someone has set far below the default."""
    limits = server.conditions.limits
    now, memory = limits.get("dirty_threshold_bytes"), limits.get("memory_bytes")
    own_limit = limits.get("device_dirty_threshold_bytes") or limits.get("cgroup_dirty_threshold_bytes")
    asleep = server.recording.writeback.throttling if server.recording else None
    if (
        not (now and memory and asleep and asleep.total_s)
        or own_limit
        or 4 * now > _USUAL_DIRTY_SHARE * memory
    ):
        return []
    proposed = min(
        2 ** math.ceil(math.log2(8 * now)), int(_USUAL_DIRTY_SHARE * memory) // _MEGABYTE * _MEGABYTE
    )
    gain = (
        f"Writers slept for {units.duration(asleep.total_s)} at the limit. A burst of up to "
        f"{units.size(proposed // 2)} then passes without that."
    )
    rate = server.disk_bytes_per_s
    took = f", which is {units.duration(proposed / rate)} of this disk's work" if rate else ""
    return [
        _sysctl(
            "vm.dirty_bytes", now, proposed, gain, f"{units.size(proposed)} can pile up for a sync{took}."
        )
    ]


def _sysctl(name: str, now: int, proposed: int, gain: str, price: str) -> Proposal:
    return Proposal(
        setting=name,
        current=shown_bytes(max(round(now / _MEGABYTE), 1) * _MEGABYTE),
        proposed=shown_bytes(proposed),
        gain=gain,
        price=price,
        command=f"sysctl -w {name}={proposed}",
    )


def _bytes(server: Server, pages: int) -> int:
    return pages * (server.seen.page_bytes if server.seen else USUAL_PAGE_BYTES)


def _backlog(checkpoint: Checkpoint) -> int:
    return (checkpoint.io.peak_backlog_bytes if checkpoint.io else 0) or 0


def _requests(checkpoint: Checkpoint, pages: int) -> str:
    """The what-if's requests under another checkpoint_flush_after, if it was run and has them."""
    what_if, io = checkpoint.what_if, checkpoint.io
    for each in what_if.alternatives if what_if and what_if.recorded_order else ():
        if what_if and io and (each.setting, each.value) == ("checkpoint_flush_after", pages):
            predicted = each.sorted if what_if.recorded_order == "sorted" else each.unsorted
            return (
                f"Checkpoint {checkpoint.number} would have made "
                f"{units.plural(predicted.requests, 'request')}, "
                f"where it made {units.count(io.requests)}."
            )
    return ""
