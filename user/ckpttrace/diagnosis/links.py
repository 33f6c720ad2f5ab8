"""The links of a chain of waits in a DBA's words: what clients waited for, and what that waited for."""

from itertools import pairwise

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.types import Holder
from ckpttrace.kernel import sleeps
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.wait_events import is_in
from ckpttrace.postgres.waits.chains import WaitChain
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.rounds import Process
from ckpttrace.postgres.waits.users import User
from ckpttrace.trace.kinds import Status

_OF_STATUS: dict[int, str] = {
    Status.RUNNABLE: "a CPU",
    Status.OVER_QUOTA: "the next period of the CPU quota",
    Status.RECLAIMING: "free memory",
    Status.STOPPED: "SIGCONT",
}
# What a sleep at a disk was for, where that is more than its own requests.
AT_DISK: dict[str | None, str] = {
    "journal-commit": "the filesystem's journal on {}",
    "cache-flush": "a cache flush of {}",
    "writeback-throttling": "the kernel's writeback throttling on {}",
    "request-queue": "room in the queue of {}",
    sleeps.THROTTLED: "the kernel's limit of dirty pages for {}",
}
_LOADS = {
    IoSource.CHECKPOINT: "{size} that {who} wrote",
    IoSource.FSYNC: "{size} that the fsyncs of {who} sent at once",
    IoSource.FLUSHER: "{size} that the kernel's flusher sent at once",
    IoSource.BACKENDS: "{size} that {who} wrote",
    IoSource.NEIGHBOUR: "{size} of I/O by {who}",
    IoSource.READS: "{size} that {who} read",
    IoSource.WAL: "{size} of WAL from {who}",
    IoSource.SEGMENTS: "{size} for WAL segments",
}


def links(delay: Delay, chain: WaitChain, holder: Holder) -> list[str]:
    """The clients waited for the first, and each for the next."""
    said = [awaited(chain.victim, delay.table), *holders(chain, delay.table, at_disk=bool(delay.hold.disk))]
    named = holder.name and holder.name + f" (pid {holder.pid})" * bool(
        holder.pid and holder.kind != "checkpoint"
    )
    if delay.hold.disk:
        disk = "the disk" if delay.disk == "the disk" else f"the disk {delay.disk}"
        said.append(AT_DISK[kernel].format(delay.disk) if (kernel := chain.last.kernel) in AT_DISK else disk)
        if (usage := delay.behind(*_LOADS)) and usage.bytes:
            who = named if named and holder.kind != "device" else "the server"
            images = delay.source is IoSource.WAL and holder.kind == "checkpoint"
            load = (
                "{size} of WAL, swollen by page images since {who} began"
                if images
                else _LOADS[IoSource(usage.source)]
            )
            said.append(load.format(size=units.size(usage.bytes), who=who))
    elif named and holder.kind not in ("device", "standby") and delay.hold.kind != "session":
        part = {
            "cpu": ", which took the CPUs",
            "memory": ", which took the memory",
            "filesystem": " to thaw it",
        }
        said.append(named + part.get(holder.kind, ""))
    return said


def holders(chain: WaitChain, table: str | None, at_disk: bool = False) -> list[str]:
    """The processes after the client, whose lock may be on `table`."""
    return [
        f"{User(link.who, None).name} (pid {link.pid}), "
        + doing(link, waiter.event, table if link.relation == chain.victim.relation else None)
        for waiter, link in pairwise(chain.links)
        if link.who.user or not link.who.client
        # One commit flushes WAL for the others, which is the same wait seen from inside.
        if not (at_disk and wait_events.words(link.event) == wait_events.words(waiter.event))
    ]


def awaited(process: Process, table: str | None = None) -> str:
    """What a process that is held up waits for, with PostgreSQL's name for it."""
    if process.status in _OF_STATUS:
        return _OF_STATUS[process.status]
    event, words = process.event, wait_events.words(process.event)
    if process.kernel in (sleeps.FROZEN, sleeps.SWAP, sleeps.RECLAIM):
        words = "a frozen filesystem" if process.kernel == sleeps.FROZEN else "memory"
    if event == wait_events.RUNNING:
        return words or "the kernel" + f" ({process.kernel})" * bool(process.kernel)
    on_table = f" on {table}" * bool(table and is_in(event, wait_events.LOCKS))
    return f"{words}{on_table} ({event})" if words else event + on_table


def doing(process: Process, awaited_in: str | None = wait_events.RUNNING, table: str | None = None) -> str:
    """What a process was doing, to follow "was". Another may have awaited it in some event."""
    if process.status == Status.STOPPED:
        return "stopped by a signal"
    if process.status == Status.RUNNING:
        return "running"
    asleep = process.status == Status.ASLEEP
    if asleep and process.who.sender and is_in(process.event, (*wait_events.CLIENT, *wait_events.MAIN_LOOP)):
        return "a standby that had not answered"
    if asleep and is_in(process.event, wait_events.CLIENT):
        if not (process.who.client and awaited_in):
            return "waiting for its client" if process.who.client else "waiting for its peer"
        # Only an advisory lock outlasts a transaction.
        return "idle" if is_in(awaited_in, wait_events.ADVISORY) else "idle in a transaction"
    if asleep and not (wait_events.holds_up(process.event) or is_in(process.event, wait_events.CHECKPOINT)):
        return f"asleep in {process.event}"
    return f"waiting for {awaited(process, table)}"
