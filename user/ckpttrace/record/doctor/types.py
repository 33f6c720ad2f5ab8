"""What `doctor` found. The fields are the keys of its JSON."""

from dataclasses import dataclass
from typing import Literal

Area = Literal["install", "kernel", "server", "storage", "sql", "trial"]
Status = Literal["ok", "gap", "failed", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Check:
    """With a `gap` a recording works but shows less. With `failed` there is no recording."""

    area: Area
    name: str
    status: Status
    text: str
    fix: str | None = None


@dataclass(frozen=True, kw_only=True)
class Probe:
    """One attachment. `scope` is the kernel, every process of the server's binary, or the checkpointer."""

    scope: Literal["kernel", "server", "checkpointer"]
    kind: Literal["syscall", "fentry", "tracepoint", "uprobe", "usdt", "iterator"]
    name: str


@dataclass(frozen=True, kw_only=True)
class Examination:
    """`can_record` is true only after a trial recording, and null if none could be tried."""

    schema: int = 1
    version: str
    kernel: str
    machine: str
    can_record: bool | None
    checks: list[Check]
    attached: list[Probe] | None
