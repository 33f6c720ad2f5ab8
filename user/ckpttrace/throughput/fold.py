"""Average throughput over the checkpoint cycles, by time since each began, to show the dip after a start."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.throughput.formats.series import Floats, Rows
from ckpttrace.throughput.phases import Span, cover_end
from ckpttrace.throughput.types import Fold
from ckpttrace.throughput.weighted import RunningTotal

_MAX_STEPS = 60
_MIN_STEPS = 4
# The level before a start is taken over this share of a cycle.
_BEFORE_SHARE = 0.1
# The lowest of 60 steps of pure noise lies about 2.3 standard deviations down, and rarely 4.
_NOISE_FACTOR = 4
_MIN_DEPTH = 0.05
_RECOVERED = 0.9
_FEW_CYCLES = 3
# A checkpoint explains one dip after its start, from full-page writes, and one at its sync.
_OWN_DIPS = 2


def fold(
    rows: Rows, interval_s: float, checkpoints: Sequence[Checkpoint], covered: Sequence[Span]
) -> Fold | None:
    """None unless the series holds the time before a checkpoint's start and several steps after it.

    A cycle runs from one start to the next. `checkpoints` have a start and are in order.
    """
    first, last = float(rows["start"][0]), float(rows["end"][-1])
    all_starts = [checkpoint.start_s or 0.0 for checkpoint in checkpoints]
    cycles = [
        (checkpoint.number, start, min(following, cover_end(start, covered), last))
        for checkpoint, start, following in zip(
            checkpoints, all_starts, [*all_starts[1:], math.inf], strict=False
        )
        if first < start < last and "start-not-seen" not in checkpoint.partial
    ]
    cycles = [cycle for cycle in cycles if cycle[2] - cycle[1] >= _MIN_STEPS * interval_s]
    if not cycles:
        return None
    numbers, starts, ends = map(np.array, zip(*cycles, strict=True))
    length = float(np.median(ends - starts))
    step = interval_s * math.ceil(length / interval_s / _MAX_STEPS)

    # The report that holds the start already shows the checkpoint, so "before" ends where it begins.
    holder = rows[np.searchsorted(rows["start"], starts, side="right") - 1]
    edge = np.where(holder["end"] > starts, holder["start"], starts)
    before = _rates(rows, edge - max(step, _BEFORE_SHARE * length), edge)
    offsets = step * np.arange(int(length / step + 0.5))
    left = starts[:, None] + offsets
    grid = _rates(rows, left, np.minimum(left + step, ends[:, None]), least_s=step / 2)

    usable = np.isfinite(before) & np.isfinite(grid[:, 0])
    numbers, before, grid = numbers[usable], before[usable], grid[usable]
    # Where most cycles have ended, the mean would be of different checkpoints than at the start.
    enough = np.isfinite(grid).sum(axis=0) >= max(len(grid) / 2, 1)
    grid = grid[:, : len(enough) if enough.all() else int(enough.argmin())]
    if grid.shape[1] < _MIN_STEPS or not before.mean() > 0:
        return None
    found = _saw_tooth(numbers.tolist(), step, before, grid)
    if found.distinct and len(grid) < _FEW_CYCLES and _has_other_dips(found, rows, float(edge[usable][0])):
        return replace(found, distinct=False, recovery_s=None)
    return found


def _has_other_dips(found: Fold, rows: Rows, first_start: float) -> bool:
    """Whether dips half as deep also come before the first checkpoint, or repeatedly after it.

    With one or two cycles, a dip that autovacuum or another program caused is not averaged away.
    """
    half_way = (found.before_tps + found.trough_tps) / 2
    edges = first_start - found.step_s * np.arange(len(found.tps), -1, -1)
    earlier = _rates(rows, edges[:-1], edges[1:])
    # Low rates at the very beginning are a warm-up or an earlier checkpoint's dip, so they do not count.
    warm = np.logical_or.accumulate(earlier > half_way)
    dips = np.diff(np.array(found.tps) < half_way, prepend=False).sum() / 2
    return bool((earlier[warm] < half_way).any() or dips > _OWN_DIPS)


def _rates(rows: Rows, starts: Floats, ends: Floats, least_s: float | None = None) -> Floats:
    """Mean tps in each span; NaN where less than `least_s` of it, by default half, was measured."""
    seconds = RunningTotal(rows["start"], rows["end"]).between(starts, ends)
    transactions = RunningTotal(rows["start"], rows["end"], rows["tps"]).between(starts, ends)
    enough = seconds >= ((ends - starts) / 2 if least_s is None else least_s)
    rates: Floats = transactions / np.where(enough, seconds, np.nan)
    return rates


def _saw_tooth(numbers: list[int], step: float, before: Floats, grid: Floats) -> Fold:
    curve = np.nanmean(grid, axis=0)
    level = float(before.mean())
    lowest = int(curve.argmin())
    drop = max(level - float(curve[lowest]), 0.0)
    # Estimate the noise from second differences, which ignore a steady recovery. Their median ignores the
    # sudden drop, and the constants scale it to a standard deviation.
    noise = 1.4826 * float(np.median(np.abs(np.diff(curve, 2)))) / math.sqrt(6)
    own_drops = (before - grid[:, lowest])[np.isfinite(grid[:, lowest])]
    with_dip = int((own_drops > drop / 4).sum()) if drop else 0
    # A slow drift is smooth within a cycle, but unlike a saw-tooth it differs between cycles.
    scatter = float(own_drops.std(ddof=1)) / math.sqrt(len(own_drops)) if len(own_drops) > 1 else 0.0
    # The margin is wider for few cycles, whose scatter is itself uncertain (as in Student's t), and allows
    # for having picked the lowest step.
    margin = 3 + 12 / len(own_drops) if len(own_drops) >= _FEW_CYCLES else 3
    clear = drop > max(_MIN_DEPTH * level, _NOISE_FACTOR * math.sqrt(2) * noise, margin * scatter)
    distinct = clear and 3 * with_dip >= 2 * len(own_drops)
    regained = np.flatnonzero(curve[lowest:] >= level - (1 - _RECOVERED) * drop)
    return Fold(
        checkpoints=numbers,
        step_s=step,
        tps=curve.tolist(),
        before_tps=level,
        trough_tps=float(curve[lowest]),
        trough_s=lowest * step,
        depth_percent=100 * drop / level,
        checkpoints_with_dip=with_dip,
        distinct=distinct,
        recovery_s=float(lowest + regained[0]) * step if distinct and len(regained) else None,
    )
