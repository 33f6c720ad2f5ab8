"""What must hold before anything is started or created."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from ckpttrace.errors import Problem

BTF = Path("/sys/kernel/btf/vmlinux")
PACKAGED_RECORDER = Path(__file__).resolve().parent.parent / "bin" / "ckpttrace-recorder"
# Debian's secure_path: what sudo searches, whatever the user's PATH is.
_SUDO_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


def sudo_command(argv: Sequence[str], variables: Sequence[str] = ()) -> str:
    """The command line `argv` under sudo, which neither searches a virtualenv nor keeps `variables`."""
    program = [os.path.abspath(argv[0])]
    if os.path.basename(argv[0]) != "ckpttrace":
        program = [sys.executable, "-m", "ckpttrace"]
    elif os.path.dirname(program[0]) in _SUDO_PATH:
        program = ["ckpttrace"]
    keep = [f"--preserve-env={','.join(variables)}"] if variables else []
    return shlex.join(["sudo", *keep, *program, *argv[1:]])


def require_root() -> None:
    """Refuse to go on without root, giving the command to paste."""
    if os.geteuid() != 0:
        variables = sorted(name for name in os.environ if name.startswith("PG"))
        raise Problem(
            "recording needs root, to load BPF programs into the kernel",
            f"run: {sudo_command(sys.argv, variables)}",
        )


def require_btf() -> None:
    """Refuse a kernel that does not describe its own types."""
    if not BTF.exists():
        raise Problem(
            f"this kernel ({os.uname().release}) has no BTF type information: {BTF} is missing",
            "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, or in a container mount the host's /sys; "
            "meanwhile `ckpttrace report SERVER_LOG` needs no tracing",
        )


def find_recorder() -> str:
    """The recorder that came with the package, or else the one on PATH."""
    if os.access(PACKAGED_RECORDER, os.X_OK):
        return str(PACKAGED_RECORDER)
    # A relative entry would have root run a program from wherever it happens to stand.
    path = os.pathsep.join(entry for entry in os.get_exec_path() if os.path.isabs(entry))
    if found := shutil.which(PACKAGED_RECORDER.name, path=path):
        return found
    raise Problem(
        f"{PACKAGED_RECORDER.name} is neither in {PACKAGED_RECORDER.parent} nor on PATH",
        "build it by running `make` in the source directory",
    )
