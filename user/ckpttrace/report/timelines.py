"""The time axes of a set of inputs, against which --since, --until and --bench-start are read."""

from collections.abc import Callable, Sequence
from datetime import tzinfo

from ckpttrace.postgres.log.clock import shown_offsets
from ckpttrace.postgres.log.combine import Logs
from ckpttrace.report.times import TimeAxis
from ckpttrace.throughput.formats.series import Series

Span = tuple[float, float]


def wall_timeline(
    traced: Sequence[Span], logs: Logs, series: Series | None, zone: tzinfo | None
) -> TimeAxis | None:
    """The axis of the inputs whose times are instants, or None if there are none.

    A log usually reaches far beyond the run that it is read with, so the start and the end are those of the
    traces and the benchmark, if there are any.
    """
    run = list(traced)
    if series and series.wall_clock and series.first_s is not None and series.last_s is not None:
        run.append((series.first_s, series.last_s))
    spans = run or log_spans(logs, placed=True)
    if not spans:
        return None
    first, last = min(start for start, _ in spans), max(end for _, end in spans)
    return TimeAxis("wall", first, last, first, offsets(logs, zone))


def reading_timeline(logs: Logs) -> TimeAxis | None:
    """The axis of the logs whose zone is unknown, or None if there are none."""
    spans = log_spans(logs, placed=False)
    if not spans:
        return None
    first = min(start for start, _ in spans)
    return TimeAxis("reading", first, max(end for _, end in spans), first)


def elapsed_timeline(series: Series) -> TimeAxis:
    """The axis of a benchmark that counts seconds from its own start."""
    return TimeAxis("elapsed", series.first_s or 0, series.last_s or 0, 0)


def log_spans(logs: Logs, *, placed: bool) -> list[Span]:
    """The spans of the files that are on the wall clock, or of those that are not."""
    return [(first.s, last.s) for first, last in logs.spans if (first.offset is not None) == placed]


def offsets(logs: Logs, zone: tzinfo | None) -> Callable[[float], int]:
    """The zone in which times are shown, and meant if they name none: the log's, else `zone`, else UTC."""
    moments = [logged.start for logged in logs.checkpoints] + [edge for span in logs.spans for edge in span]
    return shown_offsets(moments, zone)
