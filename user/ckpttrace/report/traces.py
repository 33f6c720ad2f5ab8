"""Measure any number of traces into one report."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from ckpttrace.diagnosis.report import Report
from ckpttrace.errors import Problem
from ckpttrace.kernel.quality import joined_quality
from ckpttrace.postgres.log.clock import Moment
from ckpttrace.postgres.measure import Measurer, TraceFigures
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.waits.by_wait import by_wait
from ckpttrace.postgres.waits.observe import Observed, Observer
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.times import Window
from ckpttrace.trace.reader import Trace

# Traces that overlap by more than this are refused, because the report would count the same I/O twice.
_OVERLAP_S = 0.5


def span_of(trace: Trace) -> tuple[float, float]:
    """The start and the end of a recording, in seconds since 1970."""
    return trace.epoch(trace.start), trace.epoch(trace.end)


@dataclass(frozen=True)
class Measured:
    """The report on some traces. `observed` and `measurers` have one entry for each of its recordings."""

    report: Report
    observed: list[Observed]
    measurers: list[Measurer]


def in_window(traces: Sequence[Trace], window: Window) -> Iterator[tuple[Trace, tuple[float, float]]]:
    """The traces that overlap the window, in order of time, each with the part of it that does."""
    before: tuple[str, float] | None = None
    for trace in sorted(traces, key=span_of):
        span = window.clip(*span_of(trace))
        if span is None:
            continue
        if before and min(before[1], span[1]) - span[0] > min(_OVERLAP_S, (span[1] - span[0]) / 2):
            raise Problem(
                f"{before[0]} and {trace.name} cover the same time, so one report would count it twice",
                "report on one at a time, or put them side by side with `ckpttrace compare`",
            )
        before = trace.name, span[1]
        yield trace, span


def measure_traces(traces: Sequence[Trace], window: Window, options: ReportOptions) -> Measured:
    """Measure the traces that overlap the window, in order of time. The caller numbers the checkpoints."""
    reports, observed = [], []
    measurers: list[Measurer] = []
    for trace, _ in in_window(traces, window):
        if measurers:
            measurers[-1].release()
        scan = Scan(trace, window.since_s, window.until_s)
        measurer, observer = Measurer(scan, timeline=options.timeline), Observer(scan)
        scan.run(measurer, observer)
        observed.append(observer.observed())
        waits = replace(observed[-1].waits, by_wait=by_wait(observed[-1]) if options.timeline else None)
        figures = measurer.report(detailed=options.detailed is None)
        reports.append(
            replace(figures, recordings=[replace(each, waits=waits) for each in figures.recordings])
        )
        measurers.append(measurer)
    return Measured(_joined(reports), observed, measurers)


def with_detail(report: Report, numbers: Collection[int], measurers: Sequence[Measurer]) -> Report:
    """Add the what-if and the positions of writes, which are costly, to the checkpoints in `numbers`."""
    checkpoints = list(report.checkpoints)
    for measurer in measurers:
        checkpoints = [measurer.detail(each) if each.number in numbers else each for each in checkpoints]
        measurer.release()
    return replace(report, checkpoints=checkpoints)


def _joined(reports: list[TraceFigures]) -> Report:
    if not reports:
        return Report()
    return Report(
        recordings=[recording for report in reports for recording in report.recordings],
        checkpoints=[checkpoint for report in reports for checkpoint in report.checkpoints],
        devices=[device for report in reports for device in report.devices],
        quality=joined_quality([report.quality for report in reports]),
    )


def in_zone(report: Report, offset_at: Callable[[float], int]) -> Report:
    """Write the start times in local time. `offset_at` gives the UTC offset at a local time."""

    def shown(epoch_s: float) -> str:
        return Moment(epoch_s, offset_at(epoch_s + offset_at(epoch_s))).iso()

    return replace(
        report,
        recordings=[replace(each, start=shown(each.start_s)) for each in report.recordings],
        checkpoints=[
            replace(each, start=shown(each.start_s)) if each.start_s else each for each in report.checkpoints
        ],
    )
