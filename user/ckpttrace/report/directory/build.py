"""Make one report of any number of traces of directories."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ckpttrace.diagnosis.directory.diagnose import diagnose
from ckpttrace.diagnosis.directory.types import BusyThread, DirectoryReport, Instant
from ckpttrace.directory.flush_detail import measure_flush
from ckpttrace.directory.measure import Measured, measure
from ckpttrace.directory.names import pid_of, program_of, thread_of
from ckpttrace.directory.types import Flush
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.kernel import sleeps
from ckpttrace.kernel.calls import call_name
from ckpttrace.kernel.quality import joined_quality
from ckpttrace.kernel.usage import NOBODY
from ckpttrace.report.anonymize.report import anonymous_sentences
from ckpttrace.report.inputs.read import Inputs
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.times import TimeAxis, Window, parse_time
from ckpttrace.report.traces import in_window, span_of
from ckpttrace.trace.kinds import Kind, Status
from ckpttrace.units import SECOND, plural

_MOST_LISTED = 1000


def are_of_directories(inputs: Inputs) -> bool:
    """Raises Problem if only some of the inputs are."""
    own = [trace for trace in inputs.traces if trace.snapshots[0].of_directories]
    if own and (len(own) < len(inputs.traces) or inputs.logs or inputs.statistics):
        raise Problem(
            f"{own[0].name} was recorded with --dir, and cannot share a report with a server's trace or log",
            "report on each by itself",
        )
    return bool(own)


def directory_report(inputs: Inputs, options: ReportOptions) -> DirectoryReport:
    spans = [span_of(trace) for trace in inputs.traces]
    first, last = min(start for start, _ in spans), max(end for _, end in spans)
    axis = TimeAxis("wall", first, last, first)
    measured = [
        measure(trace, max(trace.clock(start), trace.start), min(trace.clock(end), trace.end))
        if (start, end) != span_of(trace)
        else measure(trace, trace.start, trace.end)
        for trace, (start, end) in in_window(inputs.traces, Window.on(axis, options.since, options.until))
    ]
    if not measured:
        raise Problem("the traces have nothing between --since and --until", "a time with no zone is UTC")
    quality = joined_quality([each.quality for each in measured])
    warnings = [
        *inputs.warnings,
        *["A benchmark's output is not shown for --dir."]
        * (len(inputs.names) > len(spans) > 0 and bool(inputs.benchmarks)),
    ]
    aliases = options.aliases
    report = DirectoryReport(
        recordings=[
            replace(each.recording, path=aliases.of("input", each.recording.path))
            if aliases
            else each.recording
            for each in measured
        ],
        large_flushes=sum(len(each.large) for each in measured),
        flushes=_flushes(measured, options),
        devices=[device for each in measured for device in each.devices],
        quality=replace(quality, warnings=[*quality.warnings, *warnings]),
        instant=None if options.at is None else _instant(measured, axis, options.at),
    )
    if aliases:
        hidden = anonymous_sentences(report.quality.warnings, aliases, inputs.names)
        report = replace(report, quality=replace(report.quality, warnings=hidden))
    return diagnose(report, measured)


def _flushes(measured: Sequence[Measured], options: ReportOptions) -> list[Flush]:
    """The large flushes in order of time. The largest and those with the slowest syncs take turns."""
    places = [(each, row) for each in measured for row in range(len(each.large))]
    if options.flush is not None and not 1 <= options.flush <= len(places):
        raise UsageProblem(
            f"there is no flush {options.flush}", f"there are {plural(len(places), 'large one')}"
        )
    sizes, syncs = (
        np.concatenate([each.large.columns[name] for each in measured]) for name in ("size", "took")
    )
    turns = np.stack([np.argsort(-sizes, kind="stable"), np.argsort(-syncs, kind="stable")], axis=1)
    ranked = list(dict.fromkeys(turns[:_MOST_LISTED].ravel().tolist()))[:_MOST_LISTED]
    followed = ranked[: options.flushes_followed] if options.flush is None else [options.flush - 1]
    found = []
    for at in sorted({*ranked, *followed}):
        each, row = places[at]
        detail = measure_flush(each.calls, each.large[row : row + 1]) if at in followed else None
        found.append(replace(each.flush(row, at + 1), detail=detail))
    return found


def _instant(measured: Sequence[Measured], axis: TimeAxis, at: str) -> Instant:
    """The round of samples for --at. A time in whole seconds means the busiest round in that second."""
    time_s, whole = axis.place(at, "--at"), parse_time(at).seconds % 1 == 0
    for each in measured:
        trace, time = each.calls.trace, each.calls.trace.clock(time_s)
        if each.calls.start - whole * SECOND <= time <= each.calls.end:
            rows = trace.table(Kind.WAIT, start=time, end=time + whole * SECOND)
            ends, counts = np.unique(rows.end, return_counts=True)
            time = int(ends[counts.argmax()]) if len(rows) else time
            threads = []
            for tid, call, status, label in rows[rows.end == time].rows("pid", "event", "status", "stack"):
                stack = trace.labels.get(label, NOBODY).stack
                threads.append(
                    BusyThread(
                        program=program_of(trace, tid),
                        thread=thread_of(trace, tid),
                        pid=pid_of(trace, tid),
                        tid=tid,
                        call=call_name(call) if call else None,
                        status=Status.word(status),
                        kernel=sleeps.reason(status, stack),
                        stack=list(stack),
                    )
                )
            return Instant(time_s=trace.epoch(time), threads=threads)
    raise Problem(f"the traces do not cover {at}", "a time with no zone is UTC")
