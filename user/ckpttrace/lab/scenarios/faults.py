"""The faults that can be planted, and the right answer to each. experiments/causes/faults.sh plants them."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Fault:
    """A fault's answer is right if it has one of the `causes` and `kinds` of holder, and the holder's `name`.

    With no `kinds` the fault slows every second alike, and only its cause is judged. With no `causes` it is
    harmless. `root` is a command that plants it as root. `needs` changes the drawn variables.
    """

    causes: tuple[str, ...]
    kinds: tuple[str, ...] = ()
    name: str | None = None
    root: str | None = None
    needs: dict[str, Any] = field(default_factory=dict)


def _session(name: str, **needs: Any) -> Fault:
    return Fault(("not-checkpoint",), ("session",), name, needs=needs)


def _checkpoint(*causes: str) -> Fault:
    return Fault(causes, ("checkpoint",))


# In a session of its own, so that the filesystem thaws even if the lab is killed.
_FREEZE = """setsid -w sh -c 'fsfreeze -f "$PGDATA/.." && sleep $0; fsfreeze -u "$PGDATA/.."' $seconds"""
_GROUP = "/sys/fs/cgroup/postgres"
_SQUEEZE = f"echo $limit >{_GROUP}/$file; sleep $seconds; echo max >{_GROUP}/$file"

ON_HOST = {
    "table-lock": _session("migrate"),
    "lock-queue": _session("reporting"),
    "row-lock": _session("repricing", hot=1),
    "pause": _session("migrate"),
    "pauses": _session("migrate"),
    "latency-spike": _session("migrate", rate=300),
    "small-application": _session("migrate"),
    "outage": _session("migrate"),
    "failing": Fault(("unexplained",), ("unknown",)),
    "backup-holds-lock": _checkpoint("waiting-for-checkpoint"),
    "cpu-program": Fault(("not-checkpoint",), ("cpu",), "compressor"),
    "cpu-query": Fault(("not-checkpoint",), ("cpu",), "analytics"),
    "wal-flood": Fault(("not-checkpoint",), ("session", "cpu"), "etl"),
    "neighbour": Fault(("noisy-neighbour",), ("program",), "dd"),
    "standby-stops": Fault(("not-checkpoint",), ("standby",), "replica1"),
    "freeze": Fault(("not-checkpoint",), ("filesystem",), root=_FREEZE),
}
HARMLESS = {"less-demand": Fault(()), "larger-transactions": Fault(())}
# Those that can follow another fault in the same run.
SECOND = ("table-lock", "lock-queue", "cpu-program", "failing", "freeze")

IN_GUEST = {
    "wal-flood-on-slow-disk": _session("etl"),
    "slow-write-phase": _checkpoint("wal-contention", "device-limit"),
    "cpu-quota": Fault(("not-checkpoint",), ("cpu",), root=f"limit=2000 file=cpu.max; {_SQUEEZE}"),
    "memory": Fault(("not-checkpoint",), ("memory",), "dd", root=f"limit=100M file=memory.high; {_SQUEEZE}"),
}
GUEST_SETUP = f"""
echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir {_GROUP}
chmod a+w {_GROUP}/cgroup.procs /sys/fs/cgroup/cgroup.procs
echo $POSTMASTER >{_GROUP}/cgroup.procs
"""

# These are planted by the built-in experiment cause-NAME.
BUILT_IN = {
    "dirty-backlog": _checkpoint("dirty-backlog"),
    "scattered-writes": _checkpoint("scattered-writes"),
    "full-page-writes": _checkpoint("full-page-writes"),
    "dirty-throttling": Fault(("dirty-throttling",), ("device",)),
    "device-limit": Fault(("device-limit",), ("device",)),
    "noisy-neighbour": Fault(("noisy-neighbour",), ("program",), "dd"),
    "flush-overhead": _checkpoint("flush-overhead"),
    "wal-contention": _checkpoint("wal-contention"),
    "wal-housekeeping": Fault(("wal-housekeeping",), ("device",)),
    "frequent-checkpoints": Fault(("frequent-checkpoints",)),
    "many-files": Fault(("many-files",)),
    "backend-writes": Fault(("backend-writes",)),
    "hint-bits": Fault(("hint-bits",)),
}
FAULTS = ON_HOST | HARMLESS | IN_GUEST | BUILT_IN
