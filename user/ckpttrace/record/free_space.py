"""How much space a trace must leave free on its filesystem."""

import os
from contextlib import suppress

from ckpttrace.record.cluster import Cluster

LEAST_FREE = 256 << 20
# The server stops with a PANIC when WAL finds no room, and a stall can take WAL past max_wal_size.
_LEAST_BESIDE_CLUSTER = 1 << 30
MIN_FREE_DEFAULT = "256M; on the cluster's filesystem, room for pg_wal to reach max_wal_size too, at least 1G"


def free_bytes(descriptor: int) -> int:
    disk = os.fstatvfs(descriptor)
    return disk.f_bavail * disk.f_frsize


def shares_filesystem(descriptor: int, cluster: Cluster) -> bool:
    """Whether this file or folder takes space from the cluster's data directory or its WAL."""
    theirs = {cluster.identity[0]}
    with suppress(OSError):
        theirs.add(os.stat(_wal(cluster)).st_dev)
    return os.fstat(descriptor).st_dev in theirs


def to_keep_free(descriptor: int, cluster: Cluster, max_wal_bytes: int | None) -> int:
    """The default of --min-free. On the cluster's filesystem, it lets pg_wal grow to max_wal_size."""
    if not shares_filesystem(descriptor, cluster):
        return LEAST_FREE
    held = 0
    with suppress(OSError), os.scandir(_wal(cluster)) as entries:
        for entry in entries:
            held += entry.stat(follow_symlinks=False).st_size
    return max(_LEAST_BESIDE_CLUSTER, (max_wal_bytes or 0) - held + LEAST_FREE)


def _wal(cluster: Cluster) -> str:
    return f"/proc/{cluster.postmaster.pid}/cwd/pg_wal"
