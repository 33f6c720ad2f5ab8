"""What a benchmark's series says, alone and against the checkpoints."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.throughput import sampling, weighted
from ckpttrace.throughput.fold import fold
from ckpttrace.throughput.formats.series import Floats, Rows, Series, Summary
from ckpttrace.throughput.phases import Span, by_phase
from ckpttrace.throughput.types import STALL_TPS, PhaseThroughput, Throughput, ThroughputSeries

# The most points in a report's series: enough for an hour of seconds, and for any screen.
MAX_POINTS = 4000
# If the summary's rate and the series' mean differ by more than this factor, in a run of at least
# _LONG_RUN_S, they do not count the same transactions.
_SAME_RUN = 1.25
_LONG_RUN_S = 30
# A log timestamp in whole seconds can shift a phase shorter than this off its progress reports.
_SHORT_PHASE_S = 5


def measure_throughput(
    series: Series,
    checkpoints: Sequence[Checkpoint],
    *,
    stall_tps: float = STALL_TPS,
    since_s: float | None = None,
    until_s: float | None = None,
    covered: Sequence[Span] | None = None,
) -> Throughput | None:
    """The figures between `since_s` and `until_s` on the series' own clock; None if it has no report there.

    `covered` are the spans of epoch seconds in which every checkpoint is known. None means always.
    """
    summary = series.summary or Summary()
    base = Throughput(
        seconds=None,
        mean_tps=None,
        stall_tps=stall_tps,
        reported_tps=summary.tps,
        reported_s=summary.seconds,
        new_orders_per_minute=summary.new_orders_per_minute,
        source=series.kind,
        inputs=list(series.names),
        notes=list(series.notes),
    )
    whole = series.rows[~series.rows["partial"]]
    if not len(whole):
        return _from_summary(base, series, summary)
    rows = _window(whole, since_s, until_s)
    if not len(rows):
        return None
    rows["tps"] /= series.sampling_rate
    resolved = sampling.resolves_stalls(series, rows, stall_tps)
    throughput = _series_figures(base, series, rows, resolved)
    seconds = throughput.seconds or 0.0
    if seconds == weighted.lengths(whole).sum():
        throughput = replace(throughput, skipped=series.skipped, failed=series.failed)
        uncovered = (summary.seconds or math.inf) - seconds
        if not series.incomplete and uncovered <= 2 * (series.interval_s or 1):
            throughput = _with_total(throughput, summary)
    throughput = replace(throughput, notes=[*throughput.notes, *sampling.notes(series, rows, throughput)])
    return _with_checkpoints(throughput, series, rows, checkpoints, covered)


def _with_total(throughput: Throughput, summary: Summary) -> Throughput:
    low, high = sorted((summary.tps or 0, throughput.mean_tps or 0))
    if high <= _SAME_RUN * low or (throughput.seconds or 0) < _LONG_RUN_S:
        return replace(throughput, total_tps=summary.tps)
    note = (
        "The benchmark's summary disagrees with the series and is not used in the row. "
        "Check that both are of one run, and that no thread's log is missing."
    )
    return replace(throughput, notes=[*throughput.notes, note])


def _from_summary(base: Throughput, series: Series, summary: Summary) -> Throughput:
    if len(series.rows):
        note = "The log is too short to hold one whole interval."
    elif series.summary is None:
        return base
    else:
        how = {
            "sysbench": "run sysbench with --report-interval=1",
            "hammerdb": "start HammerDB's counter with tcstart",
        }
        note = f"A summary cannot show stalls: {how.get(series.kind, 'run pgbench with -P 1')}."
    return replace(
        base,
        seconds=summary.seconds,
        mean_tps=summary.tps,
        total_tps=summary.tps,
        latency_ms=summary.latency_ms,
        skipped=summary.skipped,
        failed=summary.failed,
        notes=[*base.notes, note],
    )


def _window(rows: Rows, since_s: float | None, until_s: float | None) -> Rows:
    rows = rows.copy()
    if since_s is not None:
        rows["start"] = np.maximum(rows["start"], since_s)
    if until_s is not None:
        rows["end"] = np.minimum(rows["end"], until_s)
    return rows[weighted.lengths(rows) > 0]


def _series_figures(base: Throughput, series: Series, rows: Rows, resolved: bool) -> Throughput:
    weights = weighted.lengths(rows)
    seconds = float(weights.sum())
    mean = weighted.mean_tps(rows)
    low, q1, median, q3, high = weighted.quantiles(rows["tps"], weights, [0, 0.25, 0.5, 0.75, 1])
    stalled = weighted.stalled_seconds(rows, base.stall_tps)
    return replace(
        base,
        seconds=seconds,
        mean_tps=mean,
        total_tps=mean,
        stddev_tps=math.sqrt(np.average((rows["tps"] - mean) ** 2, weights=weights)),
        min_tps=low,
        q1_tps=q1,
        median_tps=median,
        q3_tps=q3,
        max_tps=high,
        stalled_percent=100 * stalled / seconds if resolved else None,
        stalled_s=stalled if resolved else None,
        longest_stall_s=weighted.longest_stall(rows, base.stall_tps) if resolved else None,
        interval_s=series.interval_s,
        sampling_rate=series.sampling_rate if series.kind == "pgbench-transactions" else None,
        latency_ms=weighted.mean_latency(rows),
        latency_stddev=weighted.spread(rows, "stddev_ms"),
        latency_max=weighted.spread(rows, "max_ms"),
        latency_percentile=weighted.spread(rows, "percentile_ms"),
        percentile=series.percentile,
        series=_points(rows, series.wall_clock),
    )


def _with_checkpoints(
    throughput: Throughput,
    series: Series,
    rows: Rows,
    checkpoints: Sequence[Checkpoint],
    covered: Sequence[Span] | None,
) -> Throughput:
    if not checkpoints:
        return throughput
    placed = sorted((c for c in checkpoints if c.start_s is not None), key=lambda c: c.start_s or 0.0)
    spans = [(-math.inf, math.inf)] if covered is None else covered
    first, last = rows["start"][0], rows["end"][-1]
    if not series.wall_clock:
        why = "the benchmark's times count from its own start. Give that with --bench-start"
    elif not placed:
        why = "their times are not on the wall clock. See --log-timezone"
    elif not any(start < last and end > first for start, end in spans):
        why = (
            f"they cover different times. The benchmark runs from {_utc(first)} to {_utc(last)}, and the "
            f"checkpoints start from {_utc(placed[0].start_s)} to {_utc(placed[-1].start_s)}, in UTC. "
            "If they are one run, check --log-timezone and --bench-start"
        )
    else:
        stall_tps = None if throughput.stalled_percent is None else throughput.stall_tps
        phases = by_phase(rows, placed, spans, stall_tps)
        return replace(
            throughput,
            phases=phases,
            notes=[*throughput.notes, *_phase_notes(throughput, phases, placed)],
            fold=fold(rows, series.interval_s or 1, placed, spans),
        )
    return replace(
        throughput, notes=[*throughput.notes, f"Throughput is not set against the checkpoints: {why}."]
    )


def _utc(epoch_s: float | None) -> str:
    return f"{datetime.fromtimestamp(epoch_s or 0, UTC):%Y-%m-%d %H:%M:%S}"


def _phase_notes(
    throughput: Throughput, phases: list[PhaseThroughput], placed: Sequence[Checkpoint]
) -> list[str]:
    """What the figures by phase leave out, or may misplace."""
    notes = []
    whole = [phase for phase in phases if phase.phase in ("outside", "checkpoint")]
    seconds = throughput.seconds or 0
    unknown_s = seconds - sum(phase.seconds for phase in whole)
    stalled_s = sum(phase.measured_s * (phase.stalled_percent or 0) / 100 for phase in whole)
    lost_stall_s = (throughput.stalled_s or 0) - stalled_s
    if unknown_s > max(0.05 * seconds, 2 * (throughput.interval_s or 1)) or min(unknown_s, lost_stall_s) >= 1:
        stalls = f", with {lost_stall_s:,.0f} s of stalls" * (lost_stall_s >= 1)
        notes.append(
            f"The figures by phase leave out {unknown_s:,.0f} s of the benchmark's {seconds:,.0f} s{stalls}: "
            "no log or trace shows whether a checkpoint ran then."
        )
    coarse = all(c.source == "log" and not (c.start_s or 0) % 1 for c in placed)
    short = any(0 < (c.sync_s or 0) < _SHORT_PHASE_S for c in placed) and (throughput.interval_s or 1) < 2
    if coarse and short and any(phase.phase == "sync" and phase.seconds >= 0.5 for phase in phases):
        notes.append(
            "The log's times are whole seconds, so each phase may be placed up to 1 s early, "
            "and a short sync phase's stall may count for what follows it."
        )
    return notes


def _points(rows: Rows, wall_clock: bool) -> ThroughputSeries:
    """The rows, joined in equal groups if there are too many, but never across a gap."""
    begins = np.arange(len(rows)) % math.ceil(len(rows) / MAX_POINTS) == 0
    begins[1:] |= rows["start"][1:] > rows["end"][:-1] + 1e-5
    at = np.flatnonzero(begins)
    weights = weighted.lengths(rows)
    seconds = np.add.reduceat(weights, at)
    transactions = rows["tps"] * weights
    timed = np.add.reduceat(np.where(np.isfinite(rows["latency_ms"]), transactions, 0), at)
    latency = np.add.reduceat(np.nan_to_num(rows["latency_ms"]) * transactions, at)
    return ThroughputSeries(
        wall_clock=wall_clock,
        start_s=np.round(rows["start"][at], 3).tolist(),
        seconds=np.round(seconds, 3).tolist(),
        tps=np.round(np.add.reduceat(transactions, at) / seconds, 3).tolist(),
        min_tps=np.round(np.minimum.reduceat(rows["tps"], at), 3).tolist(),
        latency_ms=_listed(latency / np.where(timed > 0, timed, np.nan)),
        max_latency_ms=_listed(np.fmax.reduceat(rows["max_ms"], at)),
    )


def _listed(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in np.round(values, 3).tolist()]
