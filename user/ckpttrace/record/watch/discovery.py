"""Find the clusters that `watch --all` follows, and name them."""

import os
import re
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ckpttrace.record.cluster import Cluster, cluster_at
from ckpttrace.record.processes import alive, pids
from ckpttrace.record.untrusted_paths import read_within
from ckpttrace.text import printable

# Scans are 2 s apart, or on a host with many processes as far as keeps them under this share of one core.
_EVERY_S, _AT_LEAST_EVERY_S, _DUTY = 2, 30, 0.002
# The clusters of `ckpttrace lab` run in such folders. A second recording would disturb the experiment.
_SCRATCH = "/ckpttrace-scratch-"
_MAX_PATH = 300


@dataclass(frozen=True)
class Found:
    """A running cluster. Another may have the same `name`, but not the same `unique_name`."""

    cluster: Cluster
    name: str

    @property
    def unique_name(self) -> str:
        return f"{self.name}#{zlib.crc32(repr(self.cluster.identity).encode()):08x}"


def scans(say: Callable[[str], None]) -> Iterator[list[Found]]:
    """The running clusters, again and again. It warns once of each server that it may not look into.

    Only a new server's files are read, so a known one whose disk hangs does not hide the others.
    """
    known: dict[int, Found] = {}
    hidden: set[int] = set()
    while True:
        began = time.thread_time()
        known = {pid: found for pid, found in known.items() if alive(found.cluster.postmaster)}
        told, hidden = hidden, set()
        for pid in reversed(pids()):
            parent = None if pid in known else _parent_if_postgres(pid)
            if parent is None or parent in known or parent in hidden:
                continue
            if cluster := cluster_at(pid):
                known[pid] = Found(cluster, name_of(cluster))
            elif _is_hidden(pid):
                hidden.add(pid)
        for pid in sorted(hidden - told):
            say(f"warning: pid {pid} may be a server, but its directory cannot be read: permission denied")
            say("hint: in a container, give ckpttrace the privileges that docs/containers.md lists")
        pause = (time.thread_time() - began) / _DUTY
        yield [found for found in known.values() if _SCRATCH not in found.cluster.directory]
        time.sleep(min(max(_EVERY_S, pause), _AT_LEAST_EVERY_S))


def _parent_if_postgres(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            name, _, rest = file.read(256).rpartition(b")")
    except OSError:
        return None
    return int(rest.split()[1]) if b"postgres" in name or b"postmaster" in name else None


def _is_hidden(pid: int) -> bool:
    try:
        os.close(os.open(f"/proc/{pid}/cwd", os.O_RDONLY | os.O_DIRECTORY | os.O_NOATIME))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def name_of(cluster: Cluster) -> str:
    """The data directory. If that path is a container's own, `[KUBERNETES-NAMESPACE/]HOSTNAME:` leads it."""
    path = printable(cluster.directory)[-_MAX_PATH:]
    if cluster.visible:
        return path
    try:
        root = os.open(f"/proc/{cluster.postmaster.pid}/root", os.O_PATH)
    except OSError:
        return f"container:{path}"
    try:
        hostname, resolver = (read_within(root, f"/etc/{n}", 4096) or "" for n in ("hostname", "resolv.conf"))
    finally:
        os.close(root)
    host = re.match(r"[\w.-]{1,253}", hostname, re.ASCII)
    # The kubelet makes a pod search NAMESPACE.svc.CLUSTER-DOMAIN first.
    namespace = re.search(r"^search +([a-z0-9-]{1,63})\.svc\.", resolver, re.MULTILINE)
    return f"{namespace[1] + '/' if namespace else ''}{host[0] if host else 'container'}:{path}"
