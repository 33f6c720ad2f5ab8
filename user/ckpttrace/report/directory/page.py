"""Which sections the report has, in a terminal and as an HTML page."""

import shlex

from rich.console import RenderableType

from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.report.directory import files, flushes, incidents
from ckpttrace.report.html.page import render_page
from ckpttrace.report.prose import trust
from ckpttrace.report.terminal import recording
from ckpttrace.report.terminal.widgets import facts, note, paragraph, spaced
from ckpttrace.units import listing

_BRIEF_ANSWERS, _BRIEF_FILES, _BRIEF_WRITERS, _FULL_ROWS = 2, 5, 3, 20

Parts = list[list[RenderableType]]


def blocks(report: DirectoryReport, full: bool, one_flush: bool) -> list[RenderableType]:
    """One screen, or all of it, or only the instant or the flush that was asked for."""
    shown = flushes.followed(report)[:1]
    instant = incidents.instant(report, report.instant) if report.instant else []
    detail = [flushes.in_detail(report, each) for each in shown]
    if full:
        return spaced([*_opening(report), instant, *detail, *_closing(report)])
    if instant or one_flush:
        return spaced([incidents.alerts(report), instant, *detail * one_flush])
    worst = max(report.incidents, key=lambda each: each.lost_s, default=None)
    # Of several recordings, the one with the worst incident is shown, or else the busiest.
    one = max(
        report.recordings,
        key=lambda e: (bool(worst and 0 <= worst.start_s - e.start_s <= e.seconds), e.written_bytes),
    )
    check = trust.in_brief(report)
    options = ["--full", *(f"--flush {each.number}" for each in shown)]
    options += [
        f"--at {shlex.quote(incidents.clock(report, e.start_s + e.seconds / 2))}" for e in [worst] if e
    ]
    closing = [
        ("Trust", paragraph(check.text, "warn" * (check.passed is False))),
        *(("Note", note(text)) for text in one.notes[:2]),
        ("More", note(", ".join([*options, "--html FILE"]))),
    ]
    return spaced(
        [
            incidents.verdict(report, _BRIEF_ANSWERS, full),
            files.files(one, _BRIEF_FILES, f", in {one.path}" * (len(report.recordings) > 1)),
            files.writers(one, _BRIEF_WRITERS),
            flushes.overview(report),
            *(flushes.in_brief(report, each) for each in shown),
            [facts(closing)],
        ]
    )


def html_page(report: DirectoryReport) -> str:
    details = [flushes.in_detail(report, each) for each in flushes.followed(report)]
    title = f"Writeback under {listing(report.recordings[0].directories)}"
    return render_page(
        "sections.html", title=title, blocks=spaced([*_opening(report), *details, *_closing(report)])
    )


def _opening(report: DirectoryReport) -> Parts:
    parts = [incidents.verdict(report, _FULL_ROWS, True)]
    for each in report.recordings:
        which = f", in {each.path}" * (len(report.recordings) > 1)
        parts += [files.timeline(each), files.files(each, _FULL_ROWS, which), files.writers(each, _FULL_ROWS)]
    return [*parts, flushes.overview(report)]


def _closing(report: DirectoryReport) -> Parts:
    return [files.whole(report), recording.closing(report)]
