"""What the diagnosis concluded. docs/causes.md has a section for each cause."""

from dataclasses import dataclass, field
from typing import Literal

Cause = Literal[
    "storage-error",
    "dirty-backlog",
    "scattered-writes",
    "full-page-writes",
    "frequent-checkpoints",
    "dirty-throttling",
    "device-limit",
    "noisy-neighbour",
    "flush-overhead",
    "wal-contention",
    "wal-housekeeping",
    "backend-writes",
    "many-files",
    "hint-bits",
    "not-checkpoint",
    "waiting-for-checkpoint",
    "unexplained",
]
HolderKind = Literal[
    "checkpoint", "session", "program", "standby", "device", "filesystem", "cpu", "memory", "unknown"
]
Confidence = Literal["proven", "likely", "possible"]


@dataclass(frozen=True, kw_only=True)
class Period:
    """`start_s` is seconds since 1970."""

    start_s: float
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`cause` is the stable id: a report has at most one finding for each.

    `lost_s` is the seconds of lost progress that it explains, or null if that was not measured. A finding
    that is the `effect_of` another follows it, and explains some of the same seconds. `evidence` is
    sentences, and `figures` are the numbers in them. `processes` are the other programs that it names.
    """

    cause: Cause
    confidence: Confidence
    summary: str
    lost_s: float | None = None
    effect_of: Cause | None = None
    checkpoints: list[int] = field(default_factory=list)
    periods: list[Period] = field(default_factory=list)
    evidence: list[str]
    figures: dict[str, float] = field(default_factory=dict)
    processes: list[str] = field(default_factory=list)
    advice: str


@dataclass(frozen=True, kw_only=True)
class Holder:
    """The end of a chain of waits. With `cpu`, `memory` or `filesystem`, the name is of who used or froze it.

    `pid` is in the host's pid namespace, and is given if one process did most.
    """

    kind: HolderKind
    name: str | None = None
    pid: int | None = None
    user: str | None = None
    database: str | None = None


@dataclass(frozen=True, kw_only=True)
class IncidentWait:
    """The seconds that clients spent in a wait event, and the kernel's reason at the end of their chain."""

    event: str
    kernel: str | None
    seconds: float


@dataclass(frozen=True, kw_only=True)
class IncidentVictim:
    """The seconds that sessions waited in one statement. `query_id` is text, since it has 64 bits."""

    application: str | None
    user: str | None
    database: str | None
    query_id: str | None
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Incident:
    """A time in which one holder held clients up. A stall with two holders is two incidents.

    `lost_s` is the work not done, in seconds at the usual rate. `chain` is the commonest chain: the clients
    waited for its first entry, and each entry for the next. `stack` is the kernel's at its end, the innermost
    function first. `table` is the one that was locked, and `holder_query_id` the holder's latest statement.
    `failures` are the transactions that failed meanwhile. Clients that only failed have no chain or waits.
    `clients` is the most sessions that were at work. `effects` are the causes that followed from `cause`.
    """

    start_s: float
    seconds: float
    lost_s: float
    failures: int
    clients: int | None
    cause: Cause
    confidence: Confidence
    summary: str
    evidence: list[str]
    effects: list[Cause]
    advice: str
    holder: Holder
    holder_query_id: str | None
    table: str | None
    chain: list[str]
    stack: list[str]
    waits: list[IncidentWait]
    victims: list[IncidentVictim]


@dataclass(frozen=True, kw_only=True)
class InstantProcesses:
    """Processes of one application that were `doing` the same. `stack` is the kernel's, the innermost first.

    A trace without the kernel's samples has no `pids`, and its `count` is the mean over a second.
    """

    count: float
    pids: list[int]
    name: str
    user: str | None
    database: str | None
    query_id: str | None
    doing: str
    event: str
    kernel: str | None
    stack: list[str]


@dataclass(frozen=True, kw_only=True)
class InstantChain:
    """Clients of the application `name` waited for the first entry of `chain`, and each for the next."""

    name: str
    pids: list[int]
    chain: list[str]


@dataclass(frozen=True, kw_only=True)
class Instant:
    """The sample that --at chose. Idle processes are left out."""

    time_s: float
    processes: list[InstantProcesses]
    chains: list[InstantChain]
