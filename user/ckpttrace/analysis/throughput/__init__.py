"""What a benchmark's series says, alone and against the checkpoints."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ckpttrace.analysis.throughput import weighted
from ckpttrace.analysis.throughput.fold import fold
from ckpttrace.analysis.throughput.phases import Span, by_phase
from ckpttrace.model.checkpoint import Checkpoint
from ckpttrace.model.throughput import STALL_TPS, Throughput, ThroughputSeries
from ckpttrace.sources.bench.series import Floats, Rows, Series, Summary

# Enough for an hour of seconds, and for any screen.
MAX_POINTS = 4000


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
    resolved = _resolves_stalls(series, rows, stall_tps)
    throughput = _alone(base, series, rows, resolved)
    seconds = throughput.seconds or 0.0
    if seconds == weighted.lengths(whole).sum():
        throughput = replace(throughput, skipped=series.skipped, failed=series.failed)
        uncovered = (summary.seconds or math.inf) - seconds
        if not series.incomplete and uncovered <= 2 * (series.interval_s or 1):
            throughput = replace(throughput, total_tps=summary.tps)
    throughput = replace(throughput, notes=[*series.notes, *_sampling_notes(series, throughput)])
    return _with_checkpoints(throughput, series, rows, checkpoints, covered)


def _from_summary(base: Throughput, series: Series, summary: Summary) -> Throughput:
    if len(series.rows):
        note = "The log is too short to hold one whole interval."
    else:
        note = "A summary cannot show stalls: run pgbench with -P 1, or sysbench with --report-interval=1."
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


def _resolves_stalls(series: Series, rows: Rows, stall_tps: float) -> bool:
    """In a thin sample an empty second is chance. Only logged lines above the threshold prove anything."""
    rate = series.sampling_rate
    if rate == 1 and not series.incomplete:
        return True
    if (rows["tps"] * rate > stall_tps).all():
        return True
    return not series.incomplete and stall_tps * rate >= weighted.RESOLVING_LINES


def _alone(base: Throughput, series: Series, rows: Rows, resolved: bool) -> Throughput:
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


def _sampling_notes(series: Series, throughput: Throughput) -> list[str]:
    rate = series.sampling_rate
    notes = []
    if rate < 1:
        noise = math.sqrt((throughput.mean_tps or 0) * (1 - rate) / rate)
        notes.append(
            f"The log is a sample of {100 * rate:.2g} % of the transactions, and rates are scaled up. "
            f"Sampling alone gives a stddev of {noise:,.0f} tps, widens the quartiles "
            "and misses slow transactions."
        )
        if throughput.stalled_percent is None and not series.incomplete:
            notes.append(
                f"Stalls are unknown: so thin a sample cannot tell {throughput.stall_tps:g} tps from chance. "
                f"It can with --stall-tps {math.ceil(weighted.RESOLVING_LINES / rate)} or more."
            )
    if (series.interval_s or 1) > 1:
        notes.append(f"Each report averages {series.interval_s:g} s, so a shorter stall does not show.")
    return notes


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
        why = "they cover different times. If they are one run, check --log-timezone and --bench-start"
    else:
        stall_tps = None if throughput.stalled_percent is None else throughput.stall_tps
        return replace(
            throughput,
            phases=by_phase(rows, placed, spans, stall_tps),
            fold=fold(rows, series.interval_s or 1, placed, spans),
        )
    return replace(
        throughput, notes=[*throughput.notes, f"Throughput is not set against the checkpoints: {why}."]
    )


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
