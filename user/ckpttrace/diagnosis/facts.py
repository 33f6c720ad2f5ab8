"""What the diagnosis is given, and the questions about it that several causes ask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Period
from ckpttrace.kernel.stalls import runs
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.throughput.types import PhaseName, PhaseThroughput
from ckpttrace.trace.table import Bools
from ckpttrace.units import parse_bytes, parse_seconds

# Where no client was seen to wait, a cause must have taken this long to be a finding.
NOTICEABLE_S = 1.0
# The version with which each of these came, where a log can be older.
_SINCE = {"max_wal_size": 9.5, "min_wal_size": 9.5, "wal_compression": 9.5, "checkpoint_flush_after": 9.6}
_SINCE |= {"--wal-segsize": 11, "wal_recycle": 12, "lz4": 15}


@dataclass(frozen=True)
class Facts:
    """A report without findings, and what was observed in each of its recordings."""

    report: Report
    observed: Sequence[Observed]

    @property
    def serving(self) -> list[Checkpoint]:
        """The checkpoints that ran while the server accepted clients."""
        closed = {"shutdown", "end-of-recovery"}
        return [each for each in self.report.checkpoints if not closed & set(each.causes)]

    @property
    def logged(self) -> list[Checkpoint]:
        """The complete ones among `serving` that only a log shows."""
        return [each for each in self.serving if each.source == "log" and each.complete]

    def during(self, periods: Sequence[Period]) -> list[Checkpoint]:
        """The checkpoints that overlap any of the periods."""
        return [
            each
            for each in self.report.checkpoints
            if (span := span_of(each))
            and any(p.start_s < span[1] and p.start_s + p.seconds > span[0] for p in periods)
        ]

    def unattended(self, seen: Observed) -> list[Checkpoint]:
        """A recording's checkpoints that ran with too few clients to show whether they do harm."""
        found = []
        for each in self.serving:
            span = span_of(each)
            if each.source == "trace" and span and span[0] < seen.end_s and span[1] > seen.start_s:
                busy = seen.busy[samples_in(seen, *span)]
                if seen.waits.lost_s is None or busy.sum() <= len(busy) / 2:
                    found.append(each)
        return found

    def benchmark_in(self, phase: PhaseName) -> PhaseThroughput | None:
        """The benchmark's throughput during one phase of the checkpoints, if it was measured."""
        throughput = self.report.throughput
        phases = throughput.phases if throughput else []
        return next((each for each in phases if each.phase == phase and each.mean_tps is not None), None)


@dataclass(frozen=True)
class Conditions:
    """The server's settings and the kernel's limits, for advice. A log gives none.

    Unless a `checkpoint` took part, advice must not name its settings. The server is no newer than `version`.
    """

    settings: dict[str, str]
    limits: dict[str, int]
    checkpoint: bool = True
    version: float | None = None

    def has(self, feature: str) -> bool:
        """Whether the server may be new enough for a setting."""
        return self.version is None or self.version >= _SINCE[feature]

    @property
    def wal_limit(self) -> str:
        """The setting for the WAL that starts a checkpoint."""
        return self.now("max_wal_size" if self.has("max_wal_size") else "checkpoint_segments")

    def now(self, name: str) -> str:
        """A setting's name, with its value if that is known."""
        return f"{name} (now {self.settings[name]})" if name in self.settings else name

    def amount(self, name: str) -> float | None:
        return amount(self.settings.get(name))


def amount(shown: str | None) -> float | None:
    """A setting as SHOW gives it, in bytes or seconds."""
    size = parse_bytes(shown or "")
    return parse_seconds(shown or "") if size is None else size


def span_of(checkpoint: Checkpoint) -> tuple[float, float] | None:
    """The start and end of the part of a checkpoint that was seen, in seconds since 1970."""
    phases, seconds = checkpoint.phases, checkpoint.total_s
    if phases:
        seconds = phases.prepare_s + phases.write_s + phases.sync_s + phases.cleanup_s
    return None if checkpoint.start_s is None else (checkpoint.start_s, checkpoint.start_s + (seconds or 0))


def sync_seconds(checkpoint: Checkpoint) -> float:
    return checkpoint.phases.sync_s if checkpoint.phases else checkpoint.sync_s or 0


def sync_period(checkpoint: Checkpoint) -> list[Period]:
    """A list with the checkpoint's sync phase, or an empty one if its start is unknown."""
    phases = checkpoint.phases
    before = phases.prepare_s + phases.write_s if phases else checkpoint.write_s
    if checkpoint.start_s is None or before is None:
        return []
    return [Period(start_s=checkpoint.start_s + before, seconds=sync_seconds(checkpoint))]


def samples_in(seen: Observed, start_s: float, end_s: float) -> Bools:
    """Which samples overlap an interval given in seconds since 1970."""
    return (seen.epochs[1:] > start_s) & (seen.epochs[:-1] < end_s)


def periods_of(seen: Observed, chosen: Bools) -> list[Period]:
    """The periods that the runs of chosen samples cover."""
    epochs = seen.epochs.tolist()
    return [Period(start_s=epochs[r.start], seconds=epochs[r.stop] - epochs[r.start]) for r in runs(chosen)]


def client_seconds(seen: Observed) -> float:
    """The time that clients spent in statements, summed over them. 0 without wait events."""
    return float(np.nansum((seen.samples.active * seen.samples.seconds)[seen.busy])) * seen.waits.saw_events


def numbers(checkpoints: Sequence[Checkpoint]) -> list[int]:
    return [each.number for each in checkpoints]
