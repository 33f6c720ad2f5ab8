"""The scratch files of a replay, and whether a disk may be used for them."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ckpttrace import units
from ckpttrace.errors import Problem
from ckpttrace.kernel.replay.plan import Plan
from ckpttrace.lab import workspace
from ckpttrace.lab.replay.writers import WAL_BYTES
from ckpttrace.record.cluster import Cluster, running_clusters
from ckpttrace.record.doctor.mounts import Mount, mount_at, mount_of

_CHUNK = 1 << 20


@contextlib.contextmanager
def scratch_files(
    plan: Plan, parent: Path, wal_parent: Path | None, doing: Callable[[str], object]
) -> Iterator[Path]:
    """A new folder with the plan's files.

    Its files are written in full, since a first write to a hole costs the filesystem more than the server's.
    """
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(workspace.workspace(parent))
        if wal_parent:
            (folder / plan.log).parent.symlink_to(stack.enter_context(workspace.workspace(wal_parent)))
        content, done, whole = os.urandom(_CHUNK), 0, int(plan.sizes.sum()) + WAL_BYTES
        for name, size in zip([plan.log, *plan.paths], [WAL_BYTES, *plan.sizes.tolist()], strict=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                for at in range(0, size, _CHUNK):
                    done += file.write(content[: size - at])
                    doing(f"Writing the scratch files: {units.size(done)} of {units.size(whole)}")
        settle(plan, folder)
        yield folder


def settle(plan: Plan, folder: Path) -> None:
    """Send the files to the disk and drop them from the page cache, so that every run starts alike."""
    for name in (plan.log, *plan.paths):
        with (folder / name).open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def refuse_a_servers_disk(folder: Path) -> None:
    ours = _disks(mount_at("/proc/self", str(folder.resolve())))
    for cluster in running_clusters():
        if shared := ours & _disks_of(cluster):
            raise Problem(
                f"{folder} is on {units.listing(sorted(shared))}, which the server in {cluster.directory} "
                "uses. A replay can stall it",
                "name a directory on another disk, stop the server, or accept that with --allow-shared-disk",
            )


def _disks_of(cluster: Cluster) -> set[str]:
    links = Path(f"/proc/{cluster.postmaster.pid}/cwd").glob("pg_tblspc/*")
    paths = ["", "base", "pg_wal", *(f"pg_tblspc/{link.name}" for link in links)]
    return {disk for path in paths for disk in _disks(mount_of(cluster, path))}


def _disks(mount: Mount | None) -> set[str]:
    """The whole disks under a mount. One with no block device, such as NFS, stands for itself."""
    if mount is None:
        return set()
    # btrfs gives its mounts numbers of their own, but names a device as their source.
    for device in (
        Path("/sys/dev/block", mount.device),
        Path("/sys/class/block", Path(mount.source).resolve().name),
    ):
        if device.name and device.exists():
            return _lowest(device.resolve())
    return {f"{mount.filesystem} {mount.device}"}


def _lowest(device: Path) -> set[str]:
    whole = device.parent if (device / "partition").exists() else device
    return {disk for lower in whole.glob("slaves/*") for disk in _lowest(lower.resolve())} or {whole.name}
