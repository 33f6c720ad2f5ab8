"""Filesystems on loop devices of our own, with their own I/O scheduler and dirty limit."""

import contextlib
import json
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab import programs

# Lazy initialisation would write in the background for minutes, into the measurements.
FILESYSTEMS = {
    "ext4": ["-q", "-b", "4096", "-T", "default", "-E", "lazy_itable_init=0,lazy_journal_init=0,nodiscard"],
    "xfs": ["-q", "-K"],
    "btrfs": ["-q", "-K"],
}
_MOUNT_OPTIONS = {"ext4": "noatime,no_prefetch_block_bitmaps"}
_IMAGE = "loop.img"
_UNDO = "undo.json"
_UNMOUNT_PATIENCE_S = 30


@dataclass(frozen=True)
class LoopDisk:
    """A mounted loop device. `path` is the mount point and `name` is as in /proc/diskstats."""

    path: Path
    name: str
    filesystem: str

    @property
    def device(self) -> Path:
        return Path("/dev", self.name)

    def set_scheduler(self, scheduler: str) -> None:
        offered = self._knob("queue/scheduler").read_text()
        names = offered.replace("[", "").replace("]", "").split()
        self._remember("queue/scheduler", offered.partition("[")[2].partition("]")[0] or "none")
        try:
            self._knob("queue/scheduler").write_text(scheduler)
        except OSError as error:
            raise Problem(
                f"this kernel has no I/O scheduler {scheduler}", f"it offers {', '.join(names)}"
            ) from error

    def set_dirty_limit(self, limit_bytes: int) -> None:
        """Hold this device's dirty pages to `limit_bytes`, whatever the rest of the host is doing."""
        require_dirty_limits()
        for knob in ("bdi/strict_limit", "bdi/max_ratio_fine", "bdi/min_ratio_fine"):
            self._remember(knob, self._knob(knob).read_text())
        try:
            self._knob("bdi/min_bytes").write_text("0")
            self._knob("bdi/max_bytes").write_text(str(limit_bytes))
            # Without a floor, the device's share shrinks whenever another device is busier.
            self._knob("bdi/min_ratio_fine").write_text(self._knob("bdi/max_ratio_fine").read_text())
        except OSError as error:
            raise Problem(
                f"the kernel refused a dirty limit of {limit_bytes >> 20} MB for {self.name}",
                "a device's limit must be below the host's, which vm.dirty_ratio or vm.dirty_bytes sets",
            ) from error
        self._knob("bdi/strict_limit").write_text("1")

    def stats(self) -> list[int]:
        """The device's row of /proc/diskstats, from the reads on."""
        return [int(field) for field in self._knob("stat").read_text().split()]

    def settle(self) -> None:
        """Write out everything, and wait until the device is idle."""
        programs.run(["sync", "--file-system", self.path])
        if self.filesystem == "xfs":
            # A sync only logs XFS's metadata, which is then written up to 30 s later. A freeze writes it.
            try:
                programs.run(["fsfreeze", "--freeze", self.path])
            finally:
                programs.run(["fsfreeze", "--unfreeze", self.path], check=False)
        before = None
        while (now := self.stats()) != before:
            before = now
            time.sleep(0.1)

    def _knob(self, name: str) -> Path:
        return Path("/sys/block", self.name, name)

    def _remember(self, knob: str, value: str) -> None:
        """Save a sysfs setting's old value in a file, for `_release` to restore.

        A loop device keeps its settings after it is detached, and the file outlives a lab that is killed.
        """
        undo = self.path.parent / _UNDO
        saved = json.loads(undo.read_text()) if undo.exists() else {}
        undo.with_suffix(".new").write_text(json.dumps({**saved, knob: saved.get(knob, value)}))
        undo.with_suffix(".new").replace(undo)


@contextlib.contextmanager
def loop_disk(
    parent: Path,
    filesystem: str = "ext4",
    *,
    size_bytes: int = 2 << 30,
    scheduler: str | None = None,
    dirty_limit_bytes: int | None = None,
) -> Iterator[LoopDisk]:
    """A new, quiet filesystem in a sparse image under the workspace `parent`."""
    if os.geteuid() != 0:
        raise Problem("loop devices need root", "run it with sudo")
    folder = Path(tempfile.mkdtemp(prefix="disk-", dir=parent)).resolve()
    folder.chmod(0o711)
    image, mount_point = folder / _IMAGE, folder / "mnt"
    try:
        image.touch(mode=0o600)
        os.truncate(image, size_bytes)
        mount_point.mkdir()
        programs.run([f"mkfs.{filesystem}", *FILESYSTEMS[filesystem], image])
        device = programs.run(["losetup", "--find", "--show", image]).stdout.strip()
        disk = LoopDisk(mount_point, Path(device).name, filesystem)
        if scheduler:
            disk.set_scheduler(scheduler)
        options = _MOUNT_OPTIONS.get(filesystem, "noatime")
        programs.run(["mount", "-t", filesystem, "-o", options, disk.device, mount_point])
        mount_point.chmod(0o755)
        if dirty_limit_bytes:
            disk.set_dirty_limit(dirty_limit_bytes)
        disk.settle()
        yield disk
    finally:
        _release(folder)


def require_dirty_limits() -> None:
    if not any(Path("/sys/class/bdi").glob("*/max_bytes")):
        raise Problem(
            "this kernel has no dirty limit per device, which came in Linux 6.2",
            "add --guest, where the lab can set the limit for the whole guest",
        )


def release_all(parent: Path) -> None:
    """Release whatever `loop_disk` left directly under `parent`."""
    for image in parent.glob(f"disk-*/{_IMAGE}"):
        _release(image.parent)


def _release(folder: Path) -> None:
    image, mount_point, undo = folder / _IMAGE, folder / "mnt", folder / _UNDO
    deadline = time.monotonic() + _UNMOUNT_PATIENCE_S
    while mount_point.is_mount():
        # A server that is exiting keeps its files open for a moment, so umount is retried.
        if programs.run(["umount", mount_point], check=False).returncode:
            if time.monotonic() > deadline:
                raise Problem(f"{mount_point} is still in use", "end what uses it; the next lab removes it")
            time.sleep(0.1)
    # Ask which device backs our image now: one that was noted earlier may since be someone else's.
    listing = programs.run(["losetup", "--noheadings", "--output=NAME", "--associated", image])
    for device in listing.stdout.split():
        for knob, value in reversed(json.loads(undo.read_text()).items() if undo.exists() else ()):
            Path("/sys/block", Path(device).name, knob).write_text(value)
        programs.run(["losetup", "--detach", device])
    undo.unlink(missing_ok=True)
    image.unlink(missing_ok=True)
