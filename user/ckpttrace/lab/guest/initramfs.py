"""The guest's first filesystem: busybox, the drivers that it needs, and its job."""

import gzip
import lzma
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab import programs
from ckpttrace.lab.guest.kernels import Kernel
from ckpttrace.lab.guest.qemu import disk_slot
from ckpttrace.lab.guest.spec import Guest, HardDisk
from ckpttrace.trace.blocks import zstd

_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".xz": lzma.decompress,
    ".gz": gzip.decompress,
    ".zst": zstd.decompress,
}
APPLETS = "cat cp env insmod ip ln mkdir mkfifo mount poweroff readlink sh sleep switch_root sysctl"
ROOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
BUS_MODULES = {
    "virtio": ("virtio_blk",),
    "nvme": ("nvme",),
    "nvme-multipath": ("nvme",),
    "scsi": ("virtio_scsi", "sd_mod"),
}
SCHEDULER_MODULES = {"bfq": "bfq", "kyber": "kyber_iosched"}
ENVIRONMENT = {"PATH": programs.SYSTEM_PATH, "HOME": "/root", "LANG": "C.UTF-8"}


def static_busybox() -> str:
    busybox = programs.find("busybox")
    if b"/ld-linux" in Path(busybox).read_bytes()[:4096]:
        raise Problem(
            f"{busybox} needs shared libraries, so no guest can boot from it", "install busybox-static"
        )
    return busybox


def job_script(
    guest: Guest, kernel: Kernel, argv: Sequence[str], shared: Path, env: Mapping[str, str]
) -> str:
    """The two shell functions that init.sh calls."""
    modules = f"/lib/modules/{kernel.release}"
    prepare = [
        ["share", "modules", modules, "ro,cache=loose"],
        ["share", "shared", str(shared), "cache=none"],
        *(["sysctl", "-qw", f"{key}={value}"] for key, value in guest.sysctl.items()),
    ]
    for index, disk in enumerate(guest.disks):
        rotational = str(int(isinstance(disk.model, HardDisk)))
        mount = [disk.filesystem, str(disk.mount_point)] if disk.filesystem else []
        prepare.append(["disk", disk.name, f"0000:00:{disk_slot(index)}", disk.scheduler, rotational, *mount])
    variables = [f"{key}={value}" for key, value in {**ENVIRONMENT, **env}.items()]
    job = [["cd", str(shared)], ["exec", "/usr/bin/env", "-i", *variables, *argv]]
    return "".join(
        f"{name}() {{\n" + "".join(f"{shlex.join(command)}\n" for command in commands) + "}\n"
        for name, commands in (("prepare", prepare), ("job", job))
    )


def build(target: Path, guest: Guest, kernel: Kernel, job: str, busybox: Path) -> None:
    tree = target.with_suffix(".tree")
    for folder in ("bin", "modules", "run/guest/bin"):
        (tree / folder).mkdir(parents=True)
    shutil.copy(busybox, tree / "run/guest/bin/busybox")
    (tree / "bin/busybox").symlink_to("/run/guest/bin/busybox")
    for applet in APPLETS.split():
        (tree / "run/guest/bin" / applet).symlink_to("busybox")
    shutil.copyfile(Path(__file__).with_name("init.sh"), tree / "run/guest/init")
    (tree / "run/guest/init").chmod(0o755)
    (tree / "init").symlink_to("run/guest/init")
    (tree / "run/guest/job.sh").write_bytes(os.fsencode(job))
    for order, module in enumerate(_module_files(guest, kernel)):
        (tree / f"modules/{order:03}-{module.name.partition('.')[0]}.ko").write_bytes(_uncompressed(module))
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    with target.open("wb") as archive:
        command = [static_busybox(), "cpio", "-o", "-H", "newc", "-R", "0:0"]
        done = subprocess.run(
            command, input=names, text=True, cwd=tree, stdout=archive, stderr=subprocess.PIPE
        )
    if done.returncode != 0:
        raise Problem(f"cannot write the guest's initramfs: {done.stderr.strip()}")
    shutil.rmtree(tree)


def _module_files(guest: Guest, kernel: Kernel) -> list[Path]:
    """The kernel modules for the initramfs, in loading order. The guest loads any other later, slowly."""
    wanted = [*ROOT_MODULES, *guest.modules]
    for disk in guest.disks:
        wanted += BUS_MODULES[disk.bus]
        wanted += filter(None, [disk.filesystem, SCHEDULER_MODULES.get(disk.scheduler)])
    tree = [f"--dirname={kernel.root}", f"--set-version={kernel.release}", f"--config={os.devnull}"]
    plan = programs.run(["modprobe", *tree, "--show-depends", "--all", "--", *wanted]).stdout
    steps = (line.removeprefix("insmod ").strip() for line in plan.splitlines() if line.startswith("insmod "))
    return [Path(step) for step in dict.fromkeys(steps)]


def _uncompressed(module: Path) -> bytes:
    """A module's bytes, decompressed here because the host is many times faster than an emulated CPU."""
    return _DECOMPRESS.get(module.suffix, bytes)(module.read_bytes())
