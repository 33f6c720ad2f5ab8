"""Put the recorder and the lab's PostgreSQL kit into the wheel.

Without the compilers the wheel is one that only reads. CKPTTRACE_RECORDER names a recorder that is built
already, or is `none` to leave it out.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_KIT = ("patches", "scripts/build-postgres.sh")
# By the ELF header's machine number. These are the architectures that the BPF programs are written for.
_MACHINES = {62: "x86_64", 183: "aarch64"}
_USES_LIBRARIES = "".join(
    f"#include <{name}.h>\n" for name in ("bpf/libbpf", "gelf", "uthash", "zlib", "zstd")
)


class WheelHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install runs from the checkout, where `make` builds the recorder.
        self._scratch = tempfile.TemporaryDirectory(prefix="ckpttrace-wheel-")
        if version == "editable":
            return
        scratch, include = Path(self._scratch.name), build_data["force_include"]
        for path in _KIT:
            include[os.path.join(self.root, path)] = f"ckpttrace/lab/postgres_kit/{path}"
        given = os.environ.get("CKPTTRACE_RECORDER")
        reason = "CKPTTRACE_RECORDER was none" if given == "none" else None if given else _obstacle(scratch)
        if reason:
            self.app.display_warning(f"This ckpttrace will read but not record, since {reason}.")
            (scratch / "why").write_text(f"{reason} when it was built\n")
            include[str(scratch / "why")] = "ckpttrace/bin/no-recorder.txt"
            return
        recorder = Path(self.root, given) if given else _compile(self.root, scratch)
        machine = _machine(recorder)
        include[str(recorder)] = "ckpttrace/bin/ckpttrace-recorder"
        # The recorder is static, so any C library will do.
        build_data["tag"] = f"py3-none-manylinux_2_17_{machine}.musllinux_1_1_{machine}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _obstacle(scratch: Path) -> str | None:
    """Why no recorder can be built here. Each tool is tried: Ubuntu's bpftool may be only a stub."""
    if sys.platform != "linux" or os.uname().machine not in _MACHINES.values():
        return "the system was not Linux on x86-64 or arm64"
    bpftool = os.environ.get("BPFTOOL") or shutil.which("bpftool") or "/usr/sbin/bpftool"
    clang, cc = shlex.split(os.environ.get("CLANG", "clang")), shlex.split(os.environ.get("CC", "cc"))
    from_input = ["-xc", "-", "-o", str(scratch / "tried")]
    tries = [
        ("make", ["make", "--version"], ""),
        ("clang", [*clang, "-target", "bpf", "-c", *from_input], "int x;"),
        ("bpftool", [bpftool, "version"], ""),
        (
            "a C compiler with static libbpf, libelf, zstd, zlib and uthash",
            [*cc, "-static", *from_input, "-lbpf", "-lelf", "-lzstd", "-lz"],
            _USES_LIBRARIES + "int main(void) { return !bpf_program__attach_usdt(0, 0, 0, 0, 0, 0); }",
        ),
    ]
    lacking = [name for name, command, source in tries if not _works(command, source)]
    return f"{' and '.join(lacking)} {'were' if lacking[1:] else 'was'} missing" if lacking else None


def _works(command: list[str], source: str) -> bool:
    try:
        return not subprocess.run(command, input=source, capture_output=True, text=True).returncode
    except OSError:
        return False


def _compile(root: str, scratch: Path) -> Path:
    recorder = scratch / "ckpttrace-recorder"
    # A newer compiler's new warning is no reason to fail someone's installation.
    settings = [f"RECORDER_OUT={scratch}", "WARNINGS=-Wall", "RECORDER_LDFLAGS=-static -s"]
    make = ["make", "-C", root, "-f", "user/recorder/recorder.mk", f"-j{os.cpu_count() or 1}"]
    if subprocess.run([*make, *settings, str(recorder)]).returncode:
        sys.exit("The recorder did not compile; the cause is above. CKPTTRACE_RECORDER=none leaves it out.")
    return recorder


def _machine(recorder: Path) -> str:
    """The recorder's architecture, read from its ELF header because it may be cross-compiled."""
    header = recorder.read_bytes()[:20] if recorder.is_file() and os.access(recorder, os.X_OK) else b""
    machine = _MACHINES.get(int.from_bytes(header[18:], "little"))
    if not header.startswith(b"\x7fELF") or not machine:
        sys.exit(f"{recorder} is no executable for x86-64 or arm64. CKPTTRACE_RECORDER takes one, or none.")
    return machine
