"""What the checkpoints of the server logs show together: causes, spread, trends and outliers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import get_args

import numpy as np

from ckpttrace.kernel.failures import Failure
from ckpttrace.postgres.log import harm, patterns
from ckpttrace.postgres.log.combine import LoggedCheckpoint, Logs
from ckpttrace.postgres.log.events import UNREADABLE_KEPT
from ckpttrace.postgres.log.intervals import intervals, overlapping, wal_rate
from ckpttrace.postgres.log.types import CauseGroup, CauseName, LogMeasure, MeasureName, Outlier, ServerLog

_COURSE_POINTS = 60
# A trend or an outlier smaller than this is not worth acting on, however many times the usual value it is.
_LEAST_CHANGE: dict[MeasureName, float] = {
    "buffers": 1000,
    "write_s": 5,
    "sync_s": 0.25,
    "longest_sync_s": 0.25,
    "other_s": 0.5,
    "interval_s": 5,
    "wal_bytes_per_s": 100 << 10,
}
# A long write time or interval is no outlier: pacing sets the first, and an idle server the second.
_WITH_OUTLIERS: tuple[MeasureName, ...] = ("sync_s", "longest_sync_s", "other_s", "buffers")
# The first of these flags that a checkpoint has gives its cause. Any other flag is a request's.
_CAUSES: dict[str, CauseName] = {
    "shutdown": "shutdown",
    "end-of-recovery": "end-of-recovery",
    "wal": "wal",
    "xlog": "wal",
    "time": "time",
}


@dataclass(frozen=True, slots=True)
class _CheckpointFigures:
    number: int
    cause: CauseName
    total_s: float | None
    values: dict[MeasureName, float | None]


def measure_logs(logs: Logs, numbers: Sequence[int]) -> ServerLog:
    """Summarise the logs. `numbers` are the numbers that the report gives to `logs.checkpoints`."""
    rows = [_row(*each) for each in zip(logs.checkpoints, numbers, intervals(logs), strict=True)]
    edges = sorted((edge for span in logs.spans for edge in span), key=lambda moment: moment.s)
    apart = [gap for line in logs.too_frequent if (gap := line.message.seconds_apart) is not None]
    return ServerLog(
        inputs=[file.name for file in logs.files],
        formats=sorted({form for file in logs.files for form in file.formats}),
        start=edges[0].iso() if edges else None,
        end=edges[-1].iso() if edges else None,
        checkpoints=len(rows),
        failures=_failures(logs),
        start_failed=any(line.message.subject == "start-failed" for line in logs.notices),
        crashes=[e.moment.iso() for e in logs.notices if e.message.subject == "crash" and e.moment],
        slow_statements=harm.slow_statements(logs, numbers),
        waiters=harm.waiters(logs, numbers),
        newest_version=harm.newest_version(logs),
        causes=_groups(rows),
        measures=[measure for name in _LEAST_CHANGE if (measure := _measure(rows, name))],
        outliers=[outlier for name in _WITH_OUTLIERS for outlier in _outliers(rows, name)],
        too_frequent=len(logs.too_frequent),
        shortest_apart_s=min(apart, default=None),
        file_syncs=sum(logged.syncs.count for logged in logs.checkpoints),
        quoted_lines=sum(file.quoted for file in logs.files),
        unreadable_lines=sum(file.unreadable_count for file in logs.files),
        unreadable=[line for file in logs.files for line in file.unreadable][:UNREADABLE_KEPT],
    )


def _failures(logs: Logs) -> list[Failure]:
    groups = defaultdict(list)
    for line in sorted(logs.failures, key=lambda line: line.moment.s if line.moment else 0):
        groups[line.message.operation, line.message.error, line.message.panic].append(line)
    return [
        Failure(
            operation=operation,
            error=error,
            name=lines[0].message.path,
            count=len(lines),
            first=lines[0].moment.iso() if lines[0].moment else None,
            first_s=lines[0].moment.epoch if lines[0].moment else None,
            last_s=lines[-1].moment.epoch if lines[-1].moment else None,
            panic=panic,
        )
        for (operation, error, panic), lines in groups.items()
    ]


def log_warnings(logs: Logs) -> list[str]:
    """What a reader must know before trusting the figures of the logs."""
    warnings = list(logs.notes)
    if unreadable := sum(file.unreadable_count for file in logs.files):
        warnings.append(
            f"Checkpoint lines that could not be read, and whose figures are missing: {unreadable:,}. "
            "Give them whole and as plain text, as the server wrote them."
        )
    elif any(file.quoted for file in logs.files) and not any(file.events for file in logs.files):
        warnings.append(
            "The only lines like a checkpoint's are inside statements, or begin with a tab as a statement's "
            "later lines do. If they are a paste, remove the tabs. If not, set log_checkpoints = on."
        )
    elif logs.files and not (logs.checkpoints or logs.too_frequent):
        warnings.append(
            "The log has no checkpoint lines. The server writes them with log_checkpoints = on, "
            "which is the default only from PostgreSQL 15, and skips checkpoints while it is idle."
        )
    if count := overlapping(logs.checkpoints):
        warnings.append(
            f"{count:,} of the logged checkpoints began while another was running, so the logs are of more "
            "than one server. Report on each alone, or put them side by side with `ckpttrace compare`."
        )
    return warnings


def cause_of(flags: Sequence[str]) -> CauseName:
    """What started a checkpoint that the log describes with these words."""
    otherwise: CauseName = "requested" if flags else "unknown"
    return next((cause for flag, cause in _CAUSES.items() if flag in flags), otherwise)


def _row(logged: LoggedCheckpoint, number: int, interval_s: float | None) -> _CheckpointFigures:
    checkpoint = logged.checkpoint
    write, sync, total = checkpoint.write_s, checkpoint.sync_s, checkpoint.total_s
    other = None if write is None or sync is None or total is None else max(round(total - write - sync, 3), 0)
    values: dict[MeasureName, float | None] = {
        "buffers": checkpoint.buffers,
        "write_s": write,
        "sync_s": sync,
        "longest_sync_s": checkpoint.longest_sync_s,
        "other_s": other,
        "interval_s": interval_s,
        "wal_bytes_per_s": wal_rate(logged, interval_s),
    }
    return _CheckpointFigures(number, cause_of(checkpoint.causes), total, values)


def _groups(rows: list[_CheckpointFigures]) -> list[CauseGroup]:
    groups = [
        CauseGroup(
            cause=cause,
            checkpoints=len(own),
            median_interval_s=_median(row.values["interval_s"] for row in own),
            median_buffers=_median(row.values["buffers"] for row in own),
            median_total_s=_median(row.total_s for row in own),
        )
        for cause in get_args(CauseName)
        if (own := [row for row in rows if row.cause == cause])
    ]
    return sorted(groups, key=lambda group: -group.checkpoints)


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(median(known), 4) if known else None


def _column(rows: Iterable[_CheckpointFigures], name: MeasureName) -> patterns.Floats:
    return np.array([value for row in rows if (value := row.values[name]) is not None], np.float64)


def _measure(rows: list[_CheckpointFigures], name: MeasureName) -> LogMeasure | None:
    values = _column(rows, name)
    if not len(values):
        return None
    low, middle, p90, high = np.quantile(values, [0, 0.5, 0.9, 1]).round(4).tolist()
    scheduled = _column((row for row in rows if row.cause in ("time", "wal")), name)
    runs = np.array_split(values, min(len(values), _COURSE_POINTS))
    return LogMeasure(
        measure=name,
        count=len(values),
        min=low,
        median=middle,
        p90=p90,
        max=high,
        course=[round(float(run.max()), 4) for run in runs],
        trend=patterns.trend(scheduled, _LEAST_CHANGE[name]),
    )


def _outliers(rows: list[_CheckpointFigures], name: MeasureName) -> list[Outlier]:
    known = [row for row in rows if row.values[name] is not None]
    values = _column(known, name)
    found = sorted(patterns.outliers(values, _LEAST_CHANGE[name]), key=lambda at: -values[at])
    usual = round(float(np.median(values)), 4) if found else 0
    return [
        Outlier(checkpoint=known[at].number, measure=name, value=float(values[at]), median=usual)
        for at in found
    ]
