"""What `report --json` prints for traces of directories. docs/any-program.md explains the causes."""

from dataclasses import dataclass, field
from typing import Literal

from ckpttrace.diagnosis.report import SCHEMA, Verdict
from ckpttrace.diagnosis.types import Confidence
from ckpttrace.directory.types import DirectoryRecording, Flush
from ckpttrace.kernel.quality import Quality
from ckpttrace.kernel.types import Device

Cause = Literal[
    "storage-error",
    "dirty-backlog",
    "dirty-throttling",
    "noisy-neighbour",
    "device-limit",
    "slow-device",
    "frozen-filesystem",
    "cpu-shortage",
    "memory-shortage",
    "unexplained",
]
HolderKind = Literal["program", "device", "filesystem", "cpu", "memory", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Holder:
    """The end of a chain of waits. With `cpu`, `memory` or `filesystem`, the name is of who used or froze it.

    `pid` is in the host's pid namespace, and is given if one process did most.
    """

    kind: HolderKind
    name: str | None = None
    pid: int | None = None


@dataclass(frozen=True, kw_only=True)
class Victim:
    """Threads of one name that waited for `seconds` in all. Their longest wait was in `call` on `path`.

    Those three are null for a wait outside any call. `kernel` is the commonest reason for their sleeps.
    """

    program: str
    thread: str
    pid: int | None
    threads: int
    seconds: float
    call: str | None
    path: str | None
    longest_s: float | None
    kernel: str | None


@dataclass(frozen=True, kw_only=True)
class Incident:
    """A time in which one holder held writers up. `lost_s` is the waiting beyond the usual of the worst hit.

    The first of the `victims` waited for the first entry of `chain`, and each entry for the next. `stack` is
    the kernel's, the innermost function first.
    """

    start_s: float
    seconds: float
    lost_s: float
    cause: Cause
    confidence: Confidence
    summary: str
    evidence: list[str]
    advice: str
    holder: Holder
    chain: list[str]
    stack: list[str]
    victims: list[Victim]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A cause, told by its worst incident. `processes` are the programs that held others up."""

    cause: Cause
    confidence: Confidence
    summary: str
    lost_s: float | None
    evidence: list[str]
    processes: list[str]
    advice: str


@dataclass(frozen=True, kw_only=True)
class BusyThread:
    """A writer's thread in the sample that --at chose. `call` is null outside any traced one."""

    program: str
    thread: str
    pid: int
    tid: int
    call: str | None
    status: str
    kernel: str | None
    stack: list[str]


@dataclass(frozen=True, kw_only=True)
class Instant:
    time_s: float
    threads: list[BusyThread]


@dataclass(frozen=True, kw_only=True)
class DirectoryReport:
    """Everything measured from traces of directories. An unknown value is null, never 0.

    `flushes` are up to a thousand of the `large_flushes`: the largest, and those with the slowest syncs.
    """

    schema: int = SCHEMA
    target: Literal["directories"] = "directories"
    verdict: Verdict = "unknown"
    verdict_reasons: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    instant: Instant | None = None
    recordings: list[DirectoryRecording]
    large_flushes: int
    flushes: list[Flush]
    devices: list[Device]
    quality: Quality
