"""Statistics over a few repeats: their median and range, outliers, and whether two variants differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median, variance

from ckpttrace.report.compare.types import Change, FigureRange, Run

# With fewer runs, their spread says little about chance, so Tolerance.noise is used too.
FEWEST_RUNS = 3
UNLIKE_BUFFERS = 1.5
# This share of all pairs of runs, one from each variant, must differ in the direction of the medians.
_AGREEING_PAIRS = 0.9
# With too few runs but this many checkpoints, their spread decides: the means must be so many standard errors
# apart. Neighbouring checkpoints are alike, so that is more than the usual two.
_FEWEST_SAMPLES, _STANDARD_ERRORS = 10, 3
# An outlier is further from the others' median than this many times their range, and this share of it.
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
    """The median and the range of `values`, or None if there are none."""
    if not values:
        return None
    return FigureRange(median=median(values), min=min(values), max=max(values), runs=len(values))


def change(
    before: Sequence[float],
    after: Sequence[float],
    tolerance: Tolerance,
    samples: tuple[Sequence[float], Sequence[float]] = ((), ()),
) -> Change | None:
    """How `after` differs from `before`, or None if either has no value. `samples` are their checkpoints'."""
    if not before or not after:
        return None
    old, new = median(before), median(after)
    ratio = new / old if old else None
    if not tolerance.exceeded(old, new):
        return Change(ratio=ratio, verdict="same")
    agreeing = sum((b - a) * (new - old) > 0 for a in before for b in after)
    few = min(len(before), len(after)) < FEWEST_RUNS
    within_noise = few and not Tolerance(tolerance.noise).exceeded(old, new)
    if few and min(map(len, samples)) >= _FEWEST_SAMPLES:
        apart = (fmean(samples[1]) - fmean(samples[0])) * (1 if new > old else -1)
        within_noise = apart <= _STANDARD_ERRORS * sum(variance(each) / len(each) for each in samples) ** 0.5
    if within_noise or agreeing < _AGREEING_PAIRS * len(before) * len(after):
        return Change(ratio=ratio, verdict="unclear")
    return Change(ratio=ratio, verdict="higher" if new > old else "lower")


def resized(changes: Mapping[str, Change | None]) -> bool:
    """Whether the checkpoints of two variants wrote such unlike amounts that their times do not compare."""
    ratio = buffers.ratio if (buffers := changes.get("buffers")) else None
    return ratio is not None and not 1 / UNLIKE_BUFFERS <= ratio <= UNLIKE_BUFFERS


def is_outlying(value: float, others: Sequence[float], tolerance: Tolerance) -> bool:
    """Whether `value` is far from the other repeats. Of only two runs, neither can be called the outlier."""
    if len(others) < 2:
        return False
    middle = median(others)
    limit = max(_OUTLYING_RANGES * (max(others) - min(others)), _OUTLYING_SHARE * abs(middle))
    return abs(value - middle) > limit and tolerance.exceeded(value, middle)
