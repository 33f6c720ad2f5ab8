"""Checks made before anything is started or created: root, BTF and the recorder program."""

import os
import shutil
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.record.sudo import NeedsRoot

BTF = Path("/sys/kernel/btf/vmlinux")
PACKAGED_RECORDER = Path(__file__).resolve().parent.parent / "bin" / "ckpttrace-recorder"
# The build leaves this in the recorder's place, saying why it made none.
_WHY_NO_RECORDER = PACKAGED_RECORDER.with_name("no-recorder.txt")


def require_root() -> None:
    """Raise NeedsRoot without root. A missing recorder is reported first, to spare a useless sudo prompt."""
    if os.geteuid() != 0:
        find_recorder()
        raise NeedsRoot("recording needs root, to load BPF programs into the kernel")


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
    if PACKAGED_RECORDER.exists():
        return str(PACKAGED_RECORDER)
    # Relative entries of PATH are skipped: root must not run a program from the working directory.
    path = os.pathsep.join(entry for entry in os.get_exec_path() if os.path.isabs(entry))
    if found := shutil.which(PACKAGED_RECORDER.name, path=path):
        return found
    if _WHY_NO_RECORDER.exists():
        raise Problem(
            f"this ckpttrace can read but not record, since {_WHY_NO_RECORDER.read_text().strip()}",
            "install the .deb or a platform wheel, or build again where `scripts/setup.sh build` has run, "
            "with `pip install --force-reinstall --no-cache-dir`",
        )
    raise Problem(
        f"{PACKAGED_RECORDER.name} is neither in {PACKAGED_RECORDER.parent} nor on PATH",
        "build it by running `make` in the source directory",
    )
