"""Measure any number of traces into one report."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from ckpttrace.diagnosis.report import Report
from ckpttrace.errors import Problem
from ckpttrace.postgres.log.clock import Moment
from ckpttrace.postgres.measure import Measurer, TraceFigures
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.types import Quality
from ckpttrace.postgres.waits.observe import Observed, Observer
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.times import Window
from ckpttrace.trace.reader import Trace

# Two recorders that ran at once would count the same I/O twice.
_OVERLAP_S = 0.5


def span_of(trace: Trace) -> tuple[float, float]:
    """From when to when it was recorded, in seconds since 1970."""
    return trace.epoch(trace.start), trace.epoch(trace.end)


@dataclass(frozen=True)
class Measured:
    """`observed` and `measurers` have an entry for each of the report's recordings."""

    report: Report
    observed: list[Observed]
    measurers: list[Measurer]


def measure_traces(traces: Sequence[Trace], window: Window, options: ReportOptions) -> Measured:
    """The traces that reach into the window, in order of time. Checkpoints are still to be numbered."""
    reports, observed = [], []
    measurers: list[Measurer] = []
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
        if measurers:
            measurers[-1].release()
        scan = Scan(trace, window.since_s, window.until_s)
        measurer, observer = Measurer(scan, timeline=options.timeline), Observer(scan)
        scan.run(measurer, observer)
        observed.append(observer.observed())
        reports.append(measurer.report(detailed=options.detailed is None))
        measurers.append(measurer)
    return Measured(_one(reports), observed, measurers)


def with_detail(report: Report, numbers: Collection[int], measurers: Sequence[Measurer]) -> Report:
    """With the detail of the checkpoints that have these numbers."""
    checkpoints = list(report.checkpoints)
    for measurer in measurers:
        checkpoints = [measurer.detail(each) if each.number in numbers else each for each in checkpoints]
        measurer.release()
    return replace(report, checkpoints=checkpoints)


def _one(reports: list[TraceFigures]) -> Report:
    if not reports:
        return Report()
    return Report(
        recordings=[recording for report in reports for recording in report.recordings],
        checkpoints=[checkpoint for report in reports for checkpoint in report.checkpoints],
        devices=[device for report in reports for device in report.devices],
        quality=_together([report.quality for report in reports]),
    )


def in_zone(report: Report, offset_at: Callable[[float], int]) -> Report:
    """With its times written in the zone that `offset_at` gives for a reading of the clock."""

    def shown(epoch_s: float) -> str:
        return Moment(epoch_s, offset_at(epoch_s + offset_at(epoch_s))).iso()

    return replace(
        report,
        recordings=[replace(each, start=shown(each.start_s)) for each in report.recordings],
        checkpoints=[
            replace(each, start=shown(each.start_s)) if each.start_s else each for each in report.checkpoints
        ],
    )


def _together(parts: list[Quality]) -> Quality:
    """Counts are added up, and the attributed share is that of the worst trace."""
    if len(parts) == 1:
        return parts[0]

    def total(counts: list[int | None]) -> int | None:
        return None if None in counts else sum(count or 0 for count in counts)

    shares = [part.attributed_share for part in parts if part.attributed_share is not None]
    return Quality(
        events=total([part.events for part in parts]),
        lost_events=total([part.lost_events for part in parts]),
        lost_by_kind=dict(sum((Counter(part.lost_by_kind) for part in parts), Counter())),
        kept_by_kind=dict(sum((Counter(part.kept_by_kind) for part in parts), Counter())),
        truncated=any(part.truncated for part in parts),
        missing_probes=list(dict.fromkeys(probe for part in parts for probe in part.missing_probes)),
        attributed_share=min(shares, default=None),
        warnings=list(dict.fromkeys(warning for part in parts for warning in part.warnings)),
    )
