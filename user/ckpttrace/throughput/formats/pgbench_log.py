"""Reduce one file of `pgbench --log` to totals for each second or interval, in constant memory per second."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ckpttrace.errors import Problem
from ckpttrace.throughput.formats.columns import FAILED, SKIPPED, is_aggregate, is_transaction, read_columns
from ckpttrace.throughput.formats.lines import UnreadLines
from ckpttrace.throughput.formats.series import Floats, usual_step
from ckpttrace.throughput.types import BenchKind

MAX_DAYS = 31
# A second and a transaction number are packed into one sortable integer. The number gets this many bits.
_NUMBER_BITS = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class ThreadLog:
    """One thread's totals: `starts` are epoch seconds, and the latencies are in µs.

    Each client numbers its transactions, so `logged` lines out of `numbered` is the sampling rate.
    Both leave out each client's first line, before which nothing is known.
    """

    kind: BenchKind
    name: str
    interval_s: float
    starts: Floats
    counts: Floats
    sums: Floats
    squares: Floats
    maxima: Floats
    skipped: int | None
    failed: int | None
    notes: tuple[str, ...]
    clients: frozenset[int] = frozenset()
    logged: int = 0
    numbered: int = 0
    # How many files of the run's other threads lie beside this one and were not given.
    left_out: int = 0

    @property
    def end(self) -> float:
        return float(self.starts[-1]) + self.interval_s


def read_transactions(name: str, chunks: Iterable[bytes]) -> ThreadLog:
    """Count completed transactions by the second in which they completed. Empty seconds hold 0."""
    unread = UnreadLines()
    clients = _Clients()
    totals = []
    lines = skipped = failed = 0
    for client, number, latency, _, second, _ in read_columns(chunks, is_transaction, unread):
        clients.see(client, number, second)
        lines += len(client)
        skipped += int(np.count_nonzero(latency == SKIPPED))
        failed += int(np.count_nonzero(latency == FAILED))
        done = latency >= 0
        latency = np.maximum(latency, 0)
        totals.append(_by_second(name, second, done.astype(np.float64), latency, latency * latency, latency))
    _need_rows(name, totals, unread)
    starts, counts, sums, squares, maxima = _by_second(name, *map(np.concatenate, zip(*totals, strict=True)))
    ids, numbered, in_order = clients.result()
    # Before PostgreSQL 11, a skipped transaction took no number.
    if not in_order or lines - skipped - failed > 1.01 * (numbered + len(ids)):
        raise Problem(
            f"{name}: transaction numbers repeat or start again, so it holds several runs or repeated lines",
            "give the files as pgbench wrote them, one for each thread and run",
        )
    return ThreadLog(
        kind="pgbench-transactions",
        name=name,
        interval_s=1.0,
        starts=starts,
        counts=counts,
        sums=sums,
        squares=squares,
        maxima=maxima,
        skipped=skipped,
        failed=failed,
        notes=unread.notes(name),
        clients=ids,
        logged=lines - len(ids),
        numbered=numbered,
    )


def read_aggregate(name: str, chunks: Iterable[bytes]) -> list[ThreadLog]:
    """One log for each thread in the file: there are several if the files were joined with cat."""
    unread = UnreadLines()
    pieces = [
        np.array(columns + [np.full(len(columns[0]), np.nan)] * (15 - len(columns)))
        for columns in read_columns(chunks, is_aggregate, unread, keep=15)
    ]
    _need_rows(name, pieces, unread)
    table = np.concatenate(pieces, axis=1)
    _check_span(name, table[0])
    interval = usual_step(np.diff(np.unique(table[0])) if _sorted(table[0]) else np.diff(table[0]))
    if _sorted(table[0]):
        table = table[:, np.argsort(table[0], kind="stable")]
        # The nth row of each interval goes to the nth thread; which thread does not matter to a sum.
        turn = np.arange(table.shape[1]) - np.searchsorted(table[0], table[0])
        threads = [table[:, turn == index] for index in range(turn.max() + 1)]
    else:
        threads = np.split(table, np.flatnonzero(np.diff(table[0]) <= 0) + 1, axis=1)
    if any(2 * thread.shape[1] < max(other.shape[1] for other in threads) for thread in threads):
        raise Problem(
            f"{name}: intervals repeat or are out of order, and not as the logs of several threads would",
            "give the files as pgbench wrote them, one for each thread",
        )
    return [
        ThreadLog(
            kind="pgbench-aggregate",
            name=name,
            interval_s=interval,
            starts=thread[0],
            counts=thread[1],
            sums=thread[2],
            squares=thread[3],
            maxima=thread[5],
            skipped=_sum(thread[10]),
            failed=_sum(thread[13] + thread[14]),
            notes=unread.notes(name),
        )
        for thread in threads
    ]


class _Clients:
    """Each client's lowest and highest transaction number, and those of its first and last second."""

    def __init__(self) -> None:
        self._low = np.empty((2, 0), np.int64)
        self._high = np.empty((2, 0), np.int64)

    def see(self, client: Floats, number: Floats, second: Floats) -> None:
        ids = client.astype(np.intp)
        if (more := int(ids.max()) + 1 - self._low.shape[1]) > 0:
            self._low = np.pad(self._low, ((0, 0), (0, more)), constant_values=np.iinfo(np.int64).max)
            self._high = np.pad(self._high, ((0, 0), (0, more)), constant_values=-1)
        numbers = number.astype(np.int64)
        timed = second.astype(np.int64) << _NUMBER_BITS | numbers & ((1 << _NUMBER_BITS) - 1)
        for row, values in enumerate((numbers, timed)):
            np.minimum.at(self._low[row], ids, values)
            np.maximum.at(self._high[row], ids, values)

    def result(self) -> tuple[frozenset[int], int, bool]:
        """The clients, the transactions between their first and last lines, and whether numbers only rose."""
        seen = self._high[0] >= 0
        low, high = self._low[:, seen], self._high[:, seen]
        mask = (1 << _NUMBER_BITS) - 1
        in_order = high[0].max() > mask or all(np.array_equal(end[0], end[1] & mask) for end in (low, high))
        return frozenset(np.flatnonzero(seen).tolist()), int((high[0] - low[0]).sum()), bool(in_order)


def _by_second(
    name: str, seconds: Floats, counts: Floats, sums: Floats, squares: Floats, maxima: Floats
) -> tuple[Floats, ...]:
    _check_span(name, seconds)
    first = np.floor(seconds.min())
    index = (seconds - first).astype(np.intp)
    added = [np.bincount(index, column).astype(np.float64) for column in (counts, sums, squares)]
    highest = np.zeros(len(added[0]))
    np.maximum.at(highest, index, maxima)
    return first + np.arange(len(highest)), *added, highest


def _check_span(name: str, seconds: Floats) -> None:
    if seconds.max() - seconds.min() > MAX_DAYS * 86400:
        raise Problem(
            f"{name}: its times run from {seconds.min():.0f} to {seconds.max():.0f}, "
            f"more than the limit of {MAX_DAYS} days",
            "look for a damaged line with one of these times, or split the file",
        )


def _need_rows(name: str, rows: list[Floats] | list[tuple[Floats, ...]], unread: UnreadLines) -> None:
    if not rows:
        raise Problem(f"{name}: no line is as `pgbench --log` writes it", unread.first or None)


def _sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _sum(column: Floats) -> int | None:
    known = column[np.isfinite(column)]
    return int(known.sum()) if len(known) else None
