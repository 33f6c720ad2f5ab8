"""Rounds for a trace that lacks the kernel's samples, from its SQL samples and its calls.

These show no sessions and no blockers. So each wait event stands for one process, of one application.
"""

import numpy as np

from ckpttrace.kernel import sleeps
from ckpttrace.kernel.intervals import Intervals
from ckpttrace.kernel.rounds import SUMS, Rounds
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.waits.client_samples import ClientSamples
from ckpttrace.postgres.waits.rounds import Process
from ckpttrace.trace.facts import Label
from ckpttrace.trace.kinds import Kind, Op, Role, Span, Status
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Floats, Table
from ckpttrace.units import SECOND

_CLIENTS = Label(label=1, role=Role.BACKEND, client=True)
_INSTANTS_A_SAMPLE = 10
_HELD_DURING = {
    wait_events.ROW_LOCKS: (*wait_events.WAL_WRITES, *wait_events.WAL_LOCKS),
    ("Lock:extend",): ("IO:DataFileExtend", "IO:DataFileWrite"),
}
# A mean number of clients from which there is one.
_SOMEONE = 0.5


class SqlWaits:
    """The WaitSource whose rounds are the samples of one second."""

    def __init__(self, trace: Trace, samples: ClientSamples) -> None:
        self._trace, self._samples = trace, samples
        progress, locked = np.nan_to_num(samples.progress), self._clients_in(wait_events.LOCKS)
        held = np.nan_to_num(samples.waiting) - self._clients_in(wait_events.ADVISORY)
        # Progress counts neither a lone client's long statement nor, in some versions, any that only read.
        working = (np.nan_to_num(samples.wal_bytes) > 0) | self._reading()
        uncounted = ((samples.active < 1 + _SOMEONE) & working) | (not progress.any())
        held = np.maximum(np.where(uncounted, np.minimum(held, locked), held), 0)
        known = ~samples.unsampled & ~np.isnan(samples.progress)
        # A few samples can catch all the clients in one commit, so the progress must have fallen too. It is
        # also low in the seconds in which a load starts and ends.
        idle = (
            np.convolve((progress == 0) & (held < _SOMEONE), [1, 1, 1])[1:-1] > 0 if len(held) else held > 0
        )
        usual = np.quantile(progress[progress > 0], 0.75) if progress.any() else 0
        stuck = held * (progress <= usual / 2) * ~(idle & (progress > 0))
        columns = {
            "held": held,
            "stuck": stuck,
            "active": np.nan_to_num(samples.active),
            "work": progress / 1000,
        }
        sums = {name: columns.get(name, 0 * held) * np.diff(samples.edges) for name in SUMS}
        sums |= {"sessions": samples.clients, "who": np.full(len(held), _CLIENTS.label)}
        table = Table({"time": samples.edges[1:]} | {k: v.round().astype(np.int64) for k, v in sums.items()})
        self.rounds = Rounds(samples.edges[:-1][known], samples.edges[1:][known], table[known])

    def processes(self, start: int, end: int, most: int) -> dict[int, list[Process]]:
        edges = self._samples.edges
        count = max(min(most, (end - start) * _INSTANTS_A_SAMPLE // SECOND), 1)
        times = start + (end - start) * (2 * np.arange(count) + 1) // (2 * count)
        spans = self._trace.table(Kind.SPAN, start=start, end=end)
        throttled = Intervals.of(spans[(spans.what == Span.THROTTLE) & (spans.role != Role.CHECKPOINTER)])
        return {
            time: _processes(self._samples.events[at - 1], (end - start) / count / SECOND, asleep)
            for time, at, asleep in zip(
                times.tolist(),
                np.searchsorted(edges, times).tolist(),
                throttled.hold(times).tolist(),
                strict=True,
            )
        }

    def _reading(self) -> Bools:
        """The samples in which a client read, and reads were answered."""
        if not (reading := self._clients_in(wait_events.READS) > 0).any():
            return reading
        reads = self._trace.table(Kind.REQUEST, ["op"], where=lambda rows: rows.op == Op.READ)
        return reading & (np.histogram(reads.end, self._samples.edges)[0] > 0)

    def _clients_in(self, events: wait_events.Prefixes) -> Floats:
        every = self._samples.events
        return np.array(
            [sum(n for name, n in e.items() if wait_events.is_in(name, events)) for e in every], float
        )


def _processes(events: dict[str, float], seconds: float, throttled: bool) -> list[Process]:
    pids = {name: pid for pid, name in enumerate(events, 1) if wait_events.is_involuntary(name)}

    def blocker(event: str) -> int:
        """A row's holder keeps it until it has committed, and whoever extends a table holds that lock."""
        for locks, waits in _HELD_DURING.items():
            holders = [name for name in pids if wait_events.is_in(name, waits)]
            if wait_events.is_in(event, locks) and sum(events[name] for name in holders) >= _SOMEONE / 2:
                return pids[holders[0]]
        return -1 if wait_events.is_in(event, wait_events.LOCKS) else 0

    return [
        Process(
            pid=pid,
            who=_CLIENTS,
            event=name,
            status=Status.ASLEEP,
            seconds=seconds * events[name],
            held=not wait_events.is_in(name, wait_events.ADVISORY),
            stuck=True,
            kernel=sleeps.THROTTLED if throttled and wait_events.is_in(name, wait_events.IO) else None,
            blocker=blocker(name),
        )
        for name, pid in pids.items()
    ]
