"""Where the clients' time went, as the recorder sampled it some twenty times a second."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ckpttrace.kernel import sleeps
from ckpttrace.kernel.arrays import distinct, firsts
from ckpttrace.kernel.rounds import SUMS, Rounds
from ckpttrace.kernel.usage import NOBODY
from ckpttrace.postgres import wait_events
from ckpttrace.trace.facts import Label
from ckpttrace.trace.kinds import Kind, Status
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Ints, Table
from ckpttrace.units import SECOND

# At a light load, the CPU time of the same work varies by a good part of this share of one CPU.
_SPARE_CPU = 0.25


class Process(NamedTuple):
    """A server process at one instant. It stands for `seconds` of its time, and is `held` if that was lost.

    It is `stuck` if it has begun or ended no statement for 0.1 s. `blocker` is the pid that holds the lock
    which it awaits, and `waker` the process that later ended its sleep.
    """

    pid: int
    who: Label
    event: str
    status: int
    seconds: float
    held: bool
    stuck: bool = False
    kernel: str | None = None
    stack: tuple[str, ...] = ()
    query: int = 0
    blocker: int = 0
    waker: tuple[int, Label] | None = None
    relation: tuple[int, int] | None = None


class WaitSource(Protocol):
    """`rounds` are for finding stalls, and `processes` for following their waits."""

    rounds: Rounds

    def processes(self, start: int, end: int, most: int) -> dict[int, list[Process]]:
        """The processes that were not idle, at up to `most` instants from `start` to `end`."""


class Summer:
    """Turns rows of waits and of work into rows of Rounds.sums, a part of a trace at a time."""

    def __init__(self, major: int) -> None:
        self.labels: dict[int, Label] = {}
        self._major = major
        self._standing: Ints | None = None

    def work(self, rows: Table) -> Table:
        """The rows that mark the rounds have `who` 0, and keep their duration as `work`."""
        rows = rows[(rows.who == 0) | self.of_clients(rows)]
        work = np.where(rows.who == 0, rows.duration, rows.cpu_us * 1000)
        return _sums(rows, work=work, steps=rows.steps, failures=rows.failures, sessions=rows.sessions)

    def waits(self, rows: Table) -> Table:
        if self._standing is None and len(rows):
            self._standing = rows.pid[(rows.end == rows.end[0]) & self._in(rows, wait_events.ADVISORY)]
        rows = rows[self.of_clients(rows)]
        held = self.held(rows) * rows.duration
        active = np.maximum(held, rows.duration * (rows.status == Status.RUNNING))
        rows = _sums(rows, held=held, stuck=held * rows.stuck, active=active)
        rows = rows[np.lexsort((rows.who, rows.time))]
        at = np.flatnonzero(firsts(rows.time, rows.who))
        summed = {name: np.add.reduceat(rows.columns[name], at) for name in SUMS if len(at)}
        return Table(rows[at].columns | summed)

    def held(self, rows: Table) -> Bools:
        """Which rows are of a client that lost time. One that has always awaited an advisory lock did not."""
        losing = [n for n in distinct(rows.event).tolist() if wait_events.holds_up(self.event(n))]
        standing = np.isin(rows.pid, [] if self._standing is None else self._standing)
        asleep = np.isin(rows.event, losing) & ~(standing & self._in(rows, wait_events.ADVISORY))
        held: Bools = np.where(rows.status == Status.ASLEEP, asleep, rows.status != Status.RUNNING)
        return held & self.of_clients(rows)

    def event(self, number: int) -> str:
        return wait_events.event_numbered(number, self._major)

    def _in(self, rows: Table, events: wait_events.Prefixes) -> Bools:
        numbers = [n for n in distinct(rows.event).tolist() if wait_events.is_in(self.event(n), events)]
        return np.isin(rows.event, numbers)

    def of_clients(self, rows: Table) -> Bools:
        labels = (self.labels.get(who, NOBODY) for who in distinct(rows.who).tolist())
        return np.isin(
            rows.who, [who.label for who in labels if who.client and who.name != wait_events.OWN_APPLICATION]
        )


def _sums(rows: Table, **columns: Ints) -> Table:
    zeros = np.zeros(len(rows), np.int64)
    return Table({"time": rows.end, "who": rows.who} | {name: columns.get(name, zeros) for name in SUMS})


def join_rounds(parts: Iterable[Table]) -> Rounds:
    """The rounds in some results of a Summer."""
    sums = Table.join([Table.empty(["time", "who", *SUMS]), *parts])
    marks = sums[sums.who == 0].in_time_order()
    marks = marks[firsts(marks.time) & (marks.work > 0)]
    starts = np.maximum(marks.time - marks.work, np.append(0, marks.time[:-1]))
    return Rounds(starts, marks.time, sums[sums.who != 0], _SPARE_CPU * SECOND)


@dataclass
class SampledWaits:
    """The WaitSource for a trace that has the kernel's samples."""

    trace: Trace
    summer: Summer
    rounds: Rounds

    @classmethod
    def of(cls, trace: Trace) -> "SampledWaits":
        summer = Summer(trace.snapshots[0].server.major)
        summer.labels = trace.labels
        columns = ["time", "duration", "pid", "who", "status", "event", "stuck"]
        parts = [
            *map(summer.work, trace.chunks(Kind.WORK)),
            *map(summer.waits, trace.chunks(Kind.WAIT, columns)),
        ]
        return cls(trace, summer, join_rounds(parts))

    def processes(self, start: int, end: int, most: int) -> dict[int, list[Process]]:
        ends = self.rounds.ends[slice(*np.searchsorted(self.rounds.ends, [start, end], side="right"))]
        chosen = ends[:: -(-len(ends) // most) or 1]
        rows = self.trace.table(Kind.WAIT, start=start, end=end, where=lambda rows: np.isin(rows.end, chosen))
        wakes, labels = self.trace.table(Kind.WAKE, start=start, end=end), self.summer.labels
        found: dict[int, list[Process]] = {}
        for time in chosen.tolist():
            now, later = rows[rows.end == time], wakes[(wakes.time <= time) & (wakes.end >= time)]
            wakers = {
                pid: (by, labels.get(who, NOBODY)) for pid, by, who in later.rows("pid", "waker", "who")
            }
            now.columns["held"] = self.summer.held(now).astype(np.int64)
            found[time] = [
                self._process(dict(zip(now.columns, row, strict=True)), wakers) for row in now.rows()
            ]
        return found

    def _process(self, row: dict[str, int], wakers: dict[int, tuple[int, Label]]) -> Process:
        stack = self.summer.labels.get(row["stack"], NOBODY).stack
        return Process(
            pid=row["pid"],
            who=self.summer.labels.get(row["who"], NOBODY),
            event=self.summer.event(row["event"]),
            status=row["status"],
            seconds=row["duration"] / SECOND,
            held=bool(row["held"]),
            stuck=bool(row["stuck"]),
            kernel=sleeps.reason(row["status"], stack),
            stack=stack,
            query=row["query"],
            blocker=row["blocker"],
            waker=wakers.get(row["pid"]),
            relation=(row["database"], row["relation"]) if row["relation"] else None,
        )
