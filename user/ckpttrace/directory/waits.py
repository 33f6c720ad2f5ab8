"""How long the writers' threads waited in each round, which is what stalls are found in.

Waits are measured and not sampled: each call has its time off a CPU. Only a thread that blocks outside any
traced call, as on a store to a mapped page, is known from the samples.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ckpttrace.directory.calls import Seen, is_any_sync, is_async
from ckpttrace.directory.names import is_forked, program_of, thread_of
from ckpttrace.kernel import sleeps
from ckpttrace.kernel.arrays import distinct, firsts
from ckpttrace.kernel.disk_usage import SLOWEST_REQUEST_S, SMALL_BYTES, cost
from ckpttrace.kernel.rounds import SUMS, Rounds
from ckpttrace.kernel.stalls import find_stalls
from ckpttrace.trace.kinds import Call, CallFlag, Kind, Span, Status
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.packed import with_columns
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Ints, Table
from ckpttrace.units import SECOND

ROUND = SECOND // 20
_STUCK = SECOND // 10
# One sync, or one small write, in the whole numbers that work is counted in.
_UNIT = 1_000_000
_WAIT_COLUMNS = ["time", "duration", "tid", "file", "call", "wait", "waited", "delay", "work", "queued_work"]
# A thread that blocks under one of these functions, or for one of these reasons, is trying to write.
_WRITING = ("mkwrite", "aio_write", "splice_write", "copy_file_range")
_WRITING_REASONS = (sleeps.FROZEN, "journal-commit")


class Wait(IntEnum):
    """What a thread waits in. Each has a usual length of its own."""

    WRITE = 0
    DIRECT_WRITE = 1
    SYNC = 2
    OTHER_CALL = 3
    THROTTLED = 4
    OUTSIDE_CALLS = 5


class Waiter(NamedTuple):
    """The threads of one name, in one kind of wait. A writer's children may hold it up, so are apart."""

    program: str
    thread: str
    wait: Wait
    forked: bool


def waits_in_calls(calls: Table, returned: bool = True) -> Table:
    """The waits in rows of `DirectoryCalls`. `waited` and `delay` are nanoseconds.

    A call that has not `returned` has done no work. `queued_work` marks the asynchronous ones.
    """
    calls = calls.where(calls.seen < Seen.PAGE)
    sync, write = is_any_sync(calls), calls.call <= Call.PWRITEV
    kinds = [sync, write & (calls.flags & CallFlag.DIRECT != 0), write]
    rows = with_columns(
        calls,
        wait=np.select(kinds, [Wait.SYNC, Wait.DIRECT_WRITE, Wait.WRITE], Wait.OTHER_CALL),
        waited=np.minimum(calls.waited_us * 1000, calls.duration),
        delay=calls.delay_us * 1000,
        work=(cost(1, calls.result.clip(0) * write) * (returned * _UNIT / SMALL_BYTES)).astype(np.int64),
        queued_work=is_async(calls).astype(np.int64),
    )
    return rows.only(*_WAIT_COLUMNS)


def waits_beside_calls(trace: Trace, start: int, end: int) -> Table:
    """The sleeps at the dirty limit, and the samples of threads that could not write outside any call."""
    stacks = [
        number
        for number, label in trace.labels.items()
        if (reason := sleeps.reason(Status.BLOCKED, label.stack)) != sleeps.THROTTLED
        if reason in _WRITING_REASONS or any(part in name for name in label.stack for part in _WRITING)
    ]

    def blocked(rows: Table) -> Bools:
        outside: Bools = (rows.event == Call.NONE) & (rows.status == Status.BLOCKED)
        return outside & np.isin(rows.stack, stacks)

    sleeping = trace.table(Kind.SPAN, ["what", "tid"], start, end, lambda rows: rows.what == Span.THROTTLE)
    samples = trace.table(Kind.WAIT, ["pid", "event", "status", "stack"], start, end, blocked)
    parts = []
    for rows, tids, wait in (
        (sleeping, sleeping.tid, Wait.THROTTLED),
        (samples, samples.pid, Wait.OUTSIDE_CALLS),
    ):
        given: dict[str, Ints | int] = {
            "time": rows.time,
            "duration": rows.duration,
            "tid": tids,
            "wait": wait,
            "waited": rows.duration,
        }
        parts.append(Table({n: np.zeros(len(rows), np.int64) + given.get(n, 0) for n in _WAIT_COLUMNS}))
    return Table.join(parts)


class Waiters:
    """Numbers the waiters, and sums up their waits in rounds that are counted from `origin`."""

    def __init__(self, origin: int) -> None:
        self._origin = origin
        self._numbers: dict[Waiter, int] = {}
        self.named: list[Waiter] = []

    def of(self, trace: Trace, waits: Table) -> Ints:
        """The number of each wait's waiter."""
        keys, which = np.unique(waits.tid * len(Wait) + waits.wait, return_inverse=True)
        found = []
        for tid, wait in (divmod(key, len(Wait)) for key in keys.tolist()):
            waiter = Waiter(program_of(trace, tid), thread_of(trace, tid), Wait(wait), is_forked(trace, tid))
            if waiter not in self._numbers:
                self._numbers[waiter] = len(self.named)
                self.named.append(waiter)
            found.append(self._numbers[waiter])
        return np.array(found, np.int64)[which]

    def sums(self, trace: Trace, waits: Table) -> Table:
        """Rows of `Rounds.sums`. A wait's time and its work are spread over the rounds that it touches."""
        first, last = ((at.clip(self._origin) - self._origin) // ROUND for at in (waits.time, waits.end))
        counts = np.maximum(last - first, 0) + 1
        row = np.repeat(np.arange(len(waits)), counts)
        ends = (
            self._origin
            + (np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(len(row)) + 1) * ROUND
        )
        who, waits = self.of(trace, waits)[row], waits[row]
        inside = np.minimum(waits.end, ends) - np.maximum(waits.time, ends - ROUND)
        share = np.where(waits.duration > 0, inside.clip(0) / np.maximum(waits.duration, 1), 1)
        order = ordering(who, ends, waits.tid)
        held = share * waits.waited
        # Samples and sleeps at the dirty limit are short by nature, and follow each other.
        stuck = held * ((waits.waited >= _STUCK) | (waits.wait >= Wait.THROTTLED))
        at = np.flatnonzero(firsts(who[order], ends[order]))
        threads = np.add.reduceat(firsts(who[order], ends[order], waits.tid[order]).astype(np.int64), at)
        amounts = {
            "held": held,
            "stuck": stuck,
            "work": share * waits.work,
            "sessions": inside * waits.queued_work / ROUND,
        }
        summed = {
            name: np.add.reduceat(values[order], at).astype(np.int64) for name, values in amounts.items()
        }
        # Each request that a thread keeps in flight waits as a thread of its own would.
        summed["sessions"] = np.maximum(summed["sessions"], threads)
        zeros = np.zeros(len(at), np.int64)
        return Table(
            {"time": ends[order[at]], "who": who[order[at]]} | {n: summed.get(n, zeros) for n in SUMS}
        )

    def stalls(self, parts: Iterable[Table], start: int, end: int) -> Table:
        """The rows of `find_stalls` for some results of `sums`.

        However slow the other calls are, one is slow if it takes longer than any working disk needs. A
        program that keeps many direct writes in flight makes each wait for the others.
        """
        sums = Table.join([Table.empty(["time", "who", *SUMS]), *parts])
        first, last = ((time - self._origin) // ROUND for time in (start, end))
        ends = self._origin + np.arange(first + 1, last + 2) * ROUND
        depth = np.ones(len(self.named), np.int64)
        np.maximum.at(depth, sums.who, sums.sessions)
        slowest = {
            who: SLOWEST_REQUEST_S
            * SECOND
            / _UNIT
            * (depth[who] if self.named[who].wait == Wait.DIRECT_WRITE else 1)
            for who in distinct(sums.who).tolist()
        }
        return find_stalls(Rounds(ends - ROUND, ends, sums), slowest)
