"""The report as a page: the terminal's sections, with a timeline and room for more checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.html import incidents, slow_calls
from ckpttrace.report.html.blocks import Block, HtmlChart
from ckpttrace.report.html.charts import histogram
from ckpttrace.report.html.page import render_page
from ckpttrace.report.html.timelines import timelines
from ckpttrace.report.prose import checkpoints as words
from ckpttrace.report.prose.answers import answers
from ckpttrace.report.prose.summary import host_name
from ckpttrace.report.terminal import detail, overview, verdict, whatif
from ckpttrace.report.terminal import page as terminal
from ckpttrace.report.terminal.widgets import BLANK, heading, note, subheading

# These bound the page's size, however long the recording or the log.
_MOST_ROWS = 300
_MOST_PICTURED = 12
_MOST_TABLES = 15
_MOST_DISTRIBUTIONS = 12
# More answers than this would push the timeline off the first screen, so the rest are folded.
_OPEN_ANSWERS = 2


@dataclass(frozen=True)
class Tab:
    id: str
    label: str
    chosen: bool
    blocks: Sequence[Block]


def report_page(report: Report, checkpoint: int | None = None) -> str:
    """The HTML page for a report. It opens on `checkpoint`, or else on the one that the terminal shows."""
    choice = words.choose(report, checkpoint)
    chosen = choice[0] if choice else None
    found, marked, slow = answers(report), incidents.marked(report), slow_calls.slowest(report)
    shown = found[: verdict.MOST_ANSWERS]
    named = incidents.named_checkpoints(shown) | ({chosen.number} if chosen else set())
    pictured = {
        c.number for c in words.notable([c for c in report.checkpoints if c.io], _MOST_PICTURED, named)
    }
    named |= pictured | incidents.named_checkpoints(answer for _, answer in marked)
    listed = words.notable(report.checkpoints, _MOST_ROWS, named)
    return render_page(
        "report.html",
        title=_title(report),
        opening=verdict.opening(report),
        answers=shown,
        open_answers=_OPEN_ANSWERS,
        left_out=verdict.left_out(found[len(shown) :], "--json"),
        linked=partial(incidents.linked, opening={each.number for each in listed}),
        timelines=timelines(report, [*(mark for mark, _ in marked), *(call.mark for call in slow)]),
        incidents=marked,
        incident_count=len(report.incidents),
        slow_calls=slow,
        rows=overview.section(report, None, _MOST_ROWS, named),
        tabs=[_tab(report, each, each is chosen, each.number in pictured) for each in listed],
        rest=[
            *(block for section in terminal.SECTIONS for block in section(report)),
            *_latency_histograms(report),
            *(block for section in terminal.CLOSING for block in section(report)),
        ],
    )


def _title(report: Report) -> str:
    hosts = list(dict.fromkeys(filter(None, map(host_name, report.recordings))))
    return f"Checkpoints on {units.listing(hosts[:3])}" if hosts else "Checkpoint report"


def _tab(report: Report, checkpoint: Checkpoint, chosen: bool, pictured: bool) -> Tab:
    name = words.title(checkpoint)
    parts: list[Sequence[Block]]
    if pictured or not checkpoint.io:
        parts = [*detail.parts(report, checkpoint, _MOST_TABLES), *_request_histograms(checkpoint)]
    else:
        plain = replace(checkpoint, call_positions=None, request_positions=None)
        hint = note(f"For its pictures, make the page with --checkpoint {checkpoint.number}.")
        parts = [*detail.parts(report, plain), [hint]]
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
