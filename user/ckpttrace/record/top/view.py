"""The recent past, as `top` shows it."""

from collections import deque

import numpy as np

from ckpttrace.kernel.arrays import latency
from ckpttrace.kernel.calls import call_name
from ckpttrace.postgres.types import OpenCall
from ckpttrace.record.live.tracker import Step
from ckpttrace.record.live.types import OPERATIONS, LiveCheckpoint, LiveView, Second
from ckpttrace.trace.blocks import SETTLED
from ckpttrace.trace.kinds import Role
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND

LATENCY_WINDOW_S = 10
_SECONDS, _CHECKPOINTS = 120, 50
_HANGING_FROM, _MAX_HANGING = 100_000_000, 64


class Viewer:
    """Bins rows by the second in which they ended, and shows a second once all its rows have come."""

    def __init__(self) -> None:
        self._steps: deque[dict[str, Table]] = deque()
        self._rates: deque[tuple[int, float]] = deque(maxlen=_SECONDS)
        self._seconds: deque[Second] = deque(maxlen=_SECONDS)
        self._recent: deque[LiveCheckpoint] = deque(maxlen=_CHECKPOINTS)
        self._shown_until = 0

    def view(self, step: Step, current: LiveCheckpoint | None) -> LiveView:
        now = step.trace.end
        tables = {name: rows.only("time", "duration") for name, rows in step.operations.items()}
        for name, rows in (("writes", step.writes), ("requests", step.requests)):
            if rows is not None:
                tables[name] = rows.only("time", "duration", "bytes")
        self._steps.append(tables)
        while len(self._steps) > LATENCY_WINDOW_S + 5:
            self._steps.popleft()
        self._rates.extend(step.transactions)
        self._recent.extend(step.ended)
        self._shown_until = max(self._shown_until or step.trace.start, now - _SECONDS * SECOND)
        while self._shown_until + SECOND <= now - SETTLED:
            self._seconds.append(self._second(self._shown_until, step.requests is not None))
            self._shown_until += SECOND
        since = now - LATENCY_WINDOW_S * SECOND
        return LiveView(
            time_s=step.trace.epoch(now),
            current=current,
            recent=list(self._recent),
            seconds=list(self._seconds),
            latencies={
                name: latency(self._ended(name, "duration", since, now + 1))
                for name in OPERATIONS
                if name != "cache_flush" or step.requests is not None
            },
            open_calls=_hanging(step),
            stalled_s=step.stalled_s,
            holder=step.holder,
        )

    def _ended(self, name: str, column: str, start: int, end: int) -> Ints:
        held = (tables[name] for tables in self._steps if name in tables)
        parts = (rows.columns[column][(rows.end >= start) & (rows.end < end)] for rows in held)
        return np.concatenate([np.zeros(0, np.int64), *parts])

    def _second(self, start: int, has_disks: bool) -> Second:
        end = start + SECOND
        flushes = self._ended("wal_flush", "duration", start, end)
        # An SQL sample covers the second before its clock. Use the one that ends nearest to `end`.
        off, rate = min(((abs(clock - end), rate) for clock, rate in self._rates), default=(SECOND, 0))
        return Second(
            checkpoint_bytes=int(self._ended("writes", "bytes", start, end).sum()),
            device_bytes=int(self._ended("requests", "bytes", start, end).sum()) if has_disks else None,
            longest_wal_flush_s=int(flushes.max()) / SECOND if len(flushes) else None,
            transactions=rate if off < SECOND else None,
        )


def _hanging(step: Step) -> list[OpenCall]:
    """The calls that have not returned after 0.1 s, longest first."""
    calls = step.unreturned[step.unreturned.duration >= _HANGING_FROM].in_time_order()[:_MAX_HANGING]
    return [
        OpenCall(
            call=call_name(int(calls.call[row])),
            role=Role.word(int(calls.role[row])),
            name=step.names[int(calls.file[row])].name,
            start_s=step.trace.epoch(int(calls.time[row])),
            at_least_s=int(calls.duration[row]) / SECOND,
        )
        for row in range(len(calls))
    ]
