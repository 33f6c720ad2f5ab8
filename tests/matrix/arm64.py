"""What an arm64 guest runs: Debian's programs, unpacked into a cache, and this checkout's, cross-compiled."""

import fcntl
import re
import shutil
import subprocess
from pathlib import Path

from ckpttrace.lab import debian, programs
from ckpttrace.lab.guest.kernels import cache_folder
from tests.support.paths import TOP

SUITE, MAJOR = "trixie", 17
BINDIR = Path(f"/usr/lib/postgresql/{MAJOR}/bin")
_PACKAGES = (
    *(
        "base-files",
        "bash",
        "busybox-static",
        "coreutils",
        "dash",
        "grep",
        "gzip",
        "libc-bin",
        "mount",
        "tar",
    ),
    *("util-linux", "fdisk", "tzdata", "e2fsprogs", "xfsprogs", "btrfs-progs", "lvm2", "mdadm"),
    *("cryptsetup-bin", "kmod", f"postgresql-{MAJOR}", f"postgresql-client-{MAJOR}"),
)
# Of their dependencies, only shared libraries are needed. These are for JIT and for scripts.
_UNUSED_LIBRARIES = ("libllvm", "libz3", "libperl", "libpython", "libjson-perl")


def root() -> Path:
    folder = cache_folder().with_name("roots") / f"{SUITE}-arm64"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        complete = folder / "complete"
        if not complete.exists() or complete.read_text().split() != list(_PACKAGES):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o755)
            _unpack(folder)
            complete.write_text("\n".join(_PACKAGES))
    return folder


def _unpack(folder: Path) -> None:
    with debian.archive(SUITE, architecture="arm64") as archive:
        plan = archive.apt_get("install", "--simulate", "--no-install-recommends", *_PACKAGES)
        needed = re.findall(r"^Inst ((?:lib|zlib)\S+)", plan, re.MULTILINE)
        libraries = {name for name in needed if not name.startswith(_UNUSED_LIBRARIES)}
        archive.unpack(folder, *libraries.union(_PACKAGES))
    # A server's user needs a name, and the host's clusters belong to one of the host's.
    for name in ("passwd", "group"):
        shutil.copy(f"/etc/{name}", folder / "etc")


def recorder() -> Path:
    programs.run(["make", "-C", TOP, "recorder", "ARCH=aarch64"])
    return TOP / "build/aarch64/bin/ckpttrace-recorder"


def made(target: str) -> Path:
    """Run `make TARGET` for arm64, and return the file that it names last."""
    command = [programs.find("make"), "-sC", str(TOP), target, "ARCH=aarch64"]
    return TOP / subprocess.check_output(command, text=True).splitlines()[-1]
