"""How `compare` makes one value of a figure from all the checkpoints of a run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint

# Which of a run's checkpoints a figure can be taken from:
#   whole     both ends were seen, so its times are right even if it lost events
#   lossless  it lost no event, so its shares are right even if only a part of it was seen
#   counted   both, so its amounts are right too
Among = Literal["whole", "lossless", "counted"]
Read = Callable[[Checkpoint], float | None]

# A 99th percentile of fewer WAL flushes would only be their maximum.
_FEWEST_FLUSHES = 100


@dataclass(frozen=True)
class RunSample:
    """A run's report, and those of its checkpoints that figures are taken from."""

    report: Report
    checkpoints: dict[Among, list[Checkpoint]]


# Takes a run and the function that reads the figure's own field.
Pool = Callable[[RunSample, Callable[[Checkpoint | Report], float | None]], float | None]


def sample(report: Report) -> RunSample:
    chosen = comparable(report)
    whole = list(filter(is_whole, chosen))
    lossless, counted = ([each for each in some if not each.lost_events] for some in (chosen, whole))
    return RunSample(report, {"whole": whole, "lossless": lossless, "counted": counted})


def comparable(report: Report) -> list[Checkpoint]:
    """The checkpoints that represent a run.

    Traced ones are preferred to those from a log, whole ones to partial ones, and those of a running
    server to those of its start or stop. Checkpoints that wrote nothing would only dilute the means.
    """
    pool = [checkpoint for checkpoint in report.checkpoints if checkpoint.buffers]
    preferences: tuple[Callable[[Checkpoint], bool], ...] = (
        lambda c: c.source == "trace",
        is_whole,
        lambda c: not {"shutdown", "end-of-recovery"} & set(c.causes),
    )
    for preferred in preferences:
        pool = list(filter(preferred, pool)) or pool
    return pool


def is_whole(checkpoint: Checkpoint) -> bool:
    """Whether the figures cover all of a checkpoint. "checkpoint complete" in a log does by itself."""
    return checkpoint.complete if checkpoint.source == "trace" else checkpoint.total_s is not None


def mean(among: Among) -> Pool:
    return lambda run, read: _quotient((read(each), 1) for each in run.checkpoints[among])


def weighted(among: Among, by: Read, value: Read | None = None) -> Pool:
    """The mean with each checkpoint weighted `by` an amount. `value` reads a figure that has no field."""

    def pool(run: RunSample, read: Read) -> float | None:
        pairs = (((value or read)(each), by(each)) for each in run.checkpoints[among])
        return _quotient((known * weight, weight) for known, weight in pairs if known is not None and weight)

    return pool


def ratio(among: Among, numerator: Read, denominator: Read) -> Pool:
    """One amount summed over the checkpoints, divided by the sum of another."""
    return lambda run, _: _quotient((numerator(each), denominator(each)) for each in run.checkpoints[among])


def largest(run: RunSample, read: Read) -> float | None:
    return max((value for value in map(read, run.checkpoints["whole"]) if value is not None), default=None)


def as_reported(run: RunSample, read: Callable[[Report], float | None]) -> float | None:
    """For a figure that the report already gives for the whole run."""
    return read(run.report)


def wal_flush_p99(run: RunSample, _: object) -> float | None:
    """Unknown for several recordings, because percentiles cannot be combined."""
    flushes = [recording.wal.flush for recording in run.report.recordings]
    return flushes[0].p99_s if len(flushes) == 1 and flushes[0].count >= _FEWEST_FLUSHES else None


def wal_flush_max(run: RunSample, _: object) -> float | None:
    flushes = [recording.wal.flush for recording in run.report.recordings]
    return max((f.max_s for f in flushes if f.count >= _FEWEST_FLUSHES and f.max_s is not None), default=None)


def _quotient(pairs: Iterable[tuple[float | None, float | None]]) -> float | None:
    """The sum of the first values over the sum of the second, from the pairs that have both."""
    known = [(above, below) for above, below in pairs if above is not None and below]
    return sum(above for above, _ in known) / sum(below for _, below in known) if known else None
