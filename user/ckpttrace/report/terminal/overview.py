"""The section on the checkpoints together: a summary, and a row for each."""

from collections.abc import Collection

from rich.console import RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.figures import COUNT, FIGURES, Figure
from ckpttrace.report.prose import checkpoints as words
from ckpttrace.report.prose import serverlog, summary
from ckpttrace.report.prose.pacing import pacing
from ckpttrace.report.terminal.widgets import Cell, heading, note, paragraph, table, text

# The columns that a narrow terminal drops, in this order.
_OPTIONAL = ("total_s", "longest_sync_s", "bytes_per_request")


def section(
    report: Report, chosen: Checkpoint | None, most: int, named: Collection[int] = ()
) -> list[RenderableType]:
    """Of more than `most` checkpoints it lists the notable ones, with `chosen` and those `named`."""
    every = report.checkpoints
    if not every:
        said = summary.no_checkpoint(report.recordings[-1]) if report.recordings else []
        return [heading("Checkpoints"), *map(paragraph, said)] if said else []
    shown = words.notable(every, most, [*named, *([chosen.number] if chosen else [])])
    cut = len(shown) < len(every)
    said = summary.overview(every)
    said[1:1] = serverlog.summary(report) if len(every) > 1 else []
    said += summary.spread(every) if cut else []
    said += pacing(report)
    which = f"{len(shown)} of {len(every):,}: the longest syncs, the largest and the latest" * cut
    return [
        heading("Checkpoints"),
        *[paragraph(" ".join(said))] * bool(said),
        _table(shown, chosen, len({units.day(each.start) for each in every if each.start}) > 1),
        *[note(f"{which}. --json lists them all.")] * cut,
    ]


def _table(shown: list[Checkpoint], chosen: Checkpoint | None, dated: bool) -> RenderableType:
    traced = any(checkpoint.io and checkpoint.io.requests is not None for checkpoint in shown)
    figures = [each for each in FIGURES.values() if each.column and (traced or ".io." not in each.path)]
    place = {figure.key: index for index, figure in enumerate(figures, 2)}
    return table(
        ["#", "start", *(figure.column for figure in figures), "kind"],
        [_row(each, figures, each is chosen and len(shown) > 1, dated) for each in shown],
        align=f"rl{'r' * len(figures)}l",
        flexible=2 + len(figures),
        optional=[place[key] for key in _OPTIONAL if key in place],
        definitions={place[figure.key]: figure.definition for figure in figures},
    )


def _row(checkpoint: Checkpoint, figures: list[Figure], marked: bool, dated: bool) -> list[Cell]:
    start = units.clock(checkpoint.start)
    if dated and checkpoint.start:
        start = f"{units.day(checkpoint.start)[5:]} {start}"
    return [
        text(f"→{checkpoint.number}", "title") if marked else str(checkpoint.number),
        start,
        *(_cell(checkpoint, figure) for figure in figures),
        ", ".join(words.tags(checkpoint)),
    ]


def _cell(checkpoint: Checkpoint, figure: Figure) -> Cell:
    """A time or a count that the recording saw only a part of is marked as a lower bound."""
    match figure.key:
        case "write_s":
            return str(words.phases(checkpoint)["write"])
        case "sync_s":
            sync = words.phases(checkpoint)["sync"]
            return text(str(sync), "warn" if (sync.seconds or 0) >= words.SLOW_SYNC_S else "")
        case "total_s":
            return str(words.total(checkpoint))
        case "longest_sync_s":
            counted = [each for each in checkpoint.slowest_syncs if each.in_sync_phase]
            slowest = max(counted, key=lambda each: each.seconds, default=None)
            if slowest and (slowest.began_earlier or not slowest.returned):
                return f"≥{units.duration(slowest.seconds)}"
    value = figure.read(checkpoint)
    return words.at_least(checkpoint, value) if figure.unit is COUNT else figure.unit.show(value)
