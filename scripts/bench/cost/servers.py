"""The throwaway servers that the benchmarks run on."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ckpttrace.lab import disks, workspace
from ckpttrace.lab.cluster import ScratchCluster, Setting
from scripts.bench.cost.tracers import Site

# Only the benchmark decides when pages are written.
_SETTINGS: dict[str, Setting] = {
    "shared_buffers": "1GB",
    "checkpoint_timeout": "1d",
    "max_wal_size": "4GB",
    "min_wal_size": "1GB",
    "bgwriter_lru_maxpages": 0,
    "autovacuum": False,
    "max_connections": 1020,
}


@dataclass(frozen=True)
class Plan:
    """`folder` is on the disk to test, and `scratch` in memory. `effort` scales the number of rounds."""

    folder: Path
    scratch: Path
    effort: float

    def rounds(self, usual: int) -> int:
        return max(round(usual * self.effort), 2)


@contextlib.contextmanager
def server(plan: Plan, folder: Path | None = None, scale: int = 0) -> Iterator[Site]:
    """With pgbench's tables at `scale`, all in shared buffers."""
    with (
        workspace.workspace(folder or plan.folder) as data,
        workspace.workspace(plan.scratch) as scratch,
        ScratchCluster(data / "data", settings=_SETTINGS, home=scratch / "home") as cluster,
    ):
        if scale:
            cluster.pgbench("-i", "-q", "-s", scale)
            cluster.sql("CREATE EXTENSION pg_prewarm", "SELECT pg_prewarm('pgbench_accounts')")
        cluster.sql("CHECKPOINT")
        yield Site.of(cluster, scratch)


@contextlib.contextmanager
def server_in_memory(plan: Plan, scale: int = 0) -> Iterator[Site]:
    """On a loop device over memory, where nothing but the CPU sets the pace: the worst case for a tracer."""
    with (
        disks.loop_disk(plan.scratch, size_bytes=6 << 30, scheduler="none") as disk,
        server(plan, disk.path, scale) as site,
    ):
        yield site
