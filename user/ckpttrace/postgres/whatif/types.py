"""Predictions made by replaying a checkpoint's pages in another order or under other settings."""

from dataclasses import dataclass, field
from typing import Literal

from ckpttrace.kernel.whatif.replay import Prediction


@dataclass(frozen=True, kw_only=True)
class Alternative:
    """Both orders under another dirty window (bytes) or checkpoint_flush_after (pages)."""

    setting: Literal["dirty_window", "checkpoint_flush_after"]
    value: int
    sorted: Prediction
    unsorted: Prediction


@dataclass(frozen=True, kw_only=True)
class WhatIf:
    """`error` is the replay's relative error on the order that really happened.

    `withheld` says why there is no prediction, when there is none.
    """

    sorted: Prediction
    unsorted: Prediction
    recorded_order: Literal["sorted", "unsorted"] | None = None
    error: float | None = None
    withheld: str | None = None
    window_bytes: int | None = None
    alternatives: list[Alternative] = field(default_factory=list)
