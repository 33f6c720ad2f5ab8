"""Tables and plots of one checkpoint's I/O: its counts at each layer, its order, and who submitted it."""

from rich.console import RenderableType

from ckpttrace.kernel.sequentiality import FEWEST_PAGES
from ckpttrace.postgres.checkpoint.types import Checkpoint, CheckpointIo
from ckpttrace.report.figures import FIGURES
from ckpttrace.report.prose.checkpoints import at_least, total
from ckpttrace.report.prose.summary import traffic_name
from ckpttrace.report.tables import by_table
from ckpttrace.report.terminal.plots import Bar, Plot, SideBySide
from ckpttrace.report.terminal.widgets import Cell, note, paragraph, subheading, table
from ckpttrace.units import count, duration, factor, listing, percent, size

PICTURE_NOTE = "Place in the files (up) over time. One rising line is one pass in file order."


def funnel(checkpoint: Checkpoint) -> list[RenderableType]:
    """The number of pages, write calls, bios and requests, with the ratio at each step."""
    io = checkpoint.io
    if io is None or not io.pages:
        return []
    per_call = f"{factor(io.pages / io.write_calls)} pages each" if io.write_calls else ""
    remarks = {
        "pages": size(io.written_bytes),
        "write_calls": per_call,
        "bios": f"{factor(io.pages_per_bio)} pages each" if io.pages_per_bio else "",
        "requests": _request_remark(io),
    }
    steps = [(FIGURES[key].label, FIGURES[key].read(checkpoint), remark) for key, remark in remarks.items()]
    widest = max(amount or 0 for _, amount, _ in steps)
    rows: list[list[Cell]] = [
        [name, at_least(checkpoint, amount), Bar((amount or 0) / widest, 16), remark]
        for name, amount, remark in steps
    ]
    return [table(["Funnel", "count", "", ""], rows, align="lrll", flexible=3, titled=True)]


def order(checkpoint: Checkpoint) -> list[RenderableType]:
    """Where each write call, bio and request began, relative to the end of the one before."""
    io = checkpoint.io
    if io is None or io.pages < FEWEST_PAGES:
        return []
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
    if not rows:
        return []
    headers = ["Order", "adjacent", "forward", "backward", "other file", "mean run", "median seek"]
    return [table(headers, rows, optional=(5, 4), titled=True), *_figures(checkpoint)]


def _figures(checkpoint: Checkpoint) -> list[RenderableType]:
    """One sentence with each known figure that the catalogue marks `in_detail`."""
    said = "; ".join(
        f"{figure.label} {figure.unit.show(value)}"
        for figure in FIGURES.values()
        if figure.in_detail and (value := figure.read(checkpoint)) is not None
    )
    return [paragraph(f"{said[0].upper()}{said[1:]}.")] if said else []


def pictures(checkpoint: Checkpoint, height: int = 8) -> list[RenderableType]:
    """Plots of position over time for the write calls and the requests, on one time scale."""
    if checkpoint.io is None or checkpoint.io.pages < FEWEST_PAGES or checkpoint.lost_events:
        return []
    panels = [[subheading(layer), plot] for layer, plot in position_plots(checkpoint, height)]
    return [SideBySide(panels), note(PICTURE_NOTE)] if panels else []


def position_plots(checkpoint: Checkpoint, height: int = 8) -> list[tuple[str, Plot]]:
    """A named plot for each layer that has positions. Tables have the colours of their bars."""
    layers = {"Write calls": checkpoint.call_positions, "Requests": checkpoint.request_positions}
    drawn = {layer: positions for layer, positions in layers.items() if positions and positions.time_s}
    seconds = max([total(checkpoint).seconds or 0, *(max(each.time_s) for each in drawn.values())])
    tables = by_table(checkpoint.relations)
    group = {index: at for at, each in enumerate(tables) for index in each.relations}
    return [
        (
            layer,
            Plot(
                positions.time_s,
                positions.place,
                x_range=(0, seconds),
                y_range=(0, 1),
                x_labels=("0", duration(seconds)),
                height=height,
                groups=[group.get(index, -1) for index in positions.relation],
                legend=[each.name for each in tables],
            ),
        )
        for layer, positions in drawn.items()
    ]


def submitters(checkpoint: Checkpoint) -> list[RenderableType]:
    """Who handed the checkpoint's bytes to the block layer, and what else the device had to do."""
    io = checkpoint.io
    if io is None:
        return []
    blocks: list[RenderableType] = []
    senders = sorted((sender for sender in io.submitters or [] if sender.bytes), key=lambda s: -s.bytes)
    if sent := sum(sender.bytes for sender in senders):
        rows: list[list[Cell]] = [
            [
                f"{sender.who} ({sender.how})" if sender.how else sender.who,
                size(sender.bytes),
                percent(sender.bytes / sent),
                Bar(sender.bytes / sent, 12),
            ]
            for sender in senders
        ]
        blocks.append(
            table(["Sent by", "bytes", "share", ""], rows, align="lrrl", optional=(3,), titled=True)
        )
    if remarks := _byte_remarks(io, "end-not-seen" in checkpoint.partial):
        blocks.append(paragraph(" ".join(remarks)))
    return blocks


def _request_remark(io: CheckpointIo) -> str:
    if not io.requests:
        return ""
    remark = f"{size(io.bytes_per_request)} each, merge rate {percent(io.merge_rate)}"
    return f"{remark}, {count(io.splits)} split" if io.splits else remark


def _byte_remarks(io: CheckpointIo, cut: bool) -> list[str]:
    said = []
    if io.backlog_at_sync_bytes:
        said.append(f"{size(io.backlog_at_sync_bytes)} was still unsent when the sync phase began.")
    if io.unsent_bytes:
        which = "recording" if cut else "checkpoint"
        said.append(f"{size(io.unsent_bytes)} had not been sent when the {which} ended.")
    if io.inherited_bytes:
        said.append(f"It also synced {size(io.inherited_bytes)} that other processes had written.")
    others = sorted(io.other_traffic or [], key=lambda traffic: -traffic.write_bytes)
    if writes := [
        f"{traffic_name(t.label)} {size(t.write_bytes)}"
        for t in others
        if t.write_bytes and t.label != "checkpoint"
    ]:
        said.append(f"Other writes meanwhile: {listing(writes)}.")
    return said
