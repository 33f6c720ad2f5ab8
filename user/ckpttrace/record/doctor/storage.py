"""Checks of the filesystems and disks under the cluster."""

import os
from collections import defaultdict

from ckpttrace.kernel.devices import device_kind
from ckpttrace.record.cluster import Cluster
from ckpttrace.record.directories import Target
from ckpttrace.record.doctor.attempts import TrialRecording
from ckpttrace.record.doctor.mounts import Mount, mount_at, mount_of
from ckpttrace.record.doctor.types import Check
from ckpttrace.trace.facts import Disk
from ckpttrace.units import listing

_FOLLOWED = ("ext4", "xfs", "btrfs")
_DISKLESS = ("tmpfs", "ramfs", "nfs", "nfs4", "zfs", "overlay", "cifs", "ceph", "9p", "virtiofs", "fuse")
_CALLS_ONLY = "Calls are traced, but requests, merges and their order are unknown."
_MOVE = "to see the device, keep the files on ext4, xfs or btrfs; in a container, on a volume"


def describe(target: Target, recorded: TrialRecording | None) -> list[Check]:
    """One check for each filesystem, and with a trial one for each disk that it traced."""
    disks = recorded.snapshot.disks if recorded else []
    under: dict[str, tuple[str, ...] | None]
    if recorded:
        under = {root.path: tuple(disks[i].name for i in root.disks) for root in recorded.snapshot.roots}
    else:
        under = dict.fromkeys(
            ["", "pg_wal", *_tablespaces(target)] if isinstance(target, Cluster) else target.paths
        )
    places: dict[tuple[Mount | None, tuple[str, ...] | None], list[str]] = defaultdict(list)
    for path, names in under.items():
        mount = mount_of(target, path) if isinstance(target, Cluster) else mount_at("/proc/self", path)
        places[mount, names].append(path or "data directory")
    checks = [_filesystem(listing(paths), *place) for place, paths in places.items()]
    return checks + [check for disk in disks for check in _disk(disk)]


def _tablespaces(cluster: Cluster) -> list[str]:
    try:
        names = os.listdir(f"/proc/{cluster.postmaster.pid}/cwd/pg_tblspc")
    except OSError:
        return []
    return [f"pg_tblspc/{name}" for name in sorted(names) if name.isdecimal()]


def _filesystem(paths: str, mount: Mount | None, disks: tuple[str, ...] | None) -> Check:
    """The check of one filesystem. `disks` is None if no trial recording was made to find them."""
    kind = mount.filesystem if mount else "an unknown filesystem"
    where = f"{paths}: {kind}"
    if disks == () or (disks is None and kind.partition(".")[0] in _DISKLESS):
        text = f"{where}, with no block device to trace. {_CALLS_ONLY}"
        return Check(area="storage", name="filesystem", status="gap", text=text, fix=_MOVE)
    if mount:
        where += f" on {mount.source}"
    if disks:
        where += f", traced at {listing(disks)}"
    if mount and kind == "btrfs" and any(option.startswith("compress") for option in mount.options):
        text = f"{where}. It compresses, and a compressed page cannot be tied to its file."
        fix = "mount it without compress, or keep the files in a directory made with `chattr +C`"
        return Check(area="storage", name="filesystem", status="gap", text=text, fix=fix)
    if kind not in _FOLLOWED:
        text = f"{where}. Whether pages can be followed through it is untested."
        fix = "record some writes, and read the report's Trust section first"
        return Check(area="storage", name="filesystem", status="unknown", text=text, fix=fix)
    return Check(area="storage", name="filesystem", status="ok", text=f"{where}.")


def _disk(disk: Disk) -> list[Check]:
    traits = [f"scheduler {disk.scheduler}"] if disk.scheduler and not disk.bio_based else []
    if kind := device_kind(disk):
        traits.append({"RAID": "part of a RAID", "flash": "not rotating"}.get(kind, kind))
    if disk.write_cache is not None:
        traits.append("with a write cache" if disk.write_cache else "with no write cache")
    text = f"{disk.name}: {', '.join(traits) or 'traced'}."
    if disk.copies:
        text += " It copies pages, so it is traced at the top, and the merges below it are not seen."
    checks = [Check(area="storage", name="disk", status="ok", text=text)]
    if disk.iostats == 0 and not disk.bio_based:
        text = f"{disk.name} keeps no statistics, so reports cannot check themselves against /proc/diskstats."
        fix = f"echo 1 | sudo tee /sys/block/{disk.name}/queue/iostats"
        checks.append(Check(area="storage", name="diskstats", status="gap", text=text, fix=fix))
    return checks
