"""What a few repeats can say: their middle, whether one strays, and whether two sets differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from ckpttrace.report.compare.types import Change, FigureRange, Run

# With fewer, the spread of the runs says little about chance.
FEWEST_RUNS = 3
# Of all pairs of runs, one from each side, this share must lean the same way. Up to 3 against 3, all must.
_AGREEING_PAIRS = 0.9
# An outlying run is this far from the median of the others: in their range, and as a share of that median.
_OUTLYING_RANGES = 3
_OUTLYING_SHARE = 0.25


@dataclass(frozen=True)
class Tolerance:
    """Two values are the same unless they differ by more than both `relative` and `absolute`.

    `noise` is the relative difference that chance can make, where there are too few runs to measure it.
    """

    relative: float = 0.1
    absolute: float = 0
    noise: float = 0

    def exceeded(self, one: float, other: float) -> bool:
        return abs(one - other) > max(self.absolute, self.relative * min(abs(one), abs(other)))


def run_name(run: Run, runs: Sequence[Run]) -> str:
    """The variant's name, with the number of the repeat if `runs` has several of that variant."""
    return f"{run.name} #{run.repeat}" if sum(other.name == run.name for other in runs) > 1 else run.name


def summarise(values: Sequence[float]) -> FigureRange | None:
    """None without values."""
    if not values:
        return None
    return FigureRange(median=median(values), min=min(values), max=max(values), runs=len(values))


def change(before: Sequence[float], after: Sequence[float], tolerance: Tolerance) -> Change | None:
    """How `after` differs from `before`, or None if either has no value."""
    if not before or not after:
        return None
    old, new = median(before), median(after)
    ratio = new / old if old else None
    if not tolerance.exceeded(old, new):
        return Change(ratio=ratio, verdict="same")
    agreeing = sum((b - a) * (new - old) > 0 for a in before for b in after)
    few = min(len(before), len(after)) < FEWEST_RUNS
    within_noise = few and not Tolerance(tolerance.noise).exceeded(old, new)
    if within_noise or agreeing < _AGREEING_PAIRS * len(before) * len(after):
        return Change(ratio=ratio, verdict="unclear")
    return Change(ratio=ratio, verdict="higher" if new > old else "lower")


def is_outlying(value: float, others: Sequence[float], tolerance: Tolerance) -> bool:
    """Whether `value` stands apart from the other repeats. Of two runs, neither can."""
    if len(others) < 2:
        return False
    middle = median(others)
    limit = max(_OUTLYING_RANGES * (max(others) - min(others)), _OUTLYING_SHARE * abs(middle))
    return abs(value - middle) > limit and tolerance.exceeded(value, middle)
