"""The kinds of storage under test. Each holds one tablespace of one cluster, on disks of its own."""

from dataclasses import dataclass
from typing import Literal

from ckpttrace.lab.guest.spec import CloudVolume, GuestDisk

DATA = GuestDisk("data", 256)
WAL = GuestDisk("wal", 256)


@dataclass(frozen=True)
class Stack:
    """`build` is a command of storage.sh. It gets the name, and then the disks' device nodes.
    There is none where the disk comes with its filesystem.

    `seen` is where the pages are followed to: the `disks`, the device on `top` of them, or `nowhere`.
    `copies` counts the disks that each page is written to.
    """

    name: str
    row: str
    build: str
    disks: tuple[GuestDisk, ...] = ()
    filesystem: str = "ext4"
    copies: int = 1
    seen: Literal["disks", "top", "nowhere"] = "disks"
    read_ahead: bool = False
    on_loop: bool = False  # it needs nothing that only a guest has
    note: str = ""


def _stack(name, row, build, count=1, size_mb=96, disk=None, **traits):
    disks = tuple(GuestDisk(f"{name}{n}", size_mb, filesystem=None, **(disk or {})) for n in range(count))
    return Stack(name, row, build, disks, **traits)


def _ext4(name, row, disk=None, **traits):
    """Made on the host, which is much quicker."""
    return Stack(name, row, "", (GuestDisk(name, 48, **(disk or {})),), **traits)


def _xfs(name, row, **traits):
    return _stack(name, row, "xfs", size_mb=320, filesystem="xfs", on_loop=True, **traits)


def _btrfs(name, row, build, count=1, **traits):
    return _stack(name, row, build, count, size_mb=256, filesystem="btrfs", on_loop=True, **traits)


_AT_THE_TOP = "Measured at the upper device, where each bio counts as a request."
_CALLS_ONLY = "Calls and phases only. Device figures are unknown, and the report says why."

STACKS = (
    _ext4("ext4", "ext4", on_loop=True),
    _ext4("folios", "ext4, large folios", read_ahead=True, on_loop=True),
    _xfs("xfs", "xfs"),
    _xfs(
        "xfolios",
        "xfs, large folios",
        read_ahead=True,
        note="Where xfs writes a whole folio for one dirty page, as in 6.1, inherited bytes are unknown.",
    ),
    _btrfs("btrfs", "btrfs", "btrfs_with single"),
    _btrfs("bdup", "btrfs, DUP", "btrfs_with dup", note="The second copy is labelled as other data."),
    _btrfs("bmirror", "btrfs, RAID 1", "btrfs_with raid1", 2, copies=2),
    _btrfs("bzip", "btrfs, compressed", "btrfs_compressed", seen="nowhere", note=_CALLS_ONLY),
    _stack("part", "Partition", "partition", on_loop=True),
    _stack("linear", "LVM, linear", "lvm_linear"),
    _stack("striped", "LVM, striped", "lvm_striped", 2),
    _stack("thin", "LVM, thin", "lvm_thin"),
    _stack("raid0", "md RAID 0", "md 0", 2),
    _stack("raid1", "md RAID 1", "md 1", 2, copies=2),
    _stack("raid5", "md RAID 5", "md 5", 3, seen="top", note=_AT_THE_TOP),
    _stack("crypt", "dm-crypt", "luks", seen="top", note=_AT_THE_TOP),
    _stack("beside", "LVM on dm-crypt, beside a plain partition", "luks_beside_plain", seen="top"),
    _ext4("nvme", "NVMe, scheduler none", disk={"bus": "nvme", "scheduler": "none"}),
    _stack(
        "paths",
        "NVMe, native multipath",
        "partition",
        disk={"bus": "nvme-multipath", "scheduler": "none"},
        note="Each path is shown as a disk, such as nvme0c0n1.",
    ),
    _ext4("scsi", "SCSI, scheduler bfq", disk={"bus": "scsi", "scheduler": "bfq"}),
    _ext4("slow", "No write cache", disk={"model": CloudVolume(iops=2000, megabytes_per_s=4)}),
    Stack("tmpfs", "tmpfs", "memory", filesystem="tmpfs", seen="nowhere", on_loop=True, note=_CALLS_ONLY),
)
# One of each kind that handles pages in its own way.
ON_ARM64 = ("ext4", "xfs", "xfolios", "btrfs", "striped", "raid1", "raid5", "beside", "nvme", "slow", "tmpfs")
# Before btrfs-progs 6.7, a block was a memory page by default. It can be no larger.
LARGE_BLOCKS = _stack(
    "bblocks",
    "btrfs, blocks of 16 kB",
    "btrfs_large_blocks",
    size_mb=256,
    filesystem="btrfs",
    note="Inherited bytes are unknown, since a whole block is written for one dirty page.",
)
# Loading these from the initramfs is much quicker than on demand.
MODULES = ("xfs", "btrfs", "raid0", "raid1", "raid456", "dm_crypt", "dm_thin_pool", "xts", "ecb")
