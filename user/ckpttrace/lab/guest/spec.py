"""What a guest is made of. A table from an experiment file converts to these with `msgspec.convert`."""

import math
import re
from pathlib import Path
from typing import Literal

import msgspec

MB = 1 << 20
MAX_DISKS = 64  # as many as the recorder traces

Bus = Literal["virtio", "nvme", "nvme-multipath", "scsi"]
Scheduler = Literal["mq-deadline", "none", "bfq", "kyber"]


def _positive(**values: float) -> None:
    for name, value in values.items():
        if not (math.isfinite(value) and value > 0):
            raise ValueError(f"{name} must be above 0, not {value}")


class Plain(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="plain"):
    """As fast as the host's page cache."""

    def describe(self) -> str:
        return "a virtual disk with no speed limit"


class CloudVolume(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="cloud-volume"):
    """A budget of requests and bytes a second. Addresses do not matter, and there is no write cache."""

    iops: int = 150
    megabytes_per_s: float = 5

    def __post_init__(self) -> None:
        _positive(iops=self.iops, megabytes_per_s=self.megabytes_per_s)

    def describe(self) -> str:
        limits = f"{self.iops:,} requests and {self.megabytes_per_s:g} MB"
        return f"a model of a cloud volume, limited to {limits} a second"


class HardDisk(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="hard-disk"):
    """One arm over a spinning platter, of which the image is the first part. See `drive.py`."""

    rpm: float = 7200
    track_seek_ms: float = 0.8
    full_seek_ms: float = 16
    megabytes_per_s: float = 150
    cache_mb: float = 8
    capacity_gb: float = 500
    slowdown: float = 1  # multiplies every time, and leaves the geometry alone

    def __post_init__(self) -> None:
        _positive(
            rpm=self.rpm,
            megabytes_per_s=self.megabytes_per_s,
            capacity_gb=self.capacity_gb,
            slowdown=self.slowdown,
        )
        if not 0 <= self.track_seek_ms <= self.full_seek_ms < math.inf:
            raise ValueError("track_seek_ms must be between 0 and full_seek_ms")
        if not 0 <= self.cache_mb < math.inf:
            raise ValueError(f"cache_mb must be 0 or more, not {self.cache_mb}")

    def describe(self) -> str:
        cache = f"{self.cache_mb:g} MB of write cache" if self.cache_mb else "no write cache"
        slowed = "" if self.slowdown == 1 else f", with every time multiplied by {self.slowdown:g}"
        return (
            f"a model of a hard disk ({self.rpm:,g} rpm, seeks of {self.track_seek_ms:g} to "
            f"{self.full_seek_ms:g} ms, {self.megabytes_per_s:g} MB/s, {cache}){slowed}"
        )


DiskModel = Plain | CloudVolume | HardDisk


class GuestDisk(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Inside the guest this is /dev/disk/by-name/NAME, mounted at `mount_point` if it has a filesystem."""

    name: str
    size_mb: int = 2048
    model: DiskModel = Plain()
    bus: Bus = "virtio"
    filesystem: Literal["ext4"] | None = "ext4"
    contents: Path | None = None  # a host folder, copied into the image before the guest starts
    scheduler: Scheduler = "mq-deadline"

    def __post_init__(self) -> None:
        _positive(size_mb=self.size_mb)
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,15}", self.name):
            raise ValueError(f"a disk's name is up to 16 of a-z, 0-9, - and _, not {self.name!r}")
        if self.contents is not None and self.filesystem is None:
            raise ValueError(f"disk {self.name} has contents but no filesystem")

    @property
    def mount_point(self) -> Path:
        return Path("/run/disks") / self.name


class Guest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    kernel: str = "6.12"  # a key of kernels.SUITES, or a folder that holds an unpacked kernel
    memory_mb: int = 2048
    cpus: int = 1
    kvm: bool = False
    disks: tuple[GuestDisk, ...] = ()
    sysctl: dict[str, int | str] = {}
    modules: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _positive(cpus=self.cpus)
        if self.memory_mb < 192:
            raise ValueError(f"a guest needs at least 192 MB of memory, not {self.memory_mb}")
        if len({disk.name for disk in self.disks}) < len(self.disks):
            raise ValueError("two disks have the same name")
        if len(self.disks) > MAX_DISKS:
            raise ValueError(f"a guest takes at most {MAX_DISKS} disks")

    def describe(self) -> str:
        """What a reader of a report must know about where it was recorded."""
        cpus = f"{self.cpus} {'' if self.kvm else 'emulated '}CPU{'' if self.cpus == 1 else 's'}"
        disks = "".join(f"; its {disk.name} disk is {disk.model.describe()}" for disk in self.disks)
        return f"Recorded in a QEMU guest with {cpus} and {self.memory_mb:,} MB of memory{disks}."
