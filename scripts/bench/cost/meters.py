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


@contextlib.contextmanager
def timed_programs() -> Iterator[None]:
    """Have the kernel time BPF programs, which slows them. It stops when the descriptor is closed."""
    request = struct.pack("I", _BPF_STATS_RUN_TIME)
    libc = ctypes.CDLL(None, use_errno=True)
    fd = libc.syscall(_SYS_BPF[platform.machine()], _BPF_ENABLE_STATS, request, len(request))
    if fd < 0:
        raise Problem(f"the kernel will not time BPF programs: {os.strerror(ctypes.get_errno())}")
    try:
        yield
    finally:
        os.close(fd)


def parts(leaders: list[int]) -> dict[int, str]:
    """Each process under `leaders`, and which part of the tracer it is."""
    found = {}
    for member in (member for leader in leaders for member in family(leader)):
        words = Path(f"/proc/{member.pid}/cmdline").read_text()
        found[member.pid] = next(part for word, part in _PARTS.items() if word in words)
    return found


def cpu_ns(pid: int) -> int:
    return time.clock_gettime_ns(~pid << 3 | 2)  # the clock of a whole process, as clock_getcpuclockid has it


def machine_s() -> tuple[float, float]:
    """The CPU seconds that this machine has been busy, and those that its hypervisor has taken from it."""
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    ticks = os.sysconf("SC_CLK_TCK")
    return (user + nice + system + irq + softirq) / ticks, steal / ticks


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
