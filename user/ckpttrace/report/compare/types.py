"""Runs side by side: what `compare --json` prints."""

from dataclasses import dataclass, field
from typing import Literal

from ckpttrace.diagnosis.report import SCHEMA, Report
from ckpttrace.diagnosis.types import Cause


@dataclass(frozen=True, kw_only=True)
class Run:
    """One repeat of the variant `name`.

    `conditions` are what a lab knows beyond the server's settings. `checkpoints` are the numbers of those
    that `figures` come from, and `outlying` names the figures in which it is far from the other repeats.
    """

    name: str
    repeat: int
    report: Report
    conditions: dict[str, str] = field(default_factory=dict)
    checkpoints: list[int] = field(default_factory=list)
    figures: dict[str, float | None] = field(default_factory=dict)
    outlying: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class FigureRange:
    """One figure over the `runs` repeats that have it, outlying ones included."""

    median: float
    min: float
    max: float
    runs: int


@dataclass(frozen=True, kw_only=True)
class Change:
    """`ratio` divides the medians, and is null if the one compared against is 0.

    The verdict is `same` if they are too close to matter, and `unclear` if it could be chance.
    """

    ratio: float | None
    verdict: Literal["higher", "lower", "same", "unclear"]


@dataclass(frozen=True, kw_only=True)
class Variant:
    """The runs of one name. `changes` are against the first variant, and null where either is unknown."""

    name: str
    runs: int
    figures: dict[str, FigureRange | None]
    changes: dict[str, Change | None]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Whether a variant helped. `better` and `worse` are figures that clearly moved, the weightiest first.

    `gone` and `new` are the causes that most runs of only one of the two have. The verdict is `unclear` if
    figures moved, but by no more than chance could make them.
    """

    verdict: Literal["better", "worse", "mixed", "same", "unclear"]
    better: list[str]
    worse: list[str]
    gone: list[Cause]
    new: list[Cause]


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """A variant against the earlier one that is most like it, and the settings in which they differ."""

    name: str
    against: str
    settings: list[str]
    changes: dict[str, Change | None]
    outcome: Outcome


@dataclass(frozen=True, kw_only=True)
class Setting:
    """A setting or condition that is not the same everywhere: its value in each variant, if known."""

    name: str
    values: list[str | None]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Runs side by side. The first variant is the baseline, and `warnings` are reasons for doubt.

    `commands` make a lab's runs again.
    """

    schema: int = SCHEMA
    experiment: str | None = None
    variants: list[Variant]
    contrasts: list[Contrast]
    settings: list[Setting]
    warnings: list[str]
    notes: list[str]
    runs: list[Run]
    commands: list[str] = field(default_factory=list)
