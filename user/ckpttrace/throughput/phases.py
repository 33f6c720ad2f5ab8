"""Throughput and latency inside and outside each phase of the checkpoints."""

from collections.abc import Sequence

import numpy as np

from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.throughput import weighted
from ckpttrace.throughput.formats.series import Floats, Rows
from ckpttrace.throughput.types import PhaseName, PhaseThroughput

Span = tuple[float, float]
_INNER: tuple[PhaseName, ...] = ("prepare", "write", "sync", "cleanup")
_TIE_S = 1e-5


def by_phase(
    rows: Rows, checkpoints: Sequence[Checkpoint], covered: Sequence[Span], stall_tps: float | None
) -> list[PhaseThroughput]:
    """The throughput in each phase. A report interval counts for the phase that holds most of it.

    Splitting an interval between phases would blur their differences. `checkpoints` have a start and are in
    order. `stall_tps` is None if the series cannot show stalls.
    """
    spans = _spans(checkpoints, covered)
    inside = {name: _overlap(rows, found) for name, found in spans.items()}
    busy = _overlap(rows, spans["checkpoint"] + _unfinished(checkpoints, covered))
    known = _overlap(rows, [*covered, *spans["checkpoint"]])
    inside["outside"] = np.maximum(known - busy, 0)
    # An interval that is exactly half inside counts for the checkpoint; otherwise it would count nowhere.
    half = weighted.lengths(rows) / 2
    held = {
        name: seconds > half + (-_TIE_S if name == "checkpoint" else _TIE_S)
        for name, seconds in inside.items()
    }
    return [
        _figures(name, float(inside[name].sum()), rows[held[name]], stall_tps)
        for name in ("outside", "checkpoint", *_INNER)
        if inside[name].sum() > 1e-4
    ]


def cover_end(start: float, covered: Sequence[Span]) -> float:
    """The end of the unbroken span, from `start` on, in which a trace or a log shows every checkpoint."""
    return next((end for _, end in union(covered) if end >= start), start)


def union(spans: Sequence[Span]) -> list[Span]:
    """The same time as ordered spans that do not touch."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif end > start:
            merged.append((start, end))
    return merged


def _spans(checkpoints: Sequence[Checkpoint], covered: Sequence[Span]) -> dict[PhaseName, list[Span]]:
    spans: dict[PhaseName, list[Span]] = {name: [] for name in ("checkpoint", *_INNER)}
    for checkpoint in checkpoints:
        at = start = checkpoint.start_s or 0.0
        for name, seconds in zip(_INNER, _durations(checkpoint), strict=False):
            spans[name].append((at, at + seconds))
            at += seconds
        if at == start:
            at += checkpoint.total_s or 0
        if at == start and checkpoint is checkpoints[-1] and checkpoint.partial == ["end-not-seen"]:
            at = cover_end(start, covered)
        spans["checkpoint"].append((start, at))
    return spans


def _durations(checkpoint: Checkpoint) -> tuple[float, ...]:
    if phases := checkpoint.phases:
        return phases.prepare_s, phases.write_s, phases.sync_s, phases.cleanup_s
    write, sync, total = checkpoint.write_s, checkpoint.sync_s, checkpoint.total_s
    if write is None or sync is None or total is None:
        return ()
    # The log does not say how much of the other time came before the writes. Recycling WAL is usually most of
    # it, so all counts as clean-up.
    return 0.0, write, sync, max(total - write - sync, 0)


def _unfinished(checkpoints: Sequence[Checkpoint], covered: Sequence[Span]) -> list[Span]:
    """After a checkpoint with no known end, time until the next one is neither inside nor outside."""
    starts = [checkpoint.start_s or 0.0 for checkpoint in checkpoints]
    return [
        (start, min(following, cover_end(start, covered)))
        for checkpoint, start, following in zip(checkpoints, starts, [*starts[1:], np.inf], strict=False)
        if checkpoint.total_s is None and checkpoint.phases is None
    ]


def _overlap(rows: Rows, spans: Sequence[Span]) -> Floats:
    first, last = float(rows["start"][0]), float(rows["end"][-1])
    edges = np.array(union([(max(start, first), min(end, last)) for start, end in spans])).reshape(-1, 2)
    return weighted.RunningTotal(edges[:, 0], edges[:, 1]).between(rows["start"], rows["end"])


def _figures(name: PhaseName, seconds: float, rows: Rows, stall_tps: float | None) -> PhaseThroughput:
    if not len(rows):
        return PhaseThroughput(phase=name, seconds=seconds, measured_s=0.0)
    measured = float(weighted.lengths(rows).sum())
    maxima, percentiles = weighted.spread(rows, "max_ms"), weighted.spread(rows, "percentile_ms")
    return PhaseThroughput(
        phase=name,
        seconds=seconds,
        measured_s=measured,
        mean_tps=weighted.mean_tps(rows),
        stalled_percent=None
        if stall_tps is None
        else 100 * weighted.stalled_seconds(rows, stall_tps) / measured,
        latency_ms=weighted.mean_latency(rows),
        max_latency_ms=maxima.max_ms if maxima else None,
        median_percentile_ms=percentiles.median_ms if percentiles else None,
    )
