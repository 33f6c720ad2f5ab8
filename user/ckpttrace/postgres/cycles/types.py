"""What a checkpoint cycle costs. A cycle runs from the start of one checkpoint to the start of the next."""

from dataclasses import dataclass, field
from typing import Literal

from ckpttrace.postgres.relations import Part

Trigger = Literal["time", "wal", "requested"]


@dataclass(frozen=True, kw_only=True)
class Bound:
    """One end of the range that a prediction lies in."""

    buffers: int
    page_images: int | None
    wal_bytes: int | None
    recovery_s: float | None


@dataclass(frozen=True, kw_only=True)
class Interval:
    """One cycle that is `factor` times as long as the recorded ones, at the same rate of transactions.

    `buffers` are the checkpointer's writes, and `pages_written` are everyone's. `recovery_s` estimates the
    time to replay `wal_bytes` and write its pages. An `extrapolated` one is longer than all that was
    recorded, and lies between `low` and `high`. If the inputs support only that range, its own figures are
    null. So is `buffers`, where others would evict many before a paced checkpoint reaches them.
    """

    factor: float
    seconds: float | None
    extrapolated: bool
    buffers: int | None
    pages_written: int | None
    page_images: int | None
    wal_bytes: int | None
    max_wal_size_bytes: int | None
    recovery_s: float | None
    low: Bound | None
    high: Bound | None


@dataclass(frozen=True, kw_only=True)
class ImageSource:
    """A relation's page images in one recorded cycle. `wal_share` takes them to be of the mean size."""

    name: str
    table: str | None
    part: Part | None
    page_images: int
    wal_share: float | None


@dataclass(frozen=True, kw_only=True)
class Basis:
    """The cycles that predictions come from. `image_share` of their WAL was page images."""

    source: Literal["trace", "log"]
    checkpoints: list[int]
    started_by: Trigger
    seconds: float | None
    image_share: float | None = None
    relations: list[ImageSource] = field(default_factory=list)
