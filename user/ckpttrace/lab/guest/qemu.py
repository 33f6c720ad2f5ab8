"""The command lines of QEMU and nbdkit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ckpttrace.lab import programs
from ckpttrace.lab.guest.kernels import Kernel
from ckpttrace.lab.guest.spec import MB, CloudVolume, Guest, GuestDisk, HardDisk


@dataclass(frozen=True)
class Board:
    program: str
    machine: str
    emulated_cpu: str
    kernel_arguments: str


BOARDS = {
    "amd64": Board(
        "qemu-system-x86_64",
        "q35,sata=off,smbus=off",
        # x86-64-v2, which numpy's wheels need. Wider vector units are slower to emulate than to do without.
        "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt",
        # By default an emulated guest distrusts the TSC, and reads an emulated device for each timestamp.
        "console=ttyS0 no_timer_check tsc=reliable clocksource=tsc",
    ),
    # This CPU signs return addresses, in the instruction that a uprobe replaces. QEMU's own cipher is quick.
    "arm64": Board(
        "qemu-system-aarch64", "virt,gic-version=3", "max,pauth-impdef=on,sve=off", "console=ttyAMA0"
    ),
}
KERNEL_ARGUMENTS = (
    "quiet panic=-1 mitigations=off cryptomgr.notests init_on_alloc=0 "
    # QEMU keeps translated code by address, so random addresses would have each process translated anew.
    "norandmaps"
)


def disk_slot(index: int) -> str:
    """Each disk has a PCI function to itself, by which the guest finds it on any bus."""
    return f"{0x10 + index // 8:02x}.{index % 8}"


def qemu_command(
    guest: Guest, kernel: Kernel, folder: Path, root: Path, shared: Path, backings: Sequence[Path]
) -> list[str]:
    """`backings` has, for each disk, its image or the socket of the nbdkit that serves it."""
    board = BOARDS[kernel.architecture]
    command = [programs.find(board.program), "-nodefaults", "-no-user-config", "-no-reboot"]
    command += ["-display", "none", "-nic", "none", "-machine", board.machine]
    command += (
        ["-accel", "kvm", "-cpu", "host"]
        if guest.kvm
        else ["-accel", "tcg,thread=multi", "-cpu", board.emulated_cpu]
    )
    command += ["-smp", str(guest.cpus), "-m", str(guest.memory_mb), "-device", "virtio-rng-pci"]
    command += [
        "-kernel",
        str(kernel.image),
        "-initrd",
        str(folder / "initramfs"),
        "-append",
        f"{KERNEL_ARGUMENTS} {board.kernel_arguments}",
    ]
    command += [
        "-chardev",
        f"file,id=console,path={_escaped(folder / 'console')}",
        "-serial",
        "chardev:console",
    ]
    for tag, path, read_only in (
        ("host", root, "on"),
        ("modules", kernel.modules, "on"),
        ("shared", shared, "off"),
        ("control", folder / "control", "off"),
    ):
        share = (
            f"local,id={tag},path={_escaped(path)},security_model=none,multidevs=remap,readonly={read_only}"
        )
        command += ["-fsdev", share, "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]
    for index, (disk, backing) in enumerate(zip(guest.disks, backings, strict=True)):
        command += ["-drive", f"id=disk{index},if=none,format=raw,werror=report,{_drive(disk, backing)}"]
        command += _devices(disk, index)
    return command


def nbdkit_command(model: HardDisk, image: Path, socket: Path, pid_file: Path) -> list[str]:
    plugin = Path(__file__).with_name("nbdkit_plugin.py")
    return [
        programs.find("nbdkit"),
        *(
            "--foreground",
            "--unix",
            str(socket),
            "--pidfile",
            str(pid_file),
            "python",
            str(plugin),
            f"file={image}",
        ),
        f"turn_s={60 / model.rpm * model.slowdown}",
        f"track_seek_s={model.track_seek_ms / 1000 * model.slowdown}",
        f"full_seek_s={model.full_seek_ms / 1000 * model.slowdown}",
        f"bytes_per_s={model.megabytes_per_s * MB / model.slowdown}",
        f"cache_bytes={model.cache_mb * MB}",
        f"capacity_bytes={model.capacity_gb * 1024 * MB}",
    ]


def _drive(disk: GuestDisk, backing: Path) -> str:
    if isinstance(disk.model, HardDisk):
        return f"file.driver=nbd,file.server.type=unix,file.server.path={_escaped(backing)}"
    # The image is thrown away, and waiting for the host's own disk would add its noise to the model.
    drive = f"file.driver=file,file.filename={_escaped(backing)},file.locking=off,cache.no-flush=on"
    if isinstance(disk.model, CloudVolume):
        drive += f",throttling.iops-total={disk.model.iops}"
        drive += f",throttling.bps-total={max(1, round(disk.model.megabytes_per_s * MB))}"
    return drive


def _devices(disk: GuestDisk, index: int) -> list[str]:
    model = disk.model
    write_through = isinstance(model, CloudVolume) or (isinstance(model, HardDisk) and not model.cache_mb)
    medium = f"drive=disk{index},write-cache={'off' if write_through else 'on'}"
    drive = f"{medium},serial={disk.name}"
    slot = f"addr={disk_slot(index)},multifunction=on"
    if disk.bus == "nvme-multipath":
        return [
            *("-device", f"nvme-subsys,id=subsystem{index},nqn={disk.name}"),
            *("-device", f"nvme,id=nvme{index},{slot},serial={disk.name},subsys=subsystem{index}"),
            *("-device", f"nvme-ns,bus=nvme{index},{medium}"),
        ]
    if disk.bus == "nvme":
        return ["-device", f"nvme,{slot},{drive}"]
    if disk.bus == "scsi":
        controller = f"virtio-scsi-pci,id=scsi{index},{slot},num_queues=1"
        return ["-device", controller, "-device", f"scsi-hd,bus=scsi{index}.0,{drive}"]
    # If QEMU joined requests, the disk would serve fewer than the guest's trace shows.
    return ["-device", f"virtio-blk-pci,{slot},{drive},num-queues=1,request-merging=off"]


def _escaped(path: Path) -> str:
    return str(path).replace(",", ",,")
