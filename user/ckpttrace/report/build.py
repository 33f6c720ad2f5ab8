"""Put traces, server logs and benchmark output on one timeline, in one report."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ckpttrace import zones
from ckpttrace.diagnosis.advice.advise import advise
from ckpttrace.diagnosis.advice.types import Advice
from ckpttrace.diagnosis.diagnose import diagnose
from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.diagnosis.instant import instant
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Instant
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.postgres.log.combine import Logs, combine
from ckpttrace.postgres.log.summary import log_warnings, measure_logs
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.report import matching, timelines
from ckpttrace.report.anonymize.report import anonymize_report
from ckpttrace.report.anonymize.trace import anonymize_trace
from ckpttrace.report.directory.build import are_of_directories, directory_report
from ckpttrace.report.inputs.read import Inputs, read_inputs
from ckpttrace.report.logs import within
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.timelines import Span
from ckpttrace.report.times import TimeAxis, Window, parse_time
from ckpttrace.report.traces import in_zone, measure_traces, span_of, with_detail
from ckpttrace.throughput.formats.merging import merge
from ckpttrace.throughput.formats.series import Options, Series
from ckpttrace.throughput.measure import measure_throughput


def build_report(
    paths: Sequence[str | Path], options: ReportOptions | None = None
) -> Report | DirectoryReport:
    """The report on the files and folders at `paths`. "-" is standard input."""
    options = options or ReportOptions()
    with _read(paths, options) as inputs:
        return directory_report(inputs, options) if are_of_directories(inputs) else _built(inputs, options)[0]


def build_server_report(paths: Sequence[str | Path], options: ReportOptions) -> Report:
    """The same, for inputs that are known to be a server's."""
    with _read(paths, options) as inputs:
        return _built(inputs, options)[0]


def build_advice(paths: Sequence[str | Path], options: ReportOptions) -> Advice:
    """The advice for the same inputs. Only a checkpoint that a proposal can be about gets a what-if."""

    def priced(report: Report) -> list[int]:
        traced = [each for each in report.checkpoints if each.io and report.findings]
        keys = (lambda each: each.buffers or 0, lambda each: each.io.peak_backlog_bytes or 0)
        return [max(traced, key=key).number for key in keys if traced]

    with _read(paths, options) as inputs:
        if are_of_directories(inputs):
            raise Problem(
                "`advise` proposes PostgreSQL's settings, and this was recorded with --dir",
                "`ckpttrace report` says what to change in the kernel",
            )
        return advise(*_built(inputs, replace(options, timeline=False, detailed=priced)))


def _bench_options(options: ReportOptions) -> Options:
    return replace(options.bench, zone=options.bench.zone or options.log_zone)


@contextmanager
def _read(paths: Sequence[str | Path], options: ReportOptions) -> Iterator[Inputs]:
    with read_inputs(paths, _bench_options(options)) as inputs:
        if aliases := options.aliases:
            inputs.traces = [anonymize_trace(trace, aliases) for trace in inputs.traces]
        yield inputs


def _built(inputs: Inputs, options: ReportOptions) -> tuple[Report, list[Observed]]:
    report, observed = _assemble(inputs, _benchmark(inputs, _bench_options(options)), options)
    return anonymize_report(report, options.aliases, inputs.names) if options.aliases else report, observed


def _benchmark(inputs: Inputs, reading: Options) -> Series | None:
    """The one run in the inputs. A recorded command may have made several, which leave its trace readable."""
    try:
        return merge(inputs.benchmarks, reading)
    except Problem as problem:
        if not inputs.traces or len(inputs.names) > len(inputs.traces):
            raise
        inputs.warnings.append(f"The benchmark's output is left out. {problem.message}.")
        return None


def _assemble(inputs: Inputs, series: Series | None, options: ReportOptions) -> tuple[Report, list[Observed]]:
    recorded = [span_of(trace) for trace in inputs.traces]
    logs = combine(
        inputs.logs,
        zone=options.log_zone,
        year=options.log_year,
        near_s=_run_time(recorded, series),
        before_s=inputs.modified_s or time.time(),
    )
    warnings = list(inputs.warnings)
    if options.bench_start is not None:
        if series is None:
            warnings.append("--bench-start is not used: no input is a benchmark's output.")
        elif series.wall_clock:
            warnings.append(f"--bench-start is not used: {series.names[0]} has clock times of its own.")
        else:
            timeline = timelines.wall_timeline(recorded, logs, None, options.log_zone)
            series = series.starting_at(_bench_start(options.bench_start, timeline, logs, options))
    wall = timelines.wall_timeline(recorded, logs, series, options.log_zone)
    window = Window.on(wall, options.since, options.until)
    whole_logs = logs
    limited = options.since is not None or options.until is not None
    if limited:
        logs = within(logs, window, Window.on(timelines.reading_timeline(logs), options.since, options.until))
    traced = measure_traces(inputs.traces, window, options)
    report = in_zone(traced.report, timelines.offsets(whole_logs, options.log_zone))
    checkpoints, log_numbers = matching.merge(report.checkpoints, logs.checkpoints)
    throughput = None
    if series:
        own = window
        if not series.wall_clock:
            own = Window.on(timelines.elapsed_timeline(series), options.since, options.until)
        throughput = measure_throughput(
            series,
            checkpoints,
            stall_tps=options.stall_tps,
            since_s=own.since_s,
            until_s=own.until_s,
            # A log with no checkpoint line covers no time, because log_checkpoints may have been off.
            covered=recorded + (timelines.log_spans(logs, placed=True) if whole_logs.checkpoints else []),
        )
    if limited and not (report.recordings or checkpoints or logs.spans or throughput):
        raise _empty_window(wall or timelines.reading_timeline(whole_logs), series)
    if series and not throughput:
        warnings.append("The benchmark has no report between --since and --until.")
    warnings = [*report.quality.warnings, *warnings, *log_warnings(logs)]
    report = replace(
        report,
        checkpoints=checkpoints,
        log=measure_logs(logs, log_numbers) if logs.files else None,
        statistics=inputs.statistics,
        throughput=throughput,
        quality=replace(report.quality, warnings=list(dict.fromkeys(warnings))),
    )
    report = diagnose(report, traced.observed)
    if options.at is not None:
        report = replace(report, instant=_instant(options.at, wall, traced.observed))
    if options.detailed:
        report = with_detail(report, options.detailed(report), traced.measurers)
    return report, traced.observed


def _instant(at: str, wall: TimeAxis | None, observed: list[Observed]) -> Instant:
    """The sample for --at. A time in whole seconds means all of that second."""
    if not (wall and observed):
        raise UsageProblem(
            "--at needs a trace, since a log shows no waits", "record one: sudo ckpttrace record"
        )
    time_s = wall.place(at, "--at")
    inside = [seen for seen in observed if seen.start_s - 1 < time_s <= seen.end_s and seen.waits.saw_events]
    if found := instant(inside, time_s, float(parse_time(at).seconds % 1 == 0)):
        return found
    covered = replace(wall, first_s=observed[0].start_s, last_s=observed[-1].end_s)
    raise Problem(f"the traces have no sample of waits at {at}", _edges(covered))


def _run_time(recorded: list[Span], series: Series | None) -> float | None:
    """A time at which the traces or the benchmark ran. It gives the year to log lines that have none."""
    if recorded:
        return recorded[0][0]
    return series.first_s if series and series.wall_clock else None


def _bench_start(value: float | str, timeline: TimeAxis | None, logs: Logs, options: ReportOptions) -> float:
    """The value of --bench-start in seconds since 1970."""
    if timeline is None and timelines.reading_timeline(logs):
        raise UsageProblem(
            "--bench-start cannot be placed in a log whose zone is unknown", "give --log-timezone"
        )
    if timeline is None and parse_time(value).counted not in ("epoch", "reading"):
        raise UsageProblem(
            "--bench-start needs a date, since no other input gives one", "write it as 2025-03-01 14:30:05"
        )
    timeline = timeline or TimeAxis("wall", 0, 0, 0, timelines.offsets(logs, options.log_zone))
    return timeline.place(value, "--bench-start")


def _empty_window(timeline: TimeAxis | None, series: Series | None) -> Problem:
    """The error for a --since and --until that select nothing. Its hint gives the times of the inputs."""
    if timeline:
        hint = _edges(timeline)
    elif series and series.last_s is not None:
        hint = f"the benchmark's reports run from {series.first_s:g} s to {series.last_s:g} s"
    else:
        hint = "they have no times, so leave both out"
    return Problem("the inputs have nothing between --since and --until", hint)


def _edges(timeline: TimeAxis) -> str:
    first, last = (zones.reading(at + timeline.offset_at(at)) for at in (timeline.first_s, timeline.last_s))
    return f"they run from {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S}"
