"""Who used most of something: the CPUs, memory, WAL, or a disk."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.usage import NOBODY, Use, used
from ckpttrace.trace.facts import Label
from ckpttrace.trace.kinds import Role
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Floats, Ints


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
