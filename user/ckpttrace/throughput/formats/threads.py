"""Add up the logs of a run's threads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ckpttrace.errors import Problem
from ckpttrace.throughput.formats.numbers import known_total
from ckpttrace.throughput.formats.pgbench_log import ThreadLog
from ckpttrace.throughput.formats.series import Floats, Options, Rows, Series, Summary, blank_rows

# A log that has this share of its transactions is complete but for a few damaged lines, and not sampled.
_UNSAMPLED = 0.995
# From this many lines on, a file's own sampling rate is known to about a tenth.
_ENOUGH_LINES = 100


def combine(logs: Sequence[ThreadLog], summary: Summary | None, options: Options) -> list[Series]:
    """One series for each group of logs that overlap in time. All logs are of one kind."""
    notes = []
    distinct: list[ThreadLog] = []
    for log in sorted(logs, key=lambda log: float(log.starts[0])):
        if duplicate := next((other for other in distinct if _same(log, other)), None):
            notes.append(f"{log.name} repeats {duplicate.name} and is left out.")
        else:
            distinct.append(log)
    groups: list[list[ThreadLog]] = []
    for log in distinct:
        if groups and log.starts[0] < max(other.end for other in groups[-1]):
            groups[-1].append(log)
        else:
            groups.append([log])
    rate = _sampling_rate(distinct, options)
    one_run = summary if len(groups) == 1 else None
    return [replace(_add(group, one_run), sampling_rate=rate).noting(*notes) for group in groups]


def _same(one: ThreadLog, other: ThreadLog) -> bool:
    """Whether two logs are copies. Two threads that did any work never agree to the microsecond."""
    equal = np.array_equal(one.starts, other.starts) and np.array_equal(one.sums, other.sums)
    return equal and bool(one.sums.any()) and one.clients == other.clients


def _sampling_rate(logs: list[ThreadLog], options: Options) -> float:
    if logs[0].kind != "pgbench-transactions":
        return 1.0
    if options.sampling_rate is not None:
        return options.sampling_rate
    rates = {
        log.logged / log.numbered: log.name for log in logs if min(log.logged, log.numbered) >= _ENOUGH_LINES
    }
    if rates and max(rates) > 1.8 * min(rates):
        low, high = min(rates), max(rates)
        raise Problem(
            f"{rates[low]} logs {low:.2%} of its transactions and {rates[high]} {high:.2%}: "
            "they are different runs",
            "report on one run at a time, or use `ckpttrace compare`",
        )
    numbered = sum(log.numbered for log in logs)
    rate = sum(log.logged for log in logs) / numbered if numbered else 1.0
    return 1.0 if rate >= _UNSAMPLED else rate


def _add(logs: list[ThreadLog], summary: Summary | None) -> Series:
    per_transaction = logs[0].kind == "pgbench-transactions"
    step = max(log.interval_s for log in logs)
    first = float(logs[0].starts[0])
    count = int(np.ceil((max(log.end for log in logs) - first) / step))
    edges = first + step * np.arange(count + 1)
    counts, sums, squares, covered = (
        np.sum([_spread(log, values(log), edges) for log in logs], axis=0)
        for values in (
            lambda log: log.counts,
            lambda log: log.sums,
            lambda log: log.squares,
            lambda log: np.full(len(log.starts), log.interval_s),
        )
    )
    maxima = np.zeros(count)
    for log in logs:
        np.maximum.at(maxima, ((log.starts - first) // step).astype(np.intp), log.maxima)
    rows = _rows(edges, counts, sums, squares, maxima)
    notes = [note for log in logs for note in log.notes]
    if per_transaction:
        rows["partial"][[0, -1]] = True
    else:
        # A thread writes a row even for an empty interval, so a missing row is unknown. Its first
        # row is rounded down to a whole second, and so counts less time than it claims.
        rows["partial"] = (covered < len(logs) * step - 1e-6) | (
            edges[:-1] < max(log.starts[0] for log in logs) + 1
        )
        if (lost := int(rows["partial"].sum())) > 3:
            notes.append(f"{lost:,} intervals are missing from at least one thread's log and are left out.")
    missing = _missing_threads(logs, summary)
    return Series(
        kind=logs[0].kind,
        names=tuple(dict.fromkeys(log.name for log in logs)),
        rows=rows if per_transaction else rows[covered > 0],
        interval_s=step,
        wall_clock=True,
        incomplete=bool(missing),
        skipped=known_total([log.skipped for log in logs]),
        failed=known_total([log.failed for log in logs]),
    ).noting(*notes, *missing, *_repeated_clients(logs))


def _spread(log: ThreadLog, values: Floats, edges: Floats) -> Floats:
    """`values` on the common grid. An interval that straddles two cells is shared by its overlap."""
    step = edges[1] - edges[0]
    index = ((log.starts - edges[0]) // step).astype(np.intp)
    inside = np.minimum((edges[index + 1] - log.starts) / log.interval_s, 1)
    here = np.bincount(index, values * inside, len(edges))
    next_cell = np.bincount(index + 1, values * (1 - inside), len(edges))
    return (here + next_cell)[:-1].astype(np.float64)


def _rows(edges: Floats, counts: Floats, sums: Floats, squares: Floats, maxima: Floats) -> Rows:
    rows = blank_rows(len(counts))
    rows["start"], rows["end"] = edges[:-1], edges[1:]
    rows["tps"] = counts / np.diff(edges)
    known = np.where(counts > 0, counts, np.nan)
    mean = sums / known
    rows["latency_ms"] = mean / 1000
    rows["stddev_ms"] = np.sqrt(np.maximum(squares / known - mean * mean, 0)) / 1000
    rows["max_ms"] = np.where(maxima > 0, maxima / 1000, np.nan)
    return rows


def _missing_threads(logs: list[ThreadLog], summary: Summary | None) -> list[str]:
    if left_out := max(log.left_out for log in logs):
        return [
            f"The folder holds {left_out} more of this run's logs, so these figures are a part of the load. "
            "pgbench writes one file for each thread: give all of them."
        ]
    clients = frozenset[int]().union(*(log.clients for log in logs))
    if clients:
        have, want, what = len(clients), max(max(clients) + 1, (summary and summary.clients) or 0), "clients"
        # In a thin sample a client may go unlogged by chance.
        if sum(log.logged for log in logs) < 10 * have:
            return []
    else:
        have, want, what = len(logs), (summary and summary.threads) or 0, "threads"
    if have >= want:
        return []
    return [
        f"The logs hold only {have} of at least {want} {what}, so these figures are a part of the load. "
        "pgbench writes one file for each thread: give all of them."
    ]


def _repeated_clients(logs: list[ThreadLog]) -> list[str]:
    """A note if two logs both have client 0, as those of two pgbench processes or of one split file do."""
    owners = [log for log in logs if 0 in log.clients]
    if len(owners) < 2:
        return []
    return [
        f"{owners[0].name} and {owners[1].name} overlap in time and share clients; their load is added up."
    ]
