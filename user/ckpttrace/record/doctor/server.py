"""Checks of the server: whether it is found, and how it would be traced."""

import os
import re
from contextlib import suppress

from ckpttrace.errors import Problem
from ckpttrace.postgres.versions import OLDEST, unchecked
from ckpttrace.record.accounts import account
from ckpttrace.record.cluster import Cluster, find_cluster
from ckpttrace.record.doctor.attempts import TrialRecording
from ckpttrace.record.doctor.checks import failure
from ckpttrace.record.doctor.types import Check
from ckpttrace.record.processes import Process, name_of, process, processes
from ckpttrace.record.untrusted_paths import read_small
from ckpttrace.units import listing

_PROBES = {
    "patched": "It has ckpttrace's patches, whose probes also time the sort and each writeback batch.",
    "usdt": "Its phases are marked by USDT probes.",
    "uprobes": "Its phases are marked by uprobes on its functions. Without USDT probes, only the number "
    "of buffers that a checkpoint plans to write is unknown.",
}


def find(directory: str | None, pid: int | None) -> tuple[Cluster | None, list[Check]]:
    """The cluster that `record` would choose. A server that this user may not inspect is `unknown`."""
    hidden = _hidden_servers(pid) if os.geteuid() != 0 else []
    try:
        cluster = find_cluster(directory, pid)
    except Problem as problem:
        # With hidepid, /proc shows a user only their own processes.
        if not hidden and (os.geteuid() == 0 or process(1)):
            return None, [failure("server", "cluster", problem)]
        return None, [_unseen("cluster", hidden)]
    text = f"{cluster.directory} is running: pid {cluster.postmaster.pid}, port {cluster.port or 'unknown'}"
    text += ", in a mount namespace of its own." if cluster.contained else "."
    found = [Check(area="server", name="cluster", status="ok", text=text)]
    if hidden and directory is None and pid is None:
        found.append(_unseen("other-clusters", hidden))
    return cluster, found


def describe(cluster: Cluster, recorded: TrialRecording | None) -> list[Check]:
    checks = [_version(cluster, recorded)]
    with suppress(OSError):
        if os.readlink(f"/proc/{cluster.postmaster.pid}/exe").endswith(" (deleted)"):
            text = "Its binary has been replaced on disk. The one that is running is the one traced."
            checks.append(Check(area="server", name="binary", status="ok", text=text))
    if not recorded:
        return checks
    server = recorded.snapshot.server
    checks.append(Check(area="server", name="probes", status="ok", text=_PROBES[server.probes]))
    if server.checkpointer is None:
        text = "It has no checkpointer process just now, so the probes in that were not tried."
        fix = "try again when the server has finished starting"
        checks.append(Check(area="server", name="checkpointer", status="unknown", text=text, fix=fix))
    if server.variables.get("fsync") == 0:
        text = "fsync is off, so a checkpoint syncs nothing and its pages reach the disk after it has ended."
        fix = "ALTER SYSTEM SET fsync = on; SELECT pg_reload_conf();"
        checks.append(Check(area="server", name="fsync", status="gap", text=text, fix=fix))
    return checks


def _version(cluster: Cluster, recorded: TrialRecording | None) -> Check:
    written = read_small(f"/proc/{cluster.postmaster.pid}/cwd/PG_VERSION") or ""
    if not (match := re.match(r"([0-9]{1,4})(\.[0-9])?", written)):
        return Check(area="server", name="version", status="unknown", text="Its PG_VERSION cannot be read.")
    name = f"PostgreSQL {(recorded and recorded.snapshot.server.version) or match[0]}"
    if int(match[1]) < OLDEST:
        text = f"{name} is too old to trace: {OLDEST} is the oldest."
        return failure("server", "version", Problem(text, "`ckpttrace report` can still read its log"))
    if later := unchecked(int(match[1])):
        fix = "upgrade ckpttrace; until then, give `ckpttrace report` the server's log beside the trace"
        return Check(area="server", name="version", status="gap", text=later, fix=fix)
    return Check(area="server", name="version", status="ok", text=f"{name} is supported.")


def _hidden_servers(chosen: int | None) -> list[Process]:
    """Processes that this user may not inspect, and that look like postmasters or were named with -p."""

    def named(pid: int) -> bool:
        return any(word in name_of(pid) for word in ("postgres", "postmaster"))

    def closed(pid: int) -> bool:
        try:
            os.readlink(f"/proc/{pid}/cwd")
        except OSError as error:
            return isinstance(error, PermissionError)
        return False

    def wanted(one: Process) -> bool:
        return one.pid == chosen if chosen else named(one.pid) and not named(one.parent)

    return [one for one in processes() if wanted(one) and closed(one.pid)][::-1]


def _unseen(name: str, hidden: list[Process]) -> Check:
    whose = [f"pid {one.pid} ({name_of(one.pid)}, user {account(one.uid).name})" for one in hidden]
    return Check(
        area="server",
        name=name,
        status="unknown",
        text=f"This user may not look into {listing(whose) if whose else 'the processes of others'}.",
        fix="run this as root or as the server's owner; with several servers, choose one with -D or -p",
    )
