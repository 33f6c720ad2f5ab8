"""The top of the report: the recording, the summary, and one row for each checkpoint."""

from rich.console import RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.figures import COUNT, FIGURES, Figure
from ckpttrace.report.prose import checkpoints as words
from ckpttrace.report.prose import summary
from ckpttrace.report.terminal.widgets import Cell, heading, note, paragraph, spaced, table, text, warning

MOST_ROWS = 15
_MOST_RECORDINGS = 3
# The columns that a narrow terminal drops, in this order.
_OPTIONAL = ("total_s", "longest_sync_s", "bytes_per_request")


def opening(report: Report, more: list[str]) -> list[RenderableType]:
    """What was recorded and what happened. `more` are other sections' sentences for the summary."""
    recordings = report.recordings
    if len(recordings) == 1:
        span = f"{units.duration(recordings[0].seconds)} from {units.moment(recordings[0].start)}"
    elif recordings:
        span = f"{len(recordings)} recordings from {units.moment(recordings[0].start)}"
    else:
        span = ""
    systems = list(dict.fromkeys(map(summary.system, recordings)))[:_MOST_RECORDINGS]
    remarks = dict.fromkeys(remark for recording in recordings for remark in recording.notes)
    overview = summary.overview(report)
    lines = [" ".join(overview), *more] if report.checkpoints else [*overview, *more]
    alerts = dict.fromkeys([*summary.alerts(report), *report.quality.warnings])
    if not lines and not alerts:
        lines = ["The input has no checkpoint."]
    return [
        heading("Summary", span),
        *spaced([[*map(paragraph, lines), *map(warning, alerts)], [*map(note, [*systems, *remarks])]]),
    ]


def rows(report: Report, chosen: Checkpoint | None, most: int = MOST_ROWS) -> list[RenderableType]:
    """The table of checkpoints. If there are more than `most`, it shows only the notable ones."""
    shown = words.notable(report.checkpoints, most, chosen)
    if not shown:
        return []
    dated = len({units.day(checkpoint.start) for checkpoint in shown if checkpoint.start}) > 1
    traced = any(checkpoint.io and checkpoint.io.requests is not None for checkpoint in shown)
    figures = [each for each in FIGURES.values() if each.column and (traced or ".io." not in each.path)]
    place = {figure.key: index for index, figure in enumerate(figures, 2)}
    body = [_row(each, figures, each is chosen and len(shown) > 1, dated) for each in shown]
    total = len(report.checkpoints)
    blocks = [
        heading("Checkpoints", f"{len(shown)} of {units.count(total)}" if total > MOST_ROWS else ""),
        table(
            ["#", "start", *(figure.column for figure in figures), "kind"],
            body,
            align=f"rl{'r' * len(figures)}l",
            flexible=2 + len(figures),
            optional=[place[key] for key in _OPTIONAL if key in place],
            definitions={place[figure.key]: figure.definition for figure in figures},
        ),
    ]
    if len(shown) < total:
        blocks.append(note("The longest syncs, the largest and the latest. --json lists them all."))
    return blocks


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
