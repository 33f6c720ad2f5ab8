"""Who used most of something: the CPUs, memory, WAL, or a disk."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import positions
from ckpttrace.postgres.waits.rounds import NOBODY
from ckpttrace.trace.facts import Label
from ckpttrace.trace.kinds import FILE_OWNER_BITS, Kind, Role
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Floats, Ints, Table

HYPERVISOR = Label(label=-1, role=Role.NEIGHBOUR, name="the hypervisor")

# A process or an application by its label and pid, and how much of something it used.
Use = tuple[Label, int, float]


@dataclass(frozen=True)
class User:
    """Someone who used `amount`, which is `share` of the whole. `pid` is given if one process used most."""

    who: Label
    pid: int | None
    amount: float = 0
    share: float = 1

    @property
    def name(self) -> str:
        if self.who.name or self.who.role != Role.BACKEND:
            return self.who.name or Role.word(self.who.role)
        return f"a session of {self.who.user}" if self.who.user else "a session"

    @property
    def is_session(self) -> bool:
        return self.who.role in (Role.BACKEND, Role.AUTOVACUUM)


def users(uses: Iterable[Use]) -> list[User]:
    """Each application or program, the largest user first."""
    labels: dict[int, Label] = {}
    amounts: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for who, pid, amount in uses:
        if amount > 0:
            labels[who.label] = who
            amounts[who.label][pid] += amount
    whole, found = sum(sum(own.values()) for own in amounts.values()), []
    for label, own in amounts.items():
        amount, pid = sum(own.values()), max(own, key=own.__getitem__)
        found.append(
            User(labels[label], pid or None if own[pid] > amount / 2 else None, amount, amount / whole)
        )
    return sorted(found, key=lambda user: -user.amount)


def used(trace: Trace, column: str, start: int, end: int) -> list[Use]:
    """A column of the table of usage, for the part of each row that lies from `start` to `end`."""
    rows = trace.table(Kind.USAGE, ["pid", "who", column], start, end)
    inside = (np.minimum(rows.end, end) - np.maximum(rows.time, start)).clip(0)
    # Resident memory is a level, which is averaged. The others are amounts.
    shares = inside / np.maximum(end - start if column == "resident" else rows.duration, 1)
    amounts = (rows.columns[column] * shares).tolist()
    return [
        (trace.labels.get(w, NOBODY), p, n)
        for (w, p), n in zip(rows.rows("who", "pid"), amounts, strict=True)
    ]


def stolen(trace: Trace, start: int, end: int) -> list[Use]:
    """The microseconds of CPU time that the hypervisor took, by the readings around `start` and `end`."""
    known = np.array([(s.time, s.stolen_cpu) for s in trace.samples if s.stolen_cpu is not None], np.float64)
    if not len(known):
        return []
    return [(HYPERVISOR, 0, float(np.diff(np.interp([start, end], known[:, 0], known[:, 1]))[0]) / 1000)]


def by_task(trace: Trace, tids: Ints, amounts: Floats | Ints, start: int, end: int) -> list[Use]:
    """Amounts by task. A server process has its session's label if it used a CPU from `start` to `end`."""
    sessions = {pid: who for who, pid, _ in used(trace, "cpu_us", start, end)}
    tids, which = np.unique(tids, return_inverse=True)
    found = []
    for tid, amount in zip(tids.tolist(), np.bincount(which, amounts).tolist(), strict=True):
        if (task := trace.tasks.get(tid)) and task.role == Role.NEIGHBOUR:
            found.append((Label(label=hash(task.comm), role=task.role, name=task.comm), task.pid, amount))
        else:
            unnamed = (
                Label(label=-2, role=Role.CHECKPOINTER) if task and task.role == Role.CHECKPOINTER else NOBODY
            )
            found.append((sessions.get(tid, unnamed), tid, amount))
    return found


def dirtiers(dirtied: Table, requests: Table) -> Ints:
    """The task that last dirtied each request's file, or -1."""
    latest = dirtied[np.argsort(-dirtied.time, kind="stable")]
    # A file that has no name yet has no owner either, so ids are compared without it.
    files, first = np.unique(latest.amount >> FILE_OWNER_BITS, return_index=True)
    return np.append(latest.tid[first], -1)[positions(requests.file >> FILE_OWNER_BITS, files)]
