"""Boot a guest, run one command in it, and leave nothing behind."""

import compileall
import os
import platform
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import ckpttrace
from ckpttrace.errors import Problem
from ckpttrace.lab import programs
from ckpttrace.lab.guest import images, initramfs, kernels, qemu
from ckpttrace.lab.guest.spec import Guest, GuestDisk, HardDisk

POLL_S = 0.1
NBDKIT_START_S = 30
# The guest mounts its own filesystems here, so a host folder under one of them cannot be shared.
OWN_FOLDERS = ("/dev", "/proc", "/run", "/sys")


@dataclass(frozen=True)
class Result:
    status: int  # as a shell reports it: 128 + N after signal N
    output: str  # standard output and error together
    release: str  # the guest's `uname -r`
    console: str  # the kernel's warnings and errors


def check_host(guest: Guest, root: Path | None = None) -> kernels.Kernel:
    """Raise a `Problem` if this machine cannot run `guest`. Fetches its kernel on first use."""
    if platform.machine() != "x86_64":
        raise Problem(
            f"a guest runs the host's own programs, and only x86-64 is supported, not {platform.machine()}"
        )
    if guest.kernel in kernels.ARM64 and root is None:
        raise Problem(
            f"the kernel {guest.kernel} cannot run the host's programs", f"choose {', '.join(kernels.SUITES)}"
        )
    needed = [qemu.BOARDS[kernels.architecture(guest.kernel)].program, "setpriv", "modprobe"]
    needed += ["mke2fs", "debugfs"] * any(disk.filesystem for disk in guest.disks)
    needed += ["nbdkit"] * any(isinstance(disk.model, HardDisk) for disk in guest.disks)
    for program in needed:
        programs.find(program)
    initramfs.static_busybox()
    if guest.kvm and not os.access("/dev/kvm", os.R_OK | os.W_OK):
        raise Problem(
            "KVM was asked for, but /dev/kvm is missing or not yours", "leave KVM off to emulate the CPU"
        )
    return kernels.kernel(guest.kernel)


def run_in_guest(
    guest: Guest,
    argv: Sequence[str | Path],
    *,
    shared: Path,
    root: Path | None = None,
    timeout_s: float = 600,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], object] | None = None,
) -> Result:
    """Run `argv` as root in a fresh guest, in the folder `shared`, the only one whose changes reach the host.

    `on_line` gets each line of output as it comes. A command that fails is a `Result`; a guest that fails,
    or is still running after `timeout_s`, is a `Problem`. The programs are the host's, or those under `root`,
    which must have a static /usr/bin/busybox.
    """
    shared = _shareable(Path(shared))
    kernel = check_host(guest, root)
    # The guest cannot keep the bytecode that it compiles, and compiles slowly.
    compileall.compile_dir(Path(ckpttrace.__file__).parent, quiet=2)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ckpttrace-guest-")))
        (folder / "control").mkdir()
        job = initramfs.job_script(guest, kernel, [str(word) for word in argv], shared, env or {})
        busybox = root / "usr/bin/busybox" if root else Path(initramfs.static_busybox())
        initramfs.build(folder / "initramfs", guest, kernel, job, busybox)
        backings = [stack.enter_context(_backing(disk, folder)) for disk in guest.disks]
        command = qemu.qemu_command(guest, kernel, folder, root or Path("/"), shared, backings)
        machine = stack.enter_context(_process(command, folder / "qemu.log"))
        _follow(machine, folder / "control/output", timeout_s, on_line)
        output, console = _text(folder / "control/output"), _text(folder / "console")
        if status := _text(folder / "control/status").strip():
            return Result(int(status), output, kernel.release, console)
        logs = [output, console, *map(_text, sorted(folder.glob("*.log")))]
        last_words = "".join(f"\n{programs.last_lines(log, 15)}" for log in logs if log.strip())
        if machine.returncode is None:
            raise Problem(f"the guest was still running after {timeout_s:g} s, and was stopped{last_words}")
        raise Problem(f"the guest (kernel {kernel.release}) stopped before its command ended{last_words}")


def _shareable(shared: Path) -> Path:
    shared = shared.resolve()
    if not shared.is_dir():
        raise Problem(f"{shared}, the folder to share with the guest, does not exist")
    if shared == Path("/") or any(shared.is_relative_to(own) for own in OWN_FOLDERS):
        raise Problem(
            f"{shared} cannot be shared, since the guest has its own", "choose a folder under /var/tmp"
        )
    return shared


@contextmanager
def _backing(disk: GuestDisk, folder: Path) -> Iterator[Path]:
    with images.image(disk) as image:
        if not isinstance(disk.model, HardDisk):
            yield image
            return
        socket, ready, log = (folder / f"disk-{disk.name}.{kind}" for kind in ("sock", "pid", "log"))
        with _process(qemu.nbdkit_command(disk.model, image, socket, ready), log) as server:
            deadline = time.monotonic() + NBDKIT_START_S
            while not ready.exists():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise Problem(
                        f"nbdkit could not serve disk {disk.name}:\n{programs.last_lines(_text(log), 5)}",
                        "check that nbdkit-plugin-python is installed",
                    )
                time.sleep(0.01)
            yield socket


@contextmanager
def _process(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """A child that ends with the block, or with this process however that dies."""
    with log.open("wb") as stream:
        child = subprocess.Popen(
            [programs.find("setpriv"), "--pdeathsig", "KILL", *command],
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
            process_group=0,  # Ctrl-C is for the caller to handle
        )
    try:
        yield child
    finally:
        child.kill()
        child.wait()


def _follow(
    machine: subprocess.Popen[bytes], output: Path, timeout_s: float, on_line: Callable[[str], object] | None
) -> None:
    """Pass on the output until QEMU exits or the time is up."""
    deadline = time.monotonic() + timeout_s
    output.touch()
    unfinished = b""
    with output.open("rb") as stream:
        while True:
            over = machine.poll() is not None or time.monotonic() > deadline
            *lines, unfinished = (unfinished + stream.read()).split(b"\n")
            if over and unfinished:
                lines.append(unfinished)
            if on_line is not None:
                for line in lines:
                    on_line(line.decode(errors="replace"))
            if over:
                return
            time.sleep(POLL_S)


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""
