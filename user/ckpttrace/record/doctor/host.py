"""Checks of the installation and the kernel."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.record.doctor.attempts import Probes
from ckpttrace.record.doctor.checks import failure
from ckpttrace.record.doctor.types import Check
from ckpttrace.record.preflight import find_recorder, require_btf
from ckpttrace.record.recorder import describe_exit
from ckpttrace.units import listing

_EVENT_SOURCES = Path("/sys/bus/event_source/devices")
_SYMBOLS = Path("/proc/kallsyms")
_LOCKDOWN = Path("/sys/kernel/security/lockdown")


def recorder() -> Check:
    """Whether the recorder is there and runs, which a noexec mount or another architecture prevents."""
    try:
        program = find_recorder()
    except Problem as problem:
        return failure("install", "recorder", problem)
    try:
        code = subprocess.run([program, "--help"], stdin=subprocess.DEVNULL, capture_output=True).returncode
        trouble = f"{program} {describe_exit(code)}" if code else None
    except OSError as error:
        trouble = f"cannot run {program}: {error.strerror}"
    if trouble:
        fix = "install a package built for this architecture, on a filesystem not mounted noexec"
        return failure("install", "recorder", Problem(trouble, fix))
    # Its whole path in an installation would not fit on a line.
    place = sys.prefix if Path(program).is_relative_to(sys.prefix) else Path(program).parent
    return Check(area="install", name="recorder", status="ok", text=f"The recorder in {place} runs.")


def accepted(probes: Probes, uprobe: bool = True) -> Check:
    kinds = Counter(each.kind for each in probes.attached)
    taken = [f"{kinds['syscall'] + kinds['tracepoint']} tracepoints", *["a uprobe"] * uprobe]
    taken += ["fentry on system calls"] * bool(kinds["fentry"])
    text = f"It loaded the BPF programs, and took {listing(taken)}."
    return Check(area="kernel", name="probes", status="ok", text=text)


def inspected_kernel() -> list[Check]:
    """Checks that need no root. They can show that recording is impossible, but not that it works."""
    return [_btf(), _uprobes(), _syscalls(), *_lockdown()]


def _btf() -> Check:
    try:
        require_btf()
    except Problem as problem:
        return failure("kernel", "btf", problem)
    return Check(area="kernel", name="btf", status="ok", text="It has BTF type information.")


def _uprobes() -> Check:
    present = (_EVENT_SOURCES / "uprobe").exists() if _EVENT_SOURCES.is_dir() else None
    return _feature("uprobes", "uprobes", "CONFIG_UPROBE_EVENTS", present, _EVENT_SOURCES)


def _syscalls() -> Check:
    symbols = _read(_SYMBOLS)
    # A container may mask the file, which then reads as empty.
    present = " perf_syscall_enter" in symbols if symbols else None
    return _feature("syscalls", "tracepoints on system calls", "CONFIG_FTRACE_SYSCALLS", present, _SYMBOLS)


def _feature(name: str, what: str, option: str, present: bool | None, source: Path) -> Check:
    if present is None:
        text = f"Whether it has {what} is unknown: {source} cannot be read."
        return Check(area="kernel", name=name, status="unknown", text=text)
    if present:
        return Check(area="kernel", name=name, status="ok", text=f"It has {what}.")
    return failure("kernel", name, Problem(f"It has no {what}.", f"boot a kernel built with {option}=y"))


def _lockdown() -> list[Check]:
    if "[confidentiality]" not in _read(_LOCKDOWN):
        return []
    text = "It is locked down for confidentiality, so BPF may not read its memory."
    fix = "boot with lockdown=integrity, which allows tracing"
    return [failure("kernel", "lockdown", Problem(text, fix))]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
