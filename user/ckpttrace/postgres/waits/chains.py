"""Follow each waiting client, from one process to the next, to the one that waits for no other."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ckpttrace.kernel import sleeps
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.wait_events import is_in
from ckpttrace.postgres.waits.rounds import Process
from ckpttrace.trace.kinds import Role, Status

# What the last process of a chain was waiting for. A `session` waited for nothing: it ran, or was idle. A
# `turn` is the queue that an application's own work makes, for its rows or for a CPU.
End = Literal[
    "session", "checkpoint", "standby", "frozen", "cpu", "memory", "disk", "turn", "failing", "unknown"
]
_OF_KERNEL: dict[str | None, End] = {
    sleeps.CPU: "cpu",
    sleeps.QUOTA: "cpu",
    sleeps.RECLAIM: "memory",
    sleeps.SWAP: "memory",
}


@dataclass
class WaitChain:
    """A client at one `time`, and the processes that it waited for in turn.

    It is `observed` unless a link is inferred. `seconds` is the client time that it stands for, and `lost_s`
    its part of a stall's loss.
    """

    time: int
    links: list[Process]
    observed: bool
    seconds: float
    lost_s: float = 0

    @property
    def victim(self) -> Process:
        return self.links[0]

    @property
    def last(self) -> Process:
        return self.links[-1]

    @cached_property
    def end(self) -> End:
        last = self.last
        if last.kernel in _OF_KERNEL:
            return _OF_KERNEL[last.kernel]
        if last.who.sender or is_in(last.event, wait_events.SYNC_REP):
            return "standby"
        if is_in(last.event, wait_events.CHECKPOINT):
            return "checkpoint"
        if last.kernel == sleeps.FROZEN:
            return "frozen"
        if last.status == Status.STOPPED:
            return "session"
        if last.status == Status.BLOCKED or is_in(last.event, (*wait_events.IO, *wait_events.WAL_LOCKS)):
            return "disk"
        if is_in(last.event, wait_events.LOCKS) and last.status == Status.ASLEEP:
            # With no blocker, the lock was released a moment ago. A deadlock has one, and no end.
            return "session" if last.blocker else "turn"
        if last.status == Status.ASLEEP and wait_events.holds_up(last.event):
            return "unknown"
        return "turn" if last.who is self.victim.who and not last.stuck else "session"

    @property
    def table_holder(self) -> Process | None:
        """The last process in the chain that keeps another from a whole table."""
        pairs = zip(self.links, self.links[1:], strict=False)
        holders = [holder for waiter, holder in pairs if is_in(waiter.event, wait_events.TABLE_LOCKS)]
        return holders[-1] if holders else None


def follow(time: int, processes: list[Process]) -> list[WaitChain]:
    """The chain of each client that is held up at one instant."""
    instant, chains = _Instant(processes), []
    for process in processes:
        if process.held:
            links, observed = {process.pid: process}, True
            # A deadlock ends where it closes.
            while (step := instant.holder(process)) and step[0].pid not in links:
                process, observed = step[0], observed and step[1]
                links[process.pid] = process
            chain = list(links.values())
            chains.append(WaitChain(time, chain, observed, chain[0].seconds))
    return chains


class _Instant:
    def __init__(self, processes: list[Process]) -> None:
        self._by_pid = {process.pid: process for process in processes}
        # The checkpointer makes its segments without the lock, so it is the last choice.
        writers = [each for each in processes if is_in(each.event, wait_events.WAL_WRITES)]
        self._wal_writer = min(writers, key=lambda each: each.who.role == Role.CHECKPOINTER, default=None)
        self._senders = [each for each in processes if each.who.sender]
        preempted = [each for each in processes if each.kernel in _OF_KERNEL]
        self._preempted = {each.event: each for each in preempted}

    def holder(self, process: Process) -> tuple[Process, bool] | None:
        """The process that this one is waiting for, and whether that was observed."""
        event = process.event
        if process.status != Status.ASLEEP:
            return None
        if blocker := self._by_pid.get(process.blocker):
            return blocker, True
        if is_in(event, wait_events.WAL_LOCKS) and self._wal_writer:
            return self._wal_writer, True
        waker = self._by_pid.get(process.waker[0]) if process.waker else None
        if is_in(event, wait_events.SYNC_REP):
            if waker and waker.who.sender:
                return waker, True
            return (self._senders[0], True) if len(self._senders) == 1 else None
        if is_in(event, wait_events.CHECKPOINT) or not wait_events.holds_up(event):
            return None
        lightweight = is_in(event, wait_events.LWLOCKS)
        # Nobody holds an LWLock while idle or waiting for a lock, so such a waker took it only later.
        if waker and not (lightweight and is_in(waker.event, (*wait_events.CLIENT, *wait_events.LOCKS))):
            return waker, True
        # An LWLock does not record its holder. That is often one which was woken, or lost its CPU.
        preempted = self._preempted.get(event) or self._preempted.get(wait_events.RUNNING)
        return (preempted, False) if lightweight and preempted else None
