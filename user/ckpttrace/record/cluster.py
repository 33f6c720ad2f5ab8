"""Find running clusters from /proc.

A postmaster is a process whose working directory holds a postmaster.pid that names it. Who it is
and where it runs come from the kernel. The file, which its owner controls, only says where to try
a connection.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ckpttrace.errors import Problem
from ckpttrace.record.processes import Process, name_of, pids, process
from ckpttrace.record.untrusted_paths import read_small
from ckpttrace.text import printable

Identity = tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class PidFile:
    """The lines of postmaster.pid that matter here. A server that is starting has not written them all."""

    pid: int
    port: int | None
    socket_directory: str
    status: str


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """A running cluster. Paths are as the server sees them; `identity` is the data directory's inode."""

    postmaster: Process
    directory: str
    identity: Identity
    parent: Identity
    port: int | None
    socket_directory: str
    status: str
    contained: bool
    visible: bool  # `directory` leads to it for this process too

    @property
    def title(self) -> str:
        return f"{self.directory} (pid {self.postmaster.pid})"

    @property
    def recorder_arguments(self) -> list[str]:
        return ["-p", str(self.postmaster.pid)]


def parse_pid_file(text: str) -> PidFile | None:
    """None unless the first line is a postmaster's pid; a single-user server writes a negative one."""
    lines = [*text.replace("\0", "").split("\n"), *[""] * 7]
    pid, port = _number(lines[0]), _number(lines[3])
    if not pid:
        return None
    return PidFile(
        pid=pid,
        port=port if port and port < 65536 else None,
        socket_directory=lines[4],
        status=lines[7].strip(),
    )


def _number(text: str) -> int | None:
    text = text.strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 10 else None


def _identity(path: str) -> Identity:
    found = os.stat(path)
    return found.st_dev, found.st_ino


def cluster_at(pid: int) -> Cluster | None:
    """The cluster whose postmaster is `pid`, if it is one."""
    candidate = process(pid)
    file = parse_pid_file(read_small(f"/proc/{pid}/cwd/postmaster.pid") or "")
    if candidate is None or file is None or file.pid != candidate.inner_pid:
        return None
    try:
        directory, identity = os.readlink(f"/proc/{pid}/cwd"), _identity(f"/proc/{pid}/cwd")
        return Cluster(
            postmaster=candidate,
            directory=directory,
            identity=identity,
            visible=os.path.isdir(directory) and _identity(directory) == identity,
            parent=_identity(f"/proc/{pid}/cwd/.."),
            port=file.port,
            socket_directory=file.socket_directory,
            status=file.status,
            contained=_identity(f"/proc/{pid}/ns/mnt") != _identity("/proc/self/ns/mnt")
            or _identity(f"/proc/{pid}/root") != _identity("/"),
        )
    except OSError:
        return None


def running_clusters() -> list[Cluster]:
    """Every cluster on this machine, those in containers too, by pid."""
    # Test the name first: reading every process's working directory could hang on a dead NFS mount.
    named = (pid for pid in reversed(pids()) if any(w in name_of(pid) for w in ("postgres", "postmaster")))
    return [found for pid in named if (found := cluster_at(pid))]


def current(known: Cluster) -> Cluster | None:
    """The cluster that runs in `known`'s data directory now: a restart changes the postmaster."""
    same = cluster_at(known.postmaster.pid)
    candidates = [same] if same and succeeds(same, known) else running_clusters()
    return next((one for one in candidates if succeeds(one, known)), None)


def succeeds(one: Cluster, known: Cluster) -> bool:
    """Whether `one` is the cluster `known` after a restart. The recorder applies the same rule.

    The inode alone will not do, because a restore puts a new directory at the same path. Nor will the path
    alone, because different containers use the same paths.
    """
    return one.directory == known.directory and (
        one.identity == known.identity
        or (one.visible and known.visible)
        or (one.parent == known.parent and one.identity[0] == known.parent[0])
    )


def find_cluster(directory: str | None = None, pid: int | None = None) -> Cluster:
    """The cluster that -D or -p names, or else the only one running."""
    if pid is not None:
        return _by_pid(pid)
    if directory is not None:
        return _by_directory(directory)
    return only_one(running_clusters())


def only_one(clusters: Sequence[Cluster]) -> Cluster:
    """The single member of `clusters`, or a Problem that lists the choice."""
    if not clusters:
        raise Problem(
            "no running PostgreSQL server was found on this machine",
            "start the server, or run ckpttrace on its host; if its program is not called postgres, "
            "name one of its processes with -p PID. To trace any other program, give its directory "
            "with --dir DIR",
        )
    if len(clusters) > 1:
        raise Problem(
            f"{len(clusters)} PostgreSQL clusters are running, and ckpttrace traces one at a time:"
            + _listing(clusters),
            _choose(clusters),
        )
    return clusters[0]


def _by_pid(pid: int) -> Cluster:
    member = process(pid)
    if member is None:
        raise _not_found(f"there is no process with pid {pid}")
    while member:
        if found := cluster_at(member.pid):
            return found
        member = process(member.parent)
    raise _not_found(f"pid {pid} ({printable(name_of(pid))}) is not a process of a PostgreSQL server")


def _by_directory(directory: str) -> Cluster:
    clusters = running_clusters()
    try:
        identity, trouble = _identity(directory), None
    except OSError as error:
        identity, trouble = None, error.strerror
    matches = [one for one in clusters if one.identity == identity]
    file = parse_pid_file(read_small(os.path.join(directory, "postmaster.pid")) or "")
    if not matches and file and (renamed := cluster_at(file.pid)) and renamed.identity == identity:
        return renamed
    is_data = os.path.exists(os.path.join(directory, "PG_VERSION"))
    if not matches and not is_data:
        matches = [one for one in clusters if one.contained and one.directory == os.path.normpath(directory)]
    if matches:
        return only_one(matches)
    if trouble:
        raise _not_found(f"{directory}: {trouble}")
    if is_data:
        raise _not_found(f"no server is running in {directory}")
    raise _not_found(f"{directory} is not a PostgreSQL data directory: it has no PG_VERSION")


def _not_found(message: str) -> Problem:
    clusters = running_clusters()
    if not clusters:
        return Problem(message, "no PostgreSQL server is running on this machine: start it first")
    return Problem(f"{message}\nrunning now:{_listing(clusters)}", _choose(clusters))


def _listing(clusters: Sequence[Cluster]) -> str:
    width = max(len(str(one.postmaster.pid)) for one in clusters)
    ports = max(len(str(one.port or "?")) for one in clusters)
    return "".join(
        f"\n  pid {one.postmaster.pid:<{width}}  port {one.port or '?':<{ports}}  {printable(one.directory)}"
        + ("  (in a container)" if one.postmaster.inner_pid != one.postmaster.pid else "")
        for one in clusters
    )


def _choose(clusters: Sequence[Cluster]) -> str:
    return f"choose one with -D DATADIR or -p PID, for example: -p {clusters[0].postmaster.pid}"
