"""Read processes from /proc.

Proving that a backend belongs to a postmaster needs its pid inside its own namespace and its start time on
the boot clock. psutil gives neither.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Process:
    """`inner_pid` is the pid in the process's own namespace; `born_s` is on CLOCK_BOOTTIME."""

    pid: int
    parent: int
    inner_pid: int
    uid: int
    gid: int
    born_s: float


def pids() -> list[int]:
    """Every visible process, highest pid first."""
    return sorted((int(name) for name in os.listdir("/proc") if name.isdigit()), reverse=True)


def name_of(pid: int) -> str:
    """The kernel's short name of a process, or nothing if it is gone."""
    try:
        return os.fsdecode(Path(f"/proc/{pid}/comm").read_bytes()).removesuffix("\n")
    except OSError:
        return ""


def process(pid: int) -> Process | None:
    """The process, or None if it is gone, a zombie, or hidden from this user."""
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
        # The name comes in parentheses, and may hold some itself.
        stat = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    if not stat or stat[0] in (b"Z", b"X"):
        return None
    rows = (line.partition(b":") for line in status.split(b"\n"))
    fields = {key: value.split() for key, _, value in rows}
    return Process(
        pid=pid,
        parent=int(stat[1]),
        inner_pid=int(fields[b"NSpid"][-1]) if fields.get(b"NSpid") else pid,
        uid=int(fields[b"Uid"][1]),
        gid=int(fields[b"Gid"][1]),
        born_s=int(stat[19]) / os.sysconf("SC_CLK_TCK"),
    )


def processes() -> Iterator[Process]:
    """Every visible process, highest pid first."""
    return (found for pid in pids() if (found := process(pid)))


def alive(known: Process) -> bool:
    """Whether `known` still runs, and its pid has not gone to another."""
    now = process(known.pid)
    return now is not None and now.born_s == known.born_s


def family(pid: int) -> list[Process]:
    """A process and its descendants, parents first."""
    everyone = list(processes())
    members = [one for one in everyone if one.pid == pid]
    for member in members:
        members.extend(one for one in everyone if one.parent == member.pid)
    return members
