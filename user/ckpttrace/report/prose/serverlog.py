"""Sentences on the checkpoints in the server logs as a whole, and on what a log cannot show."""

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.log.patterns import FEWEST_FOR_OUTLIERS, FEWEST_FOR_TREND
from ckpttrace.postgres.log.types import CauseName, LogMeasure, MeasureName, Outlier, ServerLog
from ckpttrace.report.figures import FIGURES
from ckpttrace.report.prose.checkpoints import SLOW_SYNC_S

CAUSES: dict[CauseName, str] = {
    "time": "checkpoint_timeout",
    "wal": "WAL volume",
    "requested": "a command or a backup",
    "shutdown": "shutdown",
    "end-of-recovery": "end of recovery",
    "unknown": "not in the log",
}
_MOST_OUTLIERS = 3
# Each figure as the subject of a sentence.
_SUBJECTS: dict[MeasureName, str] = {
    "buffers": "Buffers written",
    "write_s": "Write time",
    "sync_s": "Sync time",
    "longest_sync_s": "The longest fsync",
    "other_s": "Time outside write and sync",
    "interval_s": "The interval",
    "wal_bytes_per_s": "The WAL rate",
}


def span(log: ServerLog) -> str:
    """The times of the first and the last log line."""
    if not log.start or not log.end:
        return ""
    start, end = units.moment(log.start), units.moment(log.end)
    if start[19:] == end[19:]:
        start = start[:19]
    return f"{start} to {end[11:] if start[:10] == end[:10] else end}{', zone unknown' * (not end[19:])}"


def summary(report: Report) -> list[str]:
    """What started most checkpoints, and how often the server warned that they are too frequent."""
    log = report.log
    if log is None:
        return []
    said = []
    known = [group for group in log.causes if group.cause != "unknown"]
    if known and log.checkpoints > 2 and not report.recordings:
        top = known[0]
        share = "All" if top.checkpoints == log.checkpoints else f"{top.checkpoints:,} of them"
        after = top.median_interval_s
        typically = f", typically {units.duration(after)} after the one before" if after else ""
        verb = "was" if top.checkpoints == 1 else "were"
        said.append(f"{share} {verb} started by {CAUSES[top.cause]}{typically}.")
    if log.too_frequent:
        often = "once" if log.too_frequent == 1 else f"{log.too_frequent:,} times"
        apart = log.shortest_apart_s
        closest = "" if apart is None else f" ({'as little as ' * (log.too_frequent > 1)}{apart:,} s apart)"
        said.append(f"The server warned {often} that checkpoints are occurring too frequently{closest}.")
    return [" ".join(said)] if said else []


def trends(log: ServerLog) -> str:
    """A sentence for each figure that clearly rose or fell over the log."""
    scheduled = sum(group.checkpoints for group in log.causes if group.cause in ("time", "wal"))
    if moved := [_moved(measure) for measure in log.measures if measure.trend]:
        return " ".join([*moved, "These are medians of the first and the last third."])
    if scheduled < FEWEST_FOR_TREND:
        return f"Too few to tell: it takes {FEWEST_FOR_TREND} that time or WAL started."
    return "No figure clearly differs between the first and the last third."


def outliers(log: ServerLog) -> list[str]:
    """For each figure, the checkpoints that stand out most."""
    slow_syncs = {outlier.checkpoint for outlier in log.outliers if outlier.measure == "sync_s"}
    said = []
    for name, subject in _SUBJECTS.items():
        show = FIGURES[name].unit.show
        own = [outlier for outlier in log.outliers if outlier.measure == name]
        if not own or (name == "longest_sync_s" and slow_syncs.issuperset(o.checkpoint for o in own)):
            continue
        worst = [f"{show(outlier.value)} in #{outlier.checkpoint}" for outlier in own[:_MOST_OUTLIERS]]
        more = [f"{len(own) - len(worst):,} more"] * (len(own) > len(worst))
        said.append(f"{subject}, usually {show(own[0].median)}: {units.listing(worst + more)}.")
    if said:
        return said
    if max((measure.count for measure in log.measures), default=0) < FEWEST_FOR_OUTLIERS:
        return [f"Too few to tell: it takes {FEWEST_FOR_OUTLIERS} checkpoints."]
    return ["None."]


def open_questions(report: Report) -> list[str]:
    """Questions that only a recording can answer. Empty if the report has a recording."""
    finished = [checkpoint for checkpoint in report.checkpoints if checkpoint.complete]
    if report.recordings or report.log is None or not finished:
        return []
    asked = []
    slowest = max(finished, key=lambda checkpoint: checkpoint.sync_s or 0)
    if (slowest.sync_s or 0) >= SLOW_SYNC_S:
        asked.append(
            f"What does a sync like #{slowest.number}'s ({units.duration(slowest.sync_s)}) wait for: its own "
            "pages, those of other processes, the journal or the device?"
        )
    if (other := _worst(report.log, "other_s")) and other.value >= SLOW_SYNC_S:
        asked.append(
            f"Where did #{other.checkpoint}'s {units.duration(other.value)} outside write and sync go?"
        )
    asked.append("Do the writes reach the device in order, and in how many requests?")
    if report.log.slow_statements:
        asked.append("What do the slow statements wait for?")
    elif report.throughput is None:
        asked.append("Do clients stall while a checkpoint runs? A benchmark's output shows that too.")
    return asked


def skipped(log: ServerLog) -> list[str]:
    """A sentence on lines that look like checkpoint messages but came from a client."""
    if not log.quoted_lines:
        return []
    return [
        f"Left out, as text that a client sent: {units.plural(log.quoted_lines, 'line')} like a checkpoint's."
    ]


def _moved(measure: LogMeasure) -> str:
    assert measure.trend
    subject, show = _SUBJECTS[measure.measure], FIGURES[measure.measure].unit.show
    verb = "rose" if measure.trend.later > measure.trend.earlier else "fell"
    return f"{subject} {verb} from {show(measure.trend.earlier)} to {show(measure.trend.later)}."


def _worst(log: ServerLog, name: MeasureName) -> Outlier | None:
    return next((outlier for outlier in log.outliers if outlier.measure == name), None)
