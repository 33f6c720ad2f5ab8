"""The report as a page: the terminal's sections, with a timeline and room for more checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.html import slow_calls
from ckpttrace.report.html.blocks import Block, HtmlChart
from ckpttrace.report.html.charts import histogram
from ckpttrace.report.html.page import render_page
from ckpttrace.report.html.timelines import timelines
from ckpttrace.report.prose import checkpoints as words
from ckpttrace.report.prose.summary import host_name
from ckpttrace.report.terminal import detail, overview, whatif
from ckpttrace.report.terminal import page as terminal
from ckpttrace.report.terminal.widgets import BLANK, heading, note, subheading

# These bound the page's size, however long the recording or the log.
_MOST_ROWS = 500
_MOST_DETAILS = 12
_MOST_RELATIONS = 15
_MOST_DISTRIBUTIONS = 12


@dataclass(frozen=True)
class Tab:
    id: str
    label: str
    chosen: bool
    blocks: Sequence[Block]


def report_page(report: Report, checkpoint: int | None = None) -> str:
    """The HTML page for a report. It opens on `checkpoint`, or else on the one that the terminal shows."""
    choice = words.choose(report.checkpoints, checkpoint)
    chosen = choice[0] if choice else None
    traced = [each for each in report.checkpoints if each.io or each is chosen]
    slow = slow_calls.slowest(report)
    return render_page(
        "report.html",
        title=_title(report),
        opening=terminal.opening(report),
        timelines=timelines(report, [call.mark for call in slow]),
        slow_calls=slow,
        rows=overview.rows(report, None, _MOST_ROWS),
        tabs=[_tab(report, each, each is chosen) for each in words.notable(traced, _MOST_DETAILS, chosen)],
        rest=[
            *(block for section in terminal.SECTIONS for block in section(report)),
            *_latency_histograms(report),
            *(block for section in terminal.CLOSING for block in section(report)),
        ],
    )


def _title(report: Report) -> str:
    hosts = list(dict.fromkeys(filter(None, map(host_name, report.recordings))))
    return f"Checkpoints on {units.listing(hosts[:3])}" if hosts else "Checkpoint report"


def _tab(report: Report, checkpoint: Checkpoint, chosen: bool) -> Tab:
    name = words.title(checkpoint)
    parts: list[Sequence[Block]] = [
        *detail.parts(report, checkpoint, _MOST_RELATIONS),
        *_request_histograms(checkpoint),
    ]
    blocks: list[Block] = [heading(name, units.moment(checkpoint.start))]
    blocks += [block for part in parts for block in (*part, BLANK)]
    return Tab(f"checkpoint-{checkpoint.number}", name, chosen, [*blocks, *whatif.section(checkpoint)])


def _request_histograms(checkpoint: Checkpoint) -> list[list[Block]]:
    """Histograms of the sizes of its requests and of the distances between them."""
    io = checkpoint.io
    if io is None or checkpoint.lost_events:
        return []
    seeks = io.request_order.seek_bytes if io.request_order else None
    return [
        [subheading(title, "up to"), HtmlChart(histogram(buckets, units.size, noun))]
        for title, buckets, noun in (
            ("Request sizes", io.request_bytes, "requests"),
            ("Distance between requests", seeks, "jumps"),
        )
        if buckets and any(bucket.count for bucket in buckets)
    ]


def _latency_histograms(report: Report) -> list[Block]:
    several = len(report.recordings) > 1
    parts: list[list[Block]] = [
        [
            subheading(each.name, recording.path if several else ""),
            HtmlChart(histogram(each.buckets, units.duration, "operations", log=True)),
            BLANK,
        ]
        for recording in report.recordings
        for each in (recording.timeline.distributions if recording.timeline else [])
    ]
    if not parts:
        return []
    key = note(
        "Each bar counts what took up to that long. Counts are on a log scale, so that the rare shows."
    )
    shown = [block for part in parts[:_MOST_DISTRIBUTIONS] for block in part]
    return [heading("Latency distributions", "over the whole timeline"), key, BLANK, *shown]
