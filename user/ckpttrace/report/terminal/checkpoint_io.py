"""Tables and plots of one checkpoint's I/O: its counts at each layer, its order, and who submitted it."""

from functools import partial

from rich.console import RenderableType

from ckpttrace.kernel.sequentiality import FEWEST_PAGES
from ckpttrace.kernel.types import WriteIo
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.figures import FIGURES
from ckpttrace.report.prose.checkpoints import at_least, total
from ckpttrace.report.prose.summary import traffic_name
from ckpttrace.report.tables import by_table
from ckpttrace.report.terminal import layers
from ckpttrace.report.terminal.plots import Plot, SideBySide
from ckpttrace.report.terminal.widgets import note, paragraph, subheading
from ckpttrace.units import duration, listing, size

PICTURE_NOTE = "Place in the files (up) over time. One rising line is one pass in file order."


def funnel(checkpoint: Checkpoint) -> list[RenderableType]:
    io = checkpoint.io
    return layers.funnel(io, partial(at_least, checkpoint)) if io else []


def order(checkpoint: Checkpoint) -> list[RenderableType]:
    steps = layers.order(checkpoint.io) if checkpoint.io else []
    return [*steps, *_figures(checkpoint)] if steps else []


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
    blocks = layers.senders(io)
    if remarks := _byte_remarks(io, "end-not-seen" in checkpoint.partial):
        blocks.append(paragraph(" ".join(remarks)))
    return blocks


def _byte_remarks(io: WriteIo, cut: bool) -> list[str]:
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
