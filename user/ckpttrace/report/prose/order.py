"""Sentences that say how sequential a checkpoint was, and why."""

from collections.abc import Sequence

from ckpttrace.kernel.sequentiality import FEWEST_PAGES, FILE_ORDER_BACKWARD_SHARE, ONE_SWEEP, backward_share
from ckpttrace.kernel.types import Device, WriteIo
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.devices import seeks_cost_time
from ckpttrace.units import count, factor, percent, plural, size

# Two shares closer than this are told as the same.
_MARGIN = 0.1
_LEAST_LEFT_BEHIND = 0.01
_VERDICTS = ((0.9, "sequential"), (0.65, "mostly sequential"), (0.35, "partly sequential"), (0, "scattered"))


def explain_order(checkpoint: Checkpoint, devices: Sequence[Device]) -> list[str]:
    """How sequential it was, then the reasons from the write calls down. Empty for a logged checkpoint."""
    io = checkpoint.io
    if io is None:
        return []
    if not (io.pages or checkpoint.lost_events):
        return ["It wrote no pages." if checkpoint.complete else "No page was written in the part seen."]
    return explain_io(io, checkpoint.lost_events, seeks_cost_time(devices), "the checkpointer")


def explain_io(io: WriteIo, lost_events: int | None, seeks: bool, writer: str) -> list[str]:
    """The same for any `writer`. `seeks` says whether distance costs time on its disks."""
    if lost_events:
        lost = plural(lost_events, "event")
        return [f"Its order is unknown, because it lost {lost}. Its counts are lower bounds."]
    if io.pages < FEWEST_PAGES:
        return [f"With only {plural(io.pages, 'page')} written, order hardly matters."]
    if io.requests is None:
        return [
            *_calls(io, writer.capitalize()),
            "No block device was traced, so the order that storage saw is unknown.",
        ]
    if not io.requests:
        return [*_calls(io, writer.capitalize()), "None of these pages was seen to reach the device."]
    if io.sequential_share is None:
        return [
            *_calls(io, writer.capitalize()),
            f"They became {plural(io.requests, 'request')}, whose order is unknown.",
        ]
    return [
        _verdict(io, io.sequential_share),
        *_calls(io, writer.capitalize()),
        *_kernel(io, io.sequential_share),
        *_joining(io),
        *_distance(io) * seeks,
    ]


def _verdict(io: WriteIo, share: float) -> str:
    word = next(word for least, word in _VERDICTS if share >= least)
    return (
        f"Its writes were {word}: {percent(share)} of the blocks directly followed the one before "
        f"on the device, in {plural(io.requests, 'request')} averaging {size(io.bytes_per_request)}."
    )


def _in_file_order(io: WriteIo) -> bool | None:
    backward = backward_share(io.call_order)
    return None if backward is None else backward <= FILE_ORDER_BACKWARD_SHARE


def _calls(io: WriteIo, writer: str) -> list[str]:
    calls = io.call_order
    if calls is None:
        return []
    if _in_file_order(io) is False:
        return [
            f"{writer} did not write in file order: "
            f"{percent(backward_share(calls))} of its steps within a file went backwards."
        ]
    if calls.other_file_share > max(calls.forward_share, _MARGIN):
        order = "wrote each file in order, but " if _in_file_order(io) else ""
        moves = percent(calls.other_file_share)
        return [f"{writer} {order}moved to another file at {moves} of its steps."]
    if calls.forward_share < _MARGIN:
        return [
            f"{writer} wrote in file order, and {percent(calls.adjacent_share)} of its "
            "writes began where the last had ended."
        ]
    return [
        f"{writer} wrote in file order, but {percent(calls.forward_share)} of its "
        "writes skipped over pages that it did not have to write."
    ]


def _kernel(io: WriteIo, share: float) -> list[str]:
    """What happened to the order between the write calls and the device."""
    if io.call_order is None:
        return []
    offered = io.call_order.adjacent_share
    one_sweep = io.sweeps is not None and io.sweeps <= ONE_SWEEP
    if _in_file_order(io) is False:
        if io.sweeps is None:
            return []
        if one_sweep:
            said = [f"The kernel made up for it, and sent them sorted, in {factor(io.sweeps)} sweeps."]
            if io.dirty_density is not None and io.dirty_density < 1 - _MARGIN:
                said.append(f"Gaps remained, as only {percent(io.dirty_density)} of the pages were dirty.")
            return said
        thin = ""
        if io.window_density is not None and io.dirty_density and io.window_density < io.dirty_density / 2:
            thin = (
                f", each finding {percent(io.window_density)} of the pages dirty where one sweep "
                f"would have found {percent(io.dirty_density)}"
            )
        return [f"The kernel sorts only what is dirty at once, so it took {factor(io.sweeps)} sweeps{thin}."]
    if share > offered + _MARGIN:
        return [f"The kernel joined more: only {percent(offered)} of the write calls were adjacent."]
    if share < offered - _MARGIN:
        return [_loss(io, offered, share)]
    if one_sweep:
        return ["The kernel kept that order, in one sweep over the files."]
    if io.sweeps is not None:
        passes = f"The kernel kept neighbours together, but took {factor(io.sweeps)} sweeps over the files"
        return [f"{passes}{_left_behind(io)}."]
    return []


def _left_behind(io: WriteIo) -> str:
    """A clause on the bytes that sync_file_range did not send, since those cause another sweep."""
    range_synced = sum(sender.bytes for sender in io.submitters or [] if sender.how == "sync_file_range")
    late = 1 - range_synced / io.bytes if io.bytes else 0
    if not range_synced or not _LEAST_LEFT_BEHIND <= late < 0.5:
        return ""
    return f": sync_file_range sent all but {percent(late)} of the bytes, and those went separately"


def _loss(io: WriteIo, offered: float, share: float) -> str:
    """Name the layer that separated pages which the write calls had kept adjacent."""
    start = f"{percent(offered)} of the write calls were adjacent, so order was lost in the kernel"
    if not io.bio_order or not io.bio_order.mean_run_bytes:
        return f"{start}."
    page = io.written_bytes / io.pages
    at_bios = 1 - page / io.bio_order.mean_run_bytes
    if at_bios - share > offered - at_bios:
        return f"{start}: the block layer issued the bios in another order than they came."
    return (
        f"{start}, before the block layer: neighbours in a file were either sent at different "
        "times or are not neighbours on the device."
    )


def _joining(io: WriteIo) -> list[str]:
    """Say where adjacent pages were joined: in bios or by merges. The merge rate shows only the second."""
    if io.pages_per_bio is None or io.merge_rate is None:
        return []
    pages, merged = factor(io.pages_per_bio), percent(io.merge_rate)
    if io.merge_rate >= _MARGIN:
        return [f"The filesystem put {pages} pages in a bio, and the block layer merged {merged} of those."]
    if io.pages_per_bio >= 1.5:
        return [
            f"Neighbours were joined in the filesystem, {pages} pages to a bio, "
            f"which left little to merge ({merged})."
        ]
    said = [f"Few pages were joined: {pages} to a bio, with a merge rate of {merged}."]
    neighbours = io.call_order and io.call_order.adjacent_share >= 0.5
    if neighbours and io.sync_file_range_calls > io.pages / 1.5:
        said.append("They had neighbours, but sync_file_range sent nearly each one off alone.")
    return said


def _distance(io: WriteIo) -> list[str]:
    order = io.request_order
    if not order or not order.median_seek_bytes:
        return []
    jumps = count(order.steps * (1 - order.adjacent_share))
    return [
        f"On this rotating disk, a jump between requests can cost a seek or a turn of the platter: "
        f"there were {jumps}, with a median of {size(order.median_seek_bytes)}."
    ]
