"""The top of the report: the recording, the summary, and one row for each checkpoint."""

from rich.console import RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.prose import checkpoints as words
from ckpttrace.report.prose import summary
from ckpttrace.report.terminal.widgets import Cell, heading, note, paragraph, spaced, table, text, warning

MOST_ROWS = 15
_MOST_RECORDINGS = 3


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
    """The table of checkpoints, shortened to the notable ones when there are many."""
    shown = words.notable(report.checkpoints, most, chosen)
    if not shown:
        return []
    dated = len({units.day(checkpoint.start) for checkpoint in shown if checkpoint.start}) > 1
    headers = ["#", "start", "buffers", "write", "sync", "total", "longest\nfsync"]
    traced = any(checkpoint.io and checkpoint.io.requests is not None for checkpoint in shown)
    headers += ["requests", "mean\nrequest", "sequen-\ntial"] if traced else ["", "", ""]
    marked = chosen if len(shown) > 1 else None
    body = [_row(checkpoint, checkpoint is marked, dated, traced) for checkpoint in shown]
    total = len(report.checkpoints)
    blocks = [
        heading("Checkpoints", f"{len(shown)} of {units.count(total)}" if total > MOST_ROWS else ""),
        table([*headers, "kind"], body, align="rlrrrrrrrrl", flexible=10, optional=(5, 6, 8)),
    ]
    if len(shown) < total:
        blocks.append(note("The longest syncs, the largest and the latest. --json lists them all."))
    return blocks


def _row(checkpoint: Checkpoint, marked: bool, dated: bool, traced: bool) -> list[Cell]:
    phases = words.phases(checkpoint)
    start = units.clock(checkpoint.start)
    if dated and checkpoint.start:
        start = f"{units.day(checkpoint.start)[5:]} {start}"
    longest = units.duration(checkpoint.longest_sync_s)
    counted = [sync for sync in checkpoint.slowest_syncs if sync.in_sync_phase]
    slowest = max(counted, key=lambda sync: sync.seconds, default=None)
    if slowest and (slowest.began_earlier or not slowest.returned):
        longest = f"≥{units.duration(slowest.seconds)}"
    io = checkpoint.io
    device = [
        words.at_least(checkpoint, io.requests if io else None),
        units.size(io.bytes_per_request if io else None),
        units.percent(io.sequential_share if io else None),
    ]
    slow = (phases["sync"].seconds or 0) >= words.SLOW_SYNC_S
    return [
        text(f"→{checkpoint.number}", "title") if marked else str(checkpoint.number),
        start,
        words.at_least(checkpoint, checkpoint.buffers),
        str(phases["write"]),
        text(str(phases["sync"]), "warn" if slow else ""),
        str(words.total(checkpoint)),
        longest,
        *(device if traced else ["", "", ""]),
        ", ".join(words.tags(checkpoint)),
    ]
