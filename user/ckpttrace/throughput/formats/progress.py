"""Turn the printed output of pgbench or sysbench into one series for each run in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ckpttrace.errors import Problem
from ckpttrace.throughput.formats import printed
from ckpttrace.throughput.formats.lines import UnreadLines, is_ellipsis, tidy
from ckpttrace.throughput.formats.numbers import known_total
from ckpttrace.throughput.formats.series import (
    EPOCH_MIN,
    Floats,
    Options,
    Series,
    Summary,
    blank_rows,
    usual_step,
)
from ckpttrace.throughput.formats.unwrap import unwrapped
from ckpttrace.throughput.types import BenchKind

# A report that covers more than this many intervals came late.
_LATE = 1.5
_COUNTS = ("transactions", "clients", "threads", "skipped", "failed")


@dataclass
class _PrintedRun:
    line: int
    from_start: bool = False
    reports: list[printed.Progress] = field(default_factory=list)
    report_lines: list[int] = field(default_factory=list)
    # Indexes of the reports before which lines were cut out or could not be read.
    after_cut: set[int] = field(default_factory=set)
    figures: dict[str, float] = field(default_factory=dict)
    is_sysbench: bool = False
    aborted: bool = False
    # The rates in the summary, kept so that a mail that quotes one again does not start a new run.
    rates: set[float] = field(default_factory=set)
    has_final_rate: bool = False
    # For each report that a log collector stamped, the start of the run that this implies.
    starts: list[float] = field(default_factory=list)

    @property
    def ended(self) -> bool:
        return "tps" in self.figures


def read_progress(name: str, lines: Iterable[str], options: Options) -> list[Series]:
    """The runs in a file. Several are kept only if they have timestamps, and so share a timeline."""
    runs, notes = _split(name, lines)
    if not runs:
        raise Problem(
            f"{name}: looks like benchmark output, but holds no progress line or summary that can be read",
            notes[0]
            if notes
            else "run pgbench with -P 1 and keep its stderr, or sysbench with --report-interval=1",
        )
    if len(runs) > 1:
        if options.run is not None:
            if options.run > len(runs):
                raise Problem(f"{name}: holds only {len(runs)} runs", "give --bench-run a lower number")
            notes += (f"{name}: only run {options.run} of {len(runs)} is read.",)
            runs = [runs[options.run - 1]]
        elif not all(run.reports and run.reports[0].time >= EPOCH_MIN for run in runs):
            starts = ", ".join(
                f"{run.figures['tps']:,.1f} tps" if run.ended else f"one from line {run.line}"
                for run in runs[:8]
            ) + (", ..." if len(runs) > 8 else "")
            raise Problem(
                f"{name}: holds {len(runs)} benchmark runs ({starts}) that share no clock",
                "choose one with --bench-run N, or save each to a file and use `ckpttrace compare`",
            )
    elif runs[0].reports and (options.run or 1) > 1:
        raise Problem(f"{name}: holds only one run", "leave out --bench-run")
    return [_placed_by_collector(_series(name, run), run).noting(*notes) for run in runs]


def _placed_by_collector(series: Series, run: _PrintedRun) -> Series:
    """Put the series on the wall clock by a log collector's timestamps, as of `kubectl logs --timestamps`.

    Timestamps that do not advance in step with the reports are ignored.
    """
    if len(run.starts) < 3 or np.quantile(run.starts, 0.8) - min(run.starts) > 1:
        return series
    return series.starting_at(min(run.starts))


def read_arrivals(name: str, lines: Sequence[tuple[float, str]]) -> list[Series]:
    """The runs in a command's output, put on the wall clock by when each line arrived."""
    runs, notes = _split(name, (tidy(line) for _, line in lines))
    found = []
    for run in runs:
        run.from_start = True
        if _interleaved(run.reports):
            # The rest of the trace is still good, so this is no reason to refuse it.
            note = f"{name}: the reports of several benchmarks that ran at once are mixed, and are left out."
            found.append(Series(kind=run.reports[0].kind, names=(name,), rows=blank_rows(0), notes=(note,)))
            continue
        series = _series(name, run).noting(*notes)
        if run.reports:
            # A pipe can only delay a line, so the promptest one is nearest to the true start.
            pairs = zip(run.report_lines, run.reports, strict=True)
            series = series.starting_at(min(lines[line - 1][0] - report.time for line, report in pairs))
        found.append(series)
    return found


def _split(name: str, lines: Iterable[str]) -> tuple[list[_PrintedRun], tuple[str, ...]]:
    runs = [_PrintedRun(1)]
    unread = UnreadLines()
    for number, line in unwrapped(lines):
        run = runs[-1]
        if report := printed.progress(line):
            if _is_past(run, report) or (run.reports and _restarts(run.reports[-1], report)):
                runs.append(run := _PrintedRun(number))
            run.reports.append(report)
            run.report_lines.append(number)
            if (arrived := printed.arrival(line)) is not None:
                run.starts.append(arrived - report.time)
        elif printed.is_server_log(line):
            continue
        elif printed.is_abort(line):
            run.aborted = True
        elif printed.looks_like_report(line):
            unread.add(number, line)
            run.after_cut.add(len(run.reports))
        elif is_ellipsis(line):
            run.after_cut.add(len(run.reports))
        elif printed.is_banner(line):
            if run.reports or run.ended:
                runs.append(run := _PrintedRun(number))
            run.from_start = True
            run.after_cut.clear()
        elif printed.starts_summary(line):
            if run.ended:
                runs.append(_PrintedRun(number))
        elif figures := printed.summary_figures(line):
            # Before PostgreSQL 14 a summary gives its rate twice, the second time without connection time.
            second = "excluding" in line and not run.has_final_rate
            another = "tps" in figures and not second and figures["tps"] not in run.rates
            if run.ended and (another or ("transactions" in figures and "transactions" in run.figures)):
                runs.append(run := _PrintedRun(number))
            if "tps" in figures:
                run.rates.add(figures["tps"])
                run.has_final_rate |= "including" not in line
            run.is_sysbench |= "per sec" in line
            # What follows a finished summary is per script, or the banner of the next run.
            later = {"tps"} if second else set()
            run.figures |= {k: v for k, v in figures.items() if k in later or k not in run.figures}
    return _join_stdout_and_stderr(
        _oldest_first([run for run in runs if run.reports or run.ended])
    ), unread.notes(name)


def _join_stdout_and_stderr(runs: list[_PrintedRun]) -> list[_PrintedRun]:
    """Join pgbench's progress (stderr) and summary (stdout), which look like two runs if saved in turn."""
    if len(runs) != 2:
        return runs
    summed, reported = sorted(runs, key=lambda run: len(run.reports))
    if summed.reports or reported.ended or not reported.reports:
        return runs
    return [replace(reported, figures=summed.figures)]


def _is_past(run: _PrintedRun, report: printed.Progress) -> bool:
    """Whether the run was over by the report's time. Its summary, on stdout, can overtake its last report."""
    summary = _summary(run)
    if summary is None or summary.seconds is None or not run.reports:
        return run.ended
    # With clock times, the run began at least a second before its first report.
    began = run.reports[0].time - 1 if report.time >= EPOCH_MIN else 0
    return report.time <= run.reports[-1].time or round(report.time - began) > summary.seconds


def _restarts(before: printed.Progress, report: printed.Progress) -> bool:
    other_clock = (report.time >= EPOCH_MIN) != (before.time >= EPOCH_MIN)
    return report.time < before.time or report.kind != before.kind or other_clock


def _oldest_first(runs: list[_PrintedRun]) -> list[_PrintedRun]:
    """Reverse the reports of a log viewer's export, which is newest first and so looks like many runs."""
    singles = [run.reports[0] for run in runs if len(run.reports) == 1]
    if len(singles) < 3 or len(singles) != sum(len(run.reports) for run in runs):
        return runs
    if any(a.time <= b.time for a, b in pairwise(singles)):
        return runs
    lines = [line for run in runs for line in run.report_lines]
    starts = [start for run in runs for start in run.starts]
    figures = {key: value for run in runs for key, value in run.figures.items()}
    return [_PrintedRun(1, reports=singles[::-1], report_lines=lines[::-1], figures=figures, starts=starts)]


def _summary(run: _PrintedRun) -> Summary | None:
    if not run.ended:
        return None
    figures = run.figures
    counts = {key: int(figures[key]) for key in _COUNTS if key in figures}
    seconds = figures.get("seconds")
    if seconds is None and figures["tps"] and "transactions" in figures:
        seconds = figures["transactions"] / figures["tps"]
    return Summary(
        tps=figures["tps"],
        seconds=seconds,
        latency_ms=figures.get("latency_ms") or None,
        **counts,
    )


def _series(name: str, run: _PrintedRun) -> Series:
    summary = _summary(run)
    if not run.reports:
        kind: BenchKind = "sysbench" if run.is_sysbench else "pgbench-summary"
        return Series(kind=kind, names=(name,), rows=blank_rows(0), summary=summary)
    if _interleaved(run.reports):
        raise Problem(
            f"{name}: holds the reports of several benchmarks that ran at once",
            "save each one's output to a file, or run pgbench with --log, whose files are added up",
        )
    rows = blank_rows(len(run.reports))
    rows["end"] = [report.time for report in run.reports]
    for column in ("tps", "latency_ms", "stddev_ms", "percentile_ms"):
        rows[column] = [getattr(report, column) for report in run.reports]
    ends = rows["end"]
    wall_clock = bool(ends[0] >= EPOCH_MIN)
    from_start = run.from_start and 0 not in run.after_cut and not wall_clock
    interval = _interval(ends, from_start)

    rows["start"][1:] = ends[:-1]
    for index in run.after_cut & set(range(1, len(rows))):
        rows["start"][index] = max(ends[index - 1], ends[index] - interval)
    covers_start = ends[0] <= _LATE * interval or (from_start and _came_late(ends[0], rows["tps"], interval))
    rows["start"][0] = 0 if covers_start else ends[0] - interval
    # After a late line the next can follow within the rounding of its time, and then covers nothing.
    rows = rows[rows["end"] > rows["start"]]

    ranks = [report.percentile for report in run.reports if report.percentile]
    series = Series(
        kind=run.reports[0].kind,
        names=(name,),
        rows=rows,
        interval_s=interval,
        wall_clock=wall_clock,
        skipped=known_total(report.skipped for report in run.reports),
        failed=known_total(report.failed for report in run.reports),
        percentile=ranks[0] if ranks else run.figures.get("percentile"),
        summary=summary,
    )
    if run.aborted:
        series = series.noting(f"{name}: pgbench aborted a client, so the load was lower from then on.")
    if len(run.reports) == 1 and not covers_start:
        return replace(series, interval_s=None).noting(
            f"{name}: one line does not show the report interval, so it is counted as one second."
        )
    return series.noting(*_late_notes(name, rows["end"] - rows["start"], interval))


def _interleaved(reports: list[printed.Progress]) -> bool:
    """Whether the reports come from several benchmarks: there are more than one program could print.

    One program reports at most once a second. A line that was sent twice counts once.
    """
    distinct = {(report.time, report.tps) for report in reports}
    times = {time for time, _ in distinct}
    return bool(times) and len(distinct) > 1.4 * min(len(times), max(times) - min(times) + 1) + 2


def _interval(ends: Floats, from_start: bool) -> float:
    """The report interval. pgbench and sysbench take it in whole seconds, and resume it after a late line."""
    return usual_step(np.round(np.diff(ends, prepend=0) if from_start else np.diff(ends)))


def _came_late(first_s: float, tps: Floats, interval: float) -> bool:
    """Whether a first report far from 0 s was delayed, rather than being where an excerpt begins.

    A report is late because its thread was blocked, so it is off the interval's grid or has a low rate.
    """
    off_beat = 0.05 < first_s % interval < interval - 0.05
    return off_beat or bool(tps[0] <= np.median(tps) / 2)


def _late_notes(name: str, lengths: Floats, interval: float) -> list[str]:
    late = lengths[lengths > _LATE * interval]
    if not len(late):
        return []
    how_many = "one report" if len(late) == 1 else f"{len(late):,} reports"
    return [
        f"{name}: {how_many} came late and stand{'s' * (len(late) == 1)} for the whole gap since the one "
        f"before ({late.sum():,.1f} s). If lines were cut out instead, mark each cut with a line of `...`."
    ]
