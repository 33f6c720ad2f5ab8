"""The recent past, as `top` shows it."""

from collections import deque
from typing import Any

import numpy as np

from ckpttrace.kernel.arrays import latency, sums
from ckpttrace.kernel.calls import call_name
from ckpttrace.postgres.types import OpenCall
from ckpttrace.postgres.waits.client_samples import read_client_samples
from ckpttrace.record.live.step import Step
from ckpttrace.record.live.types import LiveCheckpoint
from ckpttrace.record.top.types import BusyFile, LiveView, Second
from ckpttrace.trace.blocks import SETTLED
from ckpttrace.trace.packed import with_columns
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND

LATENCY_WINDOW_S = 10
_SECONDS, _CHECKPOINTS, _FILES = 120, 50, 50
_HANGING_FROM, _MAX_HANGING = 100_000_000, 64
# Enough to tell whether the load writes, or its commits must be counted instead.
_SQL_SAMPLES = 30


class Viewer:
    """Bins rows by the second in which they ended, and shows a second once all its rows have come."""

    def __init__(self) -> None:
        self._steps: deque[dict[str, Table]] = deque()
        self._sql: deque[dict[str, Any]] = deque(maxlen=_SQL_SAMPLES)
        self._rates: deque[tuple[int, float]] = deque(maxlen=_SECONDS)
        self._seconds: deque[Second] = deque(maxlen=_SECONDS)
        self._recent: deque[LiveCheckpoint] = deque(maxlen=_CHECKPOINTS)
        self._by_file: deque[Table] = deque(maxlen=LATENCY_WINDOW_S)
        self._shown_until = 0

    def view(self, step: Step, current: LiveCheckpoint | None) -> LiveView:
        now = step.trace.end
        tables = {name: rows.only("time", "duration") for name, rows in step.operations.items()}
        if step.of_directories:
            self._by_file.append(_by_file(step))
        for name, rows in (("writes", step.writes), ("requests", step.requests)):
            if rows is not None:
                tables[name] = rows.only("time", "duration", "bytes")
        self._steps.append(tables)
        while len(self._steps) > LATENCY_WINDOW_S + 5:
            self._steps.popleft()
        self._rates.extend(self._transactions(step))
        self._recent.extend(step.ended)
        self._shown_until = max(self._shown_until or step.trace.start, now - _SECONDS * SECOND)
        while self._shown_until + SECOND <= now - SETTLED:
            self._seconds.append(self._second(self._shown_until, step))
            self._shown_until += SECOND
        since = now - LATENCY_WINDOW_S * SECOND
        return LiveView(
            time_s=step.trace.epoch(now),
            current=current,
            recent=list(self._recent),
            seconds=list(self._seconds),
            latencies={
                name: latency(self._ended(name, "duration", since, now + 1))
                for name in step.operations
                if name != "cache_flush" or step.requests is not None
            },
            open_calls=_hanging(step),
            stalled_s=step.stalled_s,
            holder=step.holder,
            files=_busiest(step, Table.join(self._by_file)) if self._by_file else [],
        )

    def _ended(self, name: str, column: str, start: int, end: int) -> Ints:
        held = (tables[name] for tables in self._steps if name in tables)
        parts = (rows.columns[column][(rows.end >= start) & (rows.end < end)] for rows in held)
        return np.concatenate([np.zeros(0, np.int64), *parts])

    def _transactions(self, step: Step) -> list[tuple[int, float]]:
        """The clock and the rate of each of the step's SQL samples."""
        self._sql.extend(step.sql)
        if not step.sql or not (samples := read_client_samples(self._sql)):
            return []
        rates = zip(
            samples.edges[1:].tolist(), samples.transactions.tolist(), ~samples.unsampled, strict=True
        )
        return [(at, rate) for at, rate, known in rates if known and not np.isnan(rate)][-len(step.sql) :]

    def _second(self, start: int, step: Step) -> Second:
        end, has_disks = start + SECOND, step.requests is not None
        flushes = self._ended("fsync" if step.of_directories else "wal_flush", "duration", start, end)
        # An SQL sample covers the second before its clock. Use the one that ends nearest to `end`.
        off, rate = min(((abs(clock - end), rate) for clock, rate in self._rates), default=(SECOND, 0))
        return Second(
            written_bytes=int(self._ended("writes", "bytes", start, end).sum()),
            device_bytes=int(self._ended("requests", "bytes", start, end).sum()) if has_disks else None,
            longest_flush_s=int(flushes.max()) / SECOND if len(flushes) else None,
            transactions=rate if off < SECOND else None,
        )


def _hanging(step: Step) -> list[OpenCall]:
    """The calls that have not returned after 0.1 s, longest first."""
    calls = step.unreturned[step.unreturned.duration >= _HANGING_FROM].in_time_order()[:_MAX_HANGING]
    return [
        OpenCall(
            call=call_name(int(calls.call[row])),
            role=step.caller(calls[row : row + 1]),
            name=step.name_of(int(calls.file[row])),
            start_s=step.trace.epoch(int(calls.time[row])),
            at_least_s=int(calls.duration[row]) / SECOND,
        )
        for row in range(len(calls))
    ]


def _by_file(step: Step) -> Table:
    """A row for each file that was written, with one of its writers, and a row for each sync."""
    writes, syncs = step.writes, step.operations["fsync"]
    files, first, which = np.unique(writes.file, return_index=True, return_inverse=True)
    written = {"file": files, "tid": writes.tid[first], "bytes": sums(which, writes.bytes, len(files))}
    synced = with_columns(syncs.only("file", "tid", "duration"), bytes=np.zeros(len(syncs), np.int64))
    return Table.join([synced, Table(written | {"duration": np.full(len(files), -1)})])


def _busiest(step: Step, rows: Table) -> list[BusyFile]:
    """By their share of the bytes or of the time in syncs."""
    files, which = np.unique(rows.file, return_inverse=True)
    written, syncing = (sums(which, values, len(files)) for values in (rows.bytes, rows.duration.clip(0)))
    share = np.maximum(written / max(written.sum(), 1), syncing / max(syncing.sum(), 1))
    found = []
    for at in np.argsort(-share, kind="stable")[:_FILES].tolist():
        own = rows[which == at]
        path, sync = step.name_of(int(files[at])), latency(own.duration[own.duration >= 0])
        found.append(
            BusyFile(path=path, program=step.caller(own[-1:]), written_bytes=int(written[at]), sync=sync)
        )
    return found
