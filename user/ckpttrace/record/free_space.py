"""How much space a trace must leave free on its filesystem."""

import os
from contextlib import suppress

from ckpttrace.record.cluster import Cluster
from ckpttrace.record.directories import Target

LEAST_FREE = 256 << 20
# The server stops with a PANIC when WAL finds no room, and a stall can take WAL past max_wal_size.
_LEAST_BESIDE_CLUSTER = 1 << 30
MIN_FREE_DEFAULT = "256M; on the cluster's filesystem, room for pg_wal to reach max_wal_size too, at least 1G"


def free_bytes(descriptor: int) -> int:
    disk = os.fstatvfs(descriptor)
    return disk.f_bavail * disk.f_frsize


def shares_filesystem(descriptor: int, target: Target) -> bool:
    """Whether this file or folder takes space from the traced directories, or from a cluster's WAL."""
    theirs, paths = (
        ({target.identity[0]}, [_wal(target)]) if isinstance(target, Cluster) else (set(), target.paths)
    )
    for path in paths:
        with suppress(OSError):
            theirs.add(os.stat(path).st_dev)
    return os.fstat(descriptor).st_dev in theirs


def to_keep_free(descriptor: int, target: Target, max_wal_bytes: int | None) -> int:
    """The default of --min-free. On a cluster's filesystem, it lets pg_wal grow to max_wal_size."""
    if not shares_filesystem(descriptor, target):
        return LEAST_FREE
    if not isinstance(target, Cluster):
        return _LEAST_BESIDE_CLUSTER
    held = 0
    with suppress(OSError), os.scandir(_wal(target)) as entries:
        for entry in entries:
            held += entry.stat(follow_symlinks=False).st_size
    return max(_LEAST_BESIDE_CLUSTER, (max_wal_bytes or 0) - held + LEAST_FREE)


def _wal(cluster: Cluster) -> str:
    return f"/proc/{cluster.postmaster.pid}/cwd/pg_wal"
