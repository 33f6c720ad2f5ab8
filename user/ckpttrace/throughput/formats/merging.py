"""Make one series of all the benchmark output that was given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ckpttrace.errors import Problem
from ckpttrace.throughput.formats.pgbench_log import ThreadLog
from ckpttrace.throughput.formats.series import Options, Series, Summary
from ckpttrace.throughput.formats.threads import combine

_LOG_KINDS = ("pgbench-transactions", "pgbench-aggregate")
_COMPARE = "report on one run at a time, or put them side by side with `ckpttrace compare`"


@dataclass(frozen=True)
class Part:
    """What one input holds: finished series, or threads' logs that still have to be added up."""

    series: list[Series] = field(default_factory=list)
    logs: list[ThreadLog] = field(default_factory=list)


def merge(parts: Sequence[Part], options: Options) -> Series | None:
    """One series from all the inputs, or None if they hold no benchmark output.

    The logs of threads are added up, and successive runs are joined. Of several records of one run,
    `_preference` picks one.
    """
    found = [series for part in parts for series in part.series]
    summaries = {series.summary: series for series in found if series.summary}
    summary = _single_summary(list(summaries))
    for kind in _LOG_KINDS:
        if logs := [log for part in parts for log in part.logs if log.kind == kind]:
            found += combine(logs, summary, options)
    if not found:
        return None
    timed = [series for series in found if len(series.rows)]
    if not timed:
        if summaries and summary is None:
            raise Problem(f"{_names(found)}: the summaries are of different runs", _COMPARE)
        return replace(found[0], summary=summary)
    best = max(timed, key=_preference)
    chosen = [s for s in timed if (s.kind, s.wall_clock) == (best.kind, best.wall_clock)]
    merged = _join(chosen)
    if unused := [s for s in timed if s not in chosen and not any(_repeats(s, other) for other in chosen)]:
        merged = merged.noting(f"Not used, as {best.names[0]} is the better record: {_names(unused)}.")
    if summary and not _describes(summary, merged):
        name = summaries[summary].names[0]
        return merged.noting(f"The summary in {name} is of a shorter run and is left out.")
    return replace(merged, summary=summary)


def _single_summary(summaries: list[Summary]) -> Summary | None:
    """The summary if all are of one run, else None. A trace and a file may hold different lines of it."""
    return summaries[0] if len({summary.tps for summary in summaries}) == 1 else None


def _preference(series: Series) -> tuple[bool, bool, float, bool, bool]:
    """A sort key: wall-clock times first, which place checkpoints; then no sampling; then fine steps."""
    whole = series.sampling_rate == 1 and not series.incomplete
    fineness = -(series.interval_s or 1)
    return series.wall_clock, whole, fineness, series.kind in _LOG_KINDS, series.kind != "per-second-table"


def _join(pieces: list[Series]) -> Series:
    kept: list[Series] = []
    for piece in sorted(pieces, key=lambda series: -len(series.rows)):
        if not any(_repeats(piece, other) for other in kept):
            kept.append(piece)
    kept.sort(key=lambda series: float(series.rows["start"][0]))
    rows = kept[0].rows
    for before, piece in pairwise(kept):
        # The start of a run's first report is an estimate, so that one may reach back a little.
        if piece.rows["end"][0] <= rows["end"][-1]:
            why = "cover the same time with different figures" if piece.wall_clock else "share no clock"
            raise Problem(f"{before.names[0]} and {piece.names[0]} are different runs that {why}", _COMPARE)
        later = piece.rows.copy()
        later["start"][0] = max(later["start"][0], rows["end"][-1])
        rows = np.concatenate([rows, later])
    joined = replace(
        kept[0],
        names=tuple(dict.fromkeys(name for piece in kept for name in piece.names)),
        rows=rows,
        interval_s=max((piece.interval_s for piece in kept if piece.interval_s), default=None),
        incomplete=any(piece.incomplete for piece in kept),
        skipped=None if kept[0].skipped is None else sum(piece.skipped or 0 for piece in kept),
        failed=None if kept[0].failed is None else sum(piece.failed or 0 for piece in kept),
        summary=None,
    ).noting(*(note for piece in kept for note in piece.notes))
    if len(kept) > 1:
        return joined.noting(
            f"{len(kept)} runs or pieces of one are joined; the time between them is left out."
        )
    return joined


def _repeats(piece: Series, whole: Series) -> bool:
    """Whether `piece` is a copy of a stretch of `whole`, as when output is in both a trace and a file."""
    rates, others = piece.rows["tps"], whole.rows["tps"]
    starts = np.flatnonzero(others == rates[0])
    if piece.wall_clock == whole.wall_clock:
        starts = starts[np.abs(whole.rows["end"][starts] - piece.rows["end"][0]) < 0.5]
    return any(np.array_equal(others[start : start + len(rates)], rates) for start in starts[:100])


def _describes(summary: Summary, series: Series) -> bool:
    seconds = float((series.rows["end"] - series.rows["start"]).sum())
    # Clients finish their last transaction after the time is up, however long it stalls.
    return summary.seconds is None or seconds <= 1.5 * summary.seconds + 30


def _names(found: list[Series]) -> str:
    names = list(dict.fromkeys(name for series in found for name in series.names))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
