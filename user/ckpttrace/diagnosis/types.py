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
