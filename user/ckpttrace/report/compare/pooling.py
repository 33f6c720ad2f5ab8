"""How `compare` makes one value of a figure from all the checkpoints of a run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.types import Recording
from ckpttrace.postgres.waits.types import Waits

# Which of a run's checkpoints a figure can be taken from:
#   whole     both ends were seen, so its times are right even if it lost events
#   lossless  it lost no event, so its shares are right even if only a part of it was seen
#   counted   both, so its amounts are right too
Among = Literal["whole", "lossless", "counted"]
Read = Callable[[Checkpoint], float | None]

# A 99th percentile of fewer WAL flushes would only be their maximum.
_FEWEST_FLUSHES = 100
# Fewer are the checkpoint's own, and no client's.
_FEWEST_COMMITS = 10
# checkpoint_timeout is at most a day, so a longer gap is a missing log.
_LONGEST_CYCLE_S = 86_401
_NOT_THE_SERVERS = ("neighbour", "recorder", "unknown", "copy")


@dataclass(frozen=True)
class RunSample:
    """A run's report, and those of its checkpoints that figures are taken from."""

    report: Report
    checkpoints: dict[Among, list[Checkpoint]]

    def singly(self) -> Iterator["RunSample"]:
        for each in self.checkpoints["counted"]:
            yield RunSample(self.report, {among: [each] for among in self.checkpoints})

    @cached_property
    def cycles(self) -> list[tuple[float, Checkpoint]]:
        """Each checkpoint that another followed, after the seconds between their starts."""
        spans = [(each.start_s, each.start_s + each.seconds) for each in self.report.recordings]
        found = [
            (after.start_s - each.start_s, each)
            for each, after in pairwise(self.report.checkpoints)
            if each.start_s and after.start_s and after.start_s > each.start_s and each.complete
            if "shutdown" not in each.causes and not after.forced_by_recorder
            if each.source == "log"
            or any(start <= each.start_s < after.start_s <= end for start, end in spans)
        ]
        return [cycle for cycle in found if cycle[0] <= _LONGEST_CYCLE_S]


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
    return max((f.max_s for f in flushes if f.count >= _FEWEST_COMMITS and f.max_s is not None), default=None)


def incidents(run: RunSample, _: object) -> float | None:
    return None if lost_s(run, _) is None else len(run.report.incidents)


def lost_s(run: RunSample, _: object) -> float | None:
    return sum(each.lost_s or 0 for each in judged) if (judged := _judged(run)) else None


def lost_percent(run: RunSample, _: object) -> float | None:
    return _quotient((100 * (each.lost_s or 0), each.busy_s) for each in _judged(run))


def throttled_percent(run: RunSample, _: object) -> float | None:
    sleeps = ((each.writeback.throttling, each.seconds) for each in run.report.recordings)
    return _quotient((100 * asleep.total_s, seconds) for asleep, seconds in sleeps if asleep)


def per_transaction(name: str) -> Pool:
    """The mean of a field of `waits` over the recordings, by their transactions."""

    def pool(run: RunSample, _: object) -> float | None:
        known = ((getattr(each.waits, name, None), _transactions(each)) for each in run.report.recordings)
        return _quotient((value * count, count) for value, count in known if value is not None)

    return pool


def written_per_transaction(run: RunSample, _: object) -> float | None:
    report = run.report
    counts = [_transactions(each) for each in report.recordings]
    own = [t.write_bytes for each in report.devices for t in each.traffic if t.label not in _NOT_THE_SERVERS]
    return sum(own) / sum(counts) if own and all(counts) and not report.quality.lost_events else None


def checkpoints_per_hour(run: RunSample, _: object) -> float | None:
    return _quotient((3600, seconds) for seconds, _each in run.cycles)


def cycle_rates(run: RunSample) -> list[float]:
    """Negated lengths, which rise with the rate and whose mean is what the rate is made from."""
    return [-seconds for seconds, _ in run.cycles]


def sync_percent(run: RunSample, _: object) -> float | None:
    return _quotient((100 * each.sync_s, seconds) for seconds, each in run.cycles if each.sync_s is not None)


def sync_shares(run: RunSample) -> list[float]:
    rate = checkpoints_per_hour(run, None) or 0
    return [each.sync_s * rate for _, each in run.cycles if each.sync_s is not None]


def _judged(run: RunSample) -> list[Waits]:
    every = (each.waits for each in run.report.recordings)
    return [waits for waits in every if waits and waits.lost_s is not None and waits.saw_events]


def _transactions(recording: Recording) -> float:
    each = recording.waits and recording.waits.wal_bytes_per_transaction
    return recording.wal.volume_bytes / each if each else 0


def _quotient(pairs: Iterable[tuple[float | None, float | None]]) -> float | None:
    """The sum of the first values over the sum of the second, from the pairs that have both."""
    known = [(above, below) for above, below in pairs if above is not None and below]
    return sum(above for above, _ in known) / sum(below for _, below in known) if known else None
