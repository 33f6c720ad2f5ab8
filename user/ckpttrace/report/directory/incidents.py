"""The top of the report: the verdict, and for each pattern of incidents what happened and what to change."""

import time
from collections import defaultdict
from collections.abc import Sequence

from rich.console import RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.directory.types import DirectoryReport, Incident, Instant
from ckpttrace.directory.names import who
from ckpttrace.report.prose.answers import stack
from ckpttrace.report.prose.summary import STUCK_S, gaps
from ckpttrace.report.terminal.widgets import Indented, facts, heading, note, paragraph, spaced, warning

_MOST_NAMED = 3


def clock(report: DirectoryReport, epoch_s: float) -> str:
    """The time of day in UTC, with its date if the recordings have more than one. --at reads this form."""
    first, last = report.recordings[0], report.recordings[-1]
    dated = first.start_s // 86400 != (last.start_s + last.seconds) // 86400
    return time.strftime("%Y-%m-%d " * dated + "%H:%M:%S", time.gmtime(epoch_s))


def alerts(report: DirectoryReport) -> list[RenderableType]:
    calls = [call for each in report.recordings for call in each.open_calls if call.at_least_s >= STUCK_S]
    stuck = [
        f"{call.program}'s {call.call} of {call.name} had not returned when the recording ended: at least "
        f"{units.duration(call.at_least_s)}."
        for call in calls[:_MOST_NAMED]
    ]
    return [*map(warning, [*stuck, *gaps(report.quality), *report.quality.warnings])]


def verdict(report: DirectoryReport, most: int, full: bool) -> list[RenderableType]:
    recordings, incidents = report.recordings, report.incidents
    length = (
        units.duration(recordings[0].seconds) if len(recordings) == 1 else f"{len(recordings)} recordings"
    )
    lost = units.duration(sum(each.lost_s for each in incidents))
    said = [f"Writers were held up {len(incidents):,} times, and lost {lost} in all."] * (len(incidents) > 1)
    opening = [paragraph(" ".join(each)) for each in [[*said, *report.verdict_reasons]] if each] + alerts(
        report
    )
    errors = [
        _block(
            each.summary,
            [("Evidence", " ".join(each.evidence)), ("Cause", each.cause), ("Change", each.advice)],
        )
        for each in report.findings
        if each.cause == "storage-error"
    ]
    patterns = defaultdict(list)
    for each in sorted(incidents, key=lambda incident: -incident.lost_s):
        patterns[each.cause, each.holder.kind, each.holder.name].append(each)
    ranked = sorted(patterns.values(), key=lambda own: -sum(each.lost_s for each in own))
    causes = units.listing(list(dict.fromkeys(own[0].cause for own in ranked[most:])))
    rest = [note(f"{'--json' if full else '--full'} has {len(ranked) - most:,} more: {causes}.")] * bool(
        causes
    )
    parts = [opening, *errors, *(_pattern(report, own, full) for own in ranked[:most]), rest]
    return [
        heading(f"Verdict: {report.verdict}", f"{length} from {units.moment(recordings[0].start)}"),
        *spaced(parts),
    ]


def _pattern(report: DirectoryReport, own: Sequence[Incident], full: bool) -> list[RenderableType]:
    """Incidents with the same cause and holder are told by their worst."""
    worst, *rest = own
    victim, *others = worst.victims
    threads = f"{victim.threads:,} threads of " * (victim.threads > 1)
    name = threads + who(victim.program, victim.thread) + f" (pid {victim.pid})" * bool(victim.pid)
    also = dict.fromkeys(who(e.program, e.thread) + f" (pid {e.pid})" * bool(e.pid) for e in others)
    again = f"{units.plural(len(rest), 'time')}, losing {units.duration(sum(each.lost_s for each in rest))}"
    lines = [
        *(("which waited for" if at else "In", link) for at, link in enumerate(worst.chain)),
        ("Also waiting", units.listing([each for each in also if not name.endswith(each)][:_MOST_NAMED])),
        ("Cause", f"{worst.cause} ({worst.confidence}). {worst.summary}"),
        ("Change", worst.advice),
        ("Again", again * bool(rest)),
        ("Evidence", " ".join(worst.evidence) * full),
        ("Kernel stack", stack(worst.stack) * full),
    ]
    return _block(
        f"{clock(report, worst.start_s)} UTC, {units.duration(worst.seconds)}: {name} waited", lines
    )


def _block(title: str, lines: Sequence[tuple[str, str]]) -> list[RenderableType]:
    return [paragraph(title, "warn bold"), Indented(facts(line for line in lines if line[1]))]


def instant(report: DirectoryReport, sample: Instant) -> list[RenderableType]:
    groups = defaultdict(list)
    for each in sample.threads:
        groups[who(each.program, each.thread), each.call, each.status, each.kernel, stack(each.stack)].append(
            each
        )
    blocks = [
        _block(
            f"{name}: {units.plural(len(own), 'thread')}{f' in {call}' * bool(call)}, {status}",
            [
                ("Threads", " ".join(str(each.tid) for each in own)),
                ("Waiting for", kernel or ""),
                ("Kernel stack", functions),
            ],
        )
        for (name, call, status, kernel, functions), own in groups.items()
    ]
    title = heading("Writers", f"at {clock(report, sample.time_s)}{f'{sample.time_s % 1:.2f}'[1:]} UTC")
    return [title, *(spaced(blocks) or [paragraph("None was in a call, running or blocked.")])]
