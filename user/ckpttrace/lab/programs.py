"""Run the system's programs, as root or as the server's user, and turn their failures into messages."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.record.processes import pids

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_PACKAGES = {
    "busybox": "busybox-static",
    "debugfs": "e2fsprogs",
    "depmod": "kmod",
    "dpkg-deb": "dpkg",
    "losetup": "mount",
    "mke2fs": "e2fsprogs",
    "mkfs.btrfs": "btrfs-progs",
    "mkfs.ext4": "e2fsprogs",
    "mkfs.xfs": "xfsprogs",
    "modprobe": "kmod",
    "nbdkit": "nbdkit nbdkit-plugin-python",
    "qemu-system-aarch64": "qemu-system-arm",
    "qemu-system-x86_64": "qemu-system-x86",
    "setpriv": "util-linux",
}


def find(program: str | Path) -> str:
    """The path of `program`, looked for in the sbin directories too."""
    found = shutil.which(program) or shutil.which(program, path=SYSTEM_PATH)
    if found is None:
        package = _PACKAGES.get(str(program))
        raise Problem(f"{program} is not installed", package and f"on Debian: sudo apt-get install {package}")
    return found


def as_user(user: pwd.struct_passwd, argv: Sequence[str | Path], on_orphan: str = "KILL") -> list[str]:
    """A command line that runs `argv` as `user`. It gets the signal `on_orphan` if this thread dies."""
    words = [find("setpriv"), f"--pdeathsig={on_orphan}"]
    if user.pw_uid != os.geteuid():
        words += [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--init-groups"]
    return [*words, "--", *map(str, argv)]


def run(
    argv: Sequence[str | Path],
    *,
    user: pwd.struct_passwd | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Path | str = "/",
    stdin: str = "",
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end and keep its output. It has its own session, so Ctrl-C does not reach it."""
    words = as_user(user, argv) if user else [find(argv[0]), *map(str, argv[1:])]
    done = subprocess.run(
        words,
        env=env,
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    if check and done.returncode != 0:
        said = last_lines(done.stderr or done.stdout)
        raise Problem(f"{Path(argv[0]).name} failed with exit code {done.returncode}:\n{said}")
    return done


@contextlib.contextmanager
def started(
    argv: Sequence[str], output: Path, env: Mapping[str, str] | None = None, errors: Path | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """A program that writes to `output`, and that ends with the block, as do the programs it started."""
    with output.open("ab") as out, (errors or output).open("ab") as err:
        process = subprocess.Popen(
            argv, env=env, cwd="/", stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
        )
    try:
        yield process
    finally:
        _kill_session(process.pid)
        process.wait()


def _kill_session(leader: int) -> None:
    """Kill a whole session. Its process group would not do: programs such as timeout start new groups."""
    killed: set[int] = set()
    while members := _session(leader) - killed:
        for pid in members:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        killed |= members


def _session(leader: int) -> set[int]:
    members = set()
    for pid in pids():
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(pid) == leader:
                members.add(pid)
    return members


def last_lines(text: str, count: int = 8) -> str:
    """The end of a program's output, indented to stand under a message."""
    return "\n".join(f"  {line}" for line in text.strip().splitlines()[-count:])
