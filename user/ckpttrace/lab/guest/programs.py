"""The host's programs that a guest needs."""

import os
import shutil
import subprocess
from pathlib import Path

from ckpttrace.errors import Problem

PACKAGES = {
    "busybox": "busybox-static",
    "debugfs": "e2fsprogs",
    "depmod": "kmod",
    "dpkg-deb": "dpkg",
    "mke2fs": "e2fsprogs",
    "modprobe": "kmod",
    "nbdkit": "nbdkit nbdkit-plugin-python",
    "qemu-system-x86_64": "qemu-system-x86",
    "setpriv": "util-linux",
}


def find(program: str) -> str:
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin")
    if path is None:
        raise Problem(
            f"a guest needs {program}, which is not installed", f"sudo apt-get install {PACKAGES[program]}"
        )
    return path


def run(program: str, *arguments: str | Path, stdin: str = "", cwd: Path | None = None) -> str:
    """The program's standard output; a `Problem` with its last words if it fails."""
    done = subprocess.run(
        [find(program), *arguments],
        input=stdin,
        cwd=cwd,
        env=os.environ | {"LC_ALL": "C"},
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    if done.returncode != 0:
        raise Problem(f"{program} failed: {tail(done.stderr, 3)}")
    return done.stdout


def tail(text: str, lines: int) -> str:
    return "\n".join(text.strip().splitlines()[-lines:])
