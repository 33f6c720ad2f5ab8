"""Tables of one series of writes at each layer: its counts, its order, and who sent it."""

from collections.abc import Callable

from rich.console import RenderableType

from ckpttrace.kernel.sequentiality import FEWEST_PAGES
from ckpttrace.kernel.types import WriteIo
from ckpttrace.report.terminal.plots import Bar
from ckpttrace.report.terminal.widgets import Cell, table
from ckpttrace.units import count, factor, percent, size


def funnel(io: WriteIo, shown: Callable[[int | None], str] = count) -> list[RenderableType]:
    """The number of pages, write calls, bios and requests, with the ratio at each step."""
    if not io.pages:
        return []
    steps = [
        ("pages", io.pages, size(io.written_bytes)),
        (
            "write calls",
            io.write_calls,
            f"{factor(io.pages / io.write_calls)} pages each" if io.write_calls else "",
        ),
        ("bios", io.bios, f"{factor(io.pages_per_bio)} pages each" if io.pages_per_bio else ""),
        ("requests", io.requests, _request_remark(io)),
    ]
    widest = max(amount or 0 for _, amount, _ in steps)
    rows: list[list[Cell]] = [
        [name, shown(amount), Bar((amount or 0) / widest, 16), remark] for name, amount, remark in steps
    ]
    return [table(["Funnel", "count", "", ""], rows, align="lrll", flexible=3, titled=True)]


def order(io: WriteIo) -> list[RenderableType]:
    """Where each write call, bio and request began, relative to the end of the one before."""
    layers = (("write calls", io.call_order), ("bios", io.bio_order), ("requests", io.request_order))
    rows = [
        [
            name,
            *map(percent, (steps.adjacent_share, steps.forward_share, steps.backward_share)),
            percent(steps.other_file_share) if steps is io.call_order else "",
            size(steps.mean_run_bytes),
            "none" if steps.median_seek_bytes is None else size(steps.median_seek_bytes),
        ]
        for name, steps in layers
        if steps and steps.steps
    ]
    headers = ["Order", "adjacent", "forward", "backward", "other file", "mean run", "median seek"]
    return [table(headers, rows, optional=(5, 4), titled=True)] if rows and io.pages >= FEWEST_PAGES else []


def senders(io: WriteIo) -> list[RenderableType]:
    """Who handed the bytes to the block layer."""
    blocks: list[RenderableType] = []
    ranked = sorted((sender for sender in io.submitters or [] if sender.bytes), key=lambda s: -s.bytes)
    if sent := sum(sender.bytes for sender in ranked):
        rows: list[list[Cell]] = [
            [
                f"{sender.who} ({sender.how})" if sender.how else sender.who,
                size(sender.bytes),
                percent(sender.bytes / sent),
                Bar(sender.bytes / sent, 12),
            ]
            for sender in ranked
        ]
        blocks.append(
            table(["Sent by", "bytes", "share", ""], rows, align="lrrl", optional=(3,), titled=True)
        )
    return blocks


def _request_remark(io: WriteIo) -> str:
    if not io.requests:
        return ""
    remark = f"{size(io.bytes_per_request)} each, merge rate {percent(io.merge_rate)}"
    return f"{remark}, {count(io.splits)} split" if io.splits else remark
