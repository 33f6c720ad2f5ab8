"""What a cause says about a delay, and which cause is the root when several explain the same one."""

from dataclasses import dataclass, field
from enum import IntEnum, auto

from ckpttrace.diagnosis.types import Cause, Confidence, HolderKind, Period


class Precedence(IntEnum):
    """The order of causes on one delay, from the root to its last effect.

    What makes a burst comes before the limit that the burst runs into, since a large enough burst saturates
    any disk. A limit comes first if someone configured it, or if the load was already spread out.
    """

    SESSION = auto()
    QUOTA = auto()
    NEIGHBOUR = auto()
    SEGMENTS = auto()
    CLIENTS_THROTTLED = auto()
    MANY_FILES = auto()
    UNSORTED = auto()
    SMALL_FLUSHES = auto()
    BACKENDS = auto()
    BACKLOG = auto()
    FREQUENT = auto()
    PAGE_IMAGES = auto()
    SEEKS = auto()
    CEILING_OF_STEADY_LOAD = auto()
    SMALL_REQUESTS = auto()
    SHARED_DISK = auto()
    CEILING_OF_BURST = auto()
    CHECKPOINTER_THROTTLED = auto()


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What one cause says about some harm. `at_most` caps its confidence, and `holder` corrects the kind.

    Its own `advice` replaces the cause's usual one.
    """

    cause: Cause
    summary: str
    evidence: list[str]
    figures: dict[str, float] = field(default_factory=dict)
    processes: list[str] = field(default_factory=list)
    at_most: Confidence = "proven"
    precedence: int = 0
    holder: HolderKind | None = None
    advice: str | None = None


@dataclass(frozen=True, kw_only=True)
class Chain:
    """The explanations of the same harm, the root first. If `lost_s` is unknown, `weight_s` ranks it."""

    explanations: list[Explanation]
    confidence: Confidence
    lost_s: float | None = None
    weight_s: float = 0
    by_checkpoint: bool = True
    checkpoints: list[int] = field(default_factory=list)
    periods: list[Period] = field(default_factory=list)
