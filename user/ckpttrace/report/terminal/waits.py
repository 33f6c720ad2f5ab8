"""The section on the clients' waits: by phase, their stalls, and the slowest calls."""

from rich.console import RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.waits.types import SlowCall, Waits
from ckpttrace.report.prose import waits as words
from ckpttrace.report.prose.local_time import clock
from ckpttrace.report.terminal.plots import Bar
from ckpttrace.report.terminal.widgets import (
    Indented,
    TerminalOnly,
    heading,
    note,
    paragraph,
    spaced,
    subheading,
    table,
)

_MOST_STALLS = 5
_MOST_CALLS_OF_A_KIND = 2
_LEAST_SHARE = 0.01


def section(report: Report) -> list[RenderableType]:
    recordings = [each for each in report.recordings if each.waits]
    parts = []
    for recording in recordings:
        assert recording.waits
        waits = recording.waits
        body = spaced([_phases(waits), _stalls(report, waits), _calls(report, waits)])
        if body:
            parts.append([heading("Waits", recording.path if len(recordings) > 1 else ""), *body])
    return spaced(parts)


def call_parts(call: SlowCall) -> list[RenderableType]:
    """A table of what one call's time was spent on."""
    shares = [(part, part.seconds / call.seconds) for part in call.parts]
    rows = [
        (words.part_name(part), units.duration(part.seconds), units.percent(share), Bar(share))
        for part, share in shares
        if share >= _LEAST_SHARE
    ]
    return [table(None, rows, align="lrrl", optional=(3,))]


def _phases(waits: Waits) -> list[RenderableType]:
    if waits.usual_per_s is None:
        return []
    rows = [
        [
            phase.phase.replace("cleanup", "clean-up"),
            units.duration(phase.seconds),
            units.count(phase.wal_flush.count),
            *(
                units.duration(seconds) if phase.wal_flush.count else ""
                for seconds in (phase.wal_flush.p50_s, phase.wal_flush.p99_s, phase.wal_flush.max_s)
            ),
            units.factor(phase.waiting),
            words.rate(phase.progress_per_s, waits.progress),
        ]
        for phase in waits.phases
    ]
    headers = ["phase", "time", "WAL\nflushes", "p50", "p99", "max", "clients\nwaiting", "progress\na second"]
    each = [
        f"{show(value)} {what}"
        for value, show, what in (
            (waits.wal_bytes_per_transaction, units.size, "of WAL"),
            (waits.page_images_per_transaction, units.factor, "page images"),
            (waits.clog_lookups_per_transaction, units.factor, "CLOG look-ups"),
        )
        if value is not None and waits.progress == "transactions"
    ]
    pace = words.rate(waits.usual_per_s, waits.progress)
    usual = f"Progress counts {words.UNITS[waits.progress]}, usually {pace} a second."
    return [
        table(headers, rows, optional=(2, 3)),
        note(usual + f" Each had {units.listing(each)}." * bool(each)),
    ]


def _stalls(report: Report, waits: Waits) -> list[RenderableType]:
    worst = sorted(waits.stalls, key=lambda stall: -stall.lost_s)[:_MOST_STALLS]
    rows = [
        [
            clock(report, stall.start_s),
            units.duration(stall.seconds),
            units.duration(stall.lost_s),
            words.rate(stall.progress_per_s, waits.progress),
            ", ".join(f"{wait.event} {units.factor(wait.backends)}" for wait in stall.waits[:2]),
        ]
        for stall in sorted(worst, key=lambda stall: stall.start_s)
    ]
    if not rows:
        return []
    some = f"the worst {len(rows)} of {len(waits.stalls):,}" if len(rows) < len(waits.stalls) else ""
    headers = ["start", "lasted", "lost", "progress", "clients in"]
    return [subheading("Stalls", some), table(headers, rows, align="lrrrl", flexible=4)]


def _calls(report: Report, waits: Waits) -> list[RenderableType]:
    """The slowest calls, for the terminal only. The HTML page lists them under its timeline."""
    blocks: list[RenderableType] = []
    for kind in ("fsync", "wal-flush"):
        for call in [each for each in waits.slow_calls if each.call == kind][:_MOST_CALLS_OF_A_KIND]:
            blocks.append(paragraph(f"{clock(report, call.start_s)}  {words.call_title(call)}"))
            blocks += map(Indented, call_parts(call))
    return [*map(TerminalOnly, [subheading("Slowest calls"), *blocks])] if blocks else []
