"""What a tracer's processes and BPF programs have used, as the kernel counts it."""

import contextlib
import ctypes
import json
import os
import platform
import re
import struct
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab import programs
from ckpttrace.record.processes import family

_SYS_BPF = {"x86_64": 321, "aarch64": 280}
_BPF_ENABLE_STATS, _BPF_STATS_RUN_TIME = 32, 0
_PARTS = {"ckpttrace-recorder": "recorder", "live.worker": "analysis", "sql.child": "SQL", "": "command"}


@dataclass(frozen=True)
class Usage:
    """Nanoseconds of CPU by part of the tracer and by BPF program, and how often each program ran."""

    process_ns: Counter[str]
    program_ns: Counter[str]
    runs: Counter[str]

    def __sub__(self, earlier: "Usage") -> "Usage":
        return Usage(
            self.process_ns - earlier.process_ns,
            self.program_ns - earlier.program_ns,
            self.runs - earlier.runs,
        )

    @property
    def total_ns(self) -> int:
        return self.process_ns.total() + self.program_ns.total()


def system_call(number: int, *arguments: bytes | int) -> int:
    words = (each if isinstance(each, bytes) else ctypes.c_long(each) for each in arguments)
    if (result := ctypes.CDLL(None, use_errno=True).syscall(number, *words)) < 0:
        raise Problem(f"the kernel refused system call {number}: {os.strerror(ctypes.get_errno())}")
    return result


def bpf(command: int, request: bytes) -> int:
    return system_call(_SYS_BPF[platform.machine()], command, request, len(request))


@contextlib.contextmanager
def timed_programs() -> Iterator[None]:
    """Have the kernel time BPF programs, which slows them. It stops when the descriptor is closed."""
    with open(bpf(_BPF_ENABLE_STATS, struct.pack("I", _BPF_STATS_RUN_TIME)), "rb"):
        yield


@contextlib.contextmanager
def first_for_the_cpu() -> Iterator[None]:
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def parts(leaders: list[int]) -> dict[int, str]:
    """Each process under `leaders`, and which part of the tracer it is."""
    found = {}
    for member in (member for leader in leaders for member in family(leader)):
        words = Path(f"/proc/{member.pid}/cmdline").read_text()
        found[member.pid] = next(part for word, part in _PARTS.items() if word in words)
    return found


def cpu_ns(pid: int) -> int:
    return time.clock_gettime_ns(~pid << 3 | 2)  # the clock of a whole process, as clock_getcpuclockid has it


def _busy_s() -> float:
    """The CPU seconds that this machine has been busy, without those that its hypervisor has taken."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def during(seconds: float, processes: dict[int, str]) -> tuple[Usage, float]:
    """What a tracer uses in the next seconds, and the CPU seconds of the whole machine."""
    before, busy_s = usage(processes), _busy_s()
    time.sleep(seconds)
    return usage(processes) - before, _busy_s() - busy_s


def map_ids(processes: dict[int, str]) -> set[str]:
    return {number for pid in processes for number in re.findall(r"map_id:\s+(\d+)", _descriptors(pid))}


def usage(processes: dict[int, str]) -> Usage:
    used = Usage(Counter(), Counter(), Counter())
    for pid, part in processes.items():
        used.process_ns[part] += cpu_ns(pid)
    held = {int(number) for pid in processes for number in re.findall(r"prog_id:\s+(\d+)", _descriptors(pid))}
    for program in json.loads(programs.run(["bpftool", "--json", "prog", "show"]).stdout) if held else ():
        if program["id"] in held:
            used.program_ns[program.get("name", "")] += program.get("run_time_ns", 0)
            used.runs[program.get("name", "")] += program.get("run_cnt", 0)
    return used


def peak_megabytes(processes: dict[int, str]) -> Counter[str]:
    """Peak resident memory by part, and under `maps` what the BPF maps hold in the kernel."""
    found: Counter[str] = Counter()
    for pid, part in processes.items():
        found[part] += sum(map(int, re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())))
        maps = {
            number: size
            for size, number in re.findall(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", _descriptors(pid))
        }
        found["maps"] += sum(map(int, maps.values())) >> 10
    return Counter({part: kilobytes >> 10 for part, kilobytes in found.items()})


def _descriptors(pid: int) -> str:
    texts = []
    for path in Path(f"/proc/{pid}/fdinfo").glob("*"):
        with contextlib.suppress(OSError):
            texts.append(path.read_text())
    return "".join(texts)
