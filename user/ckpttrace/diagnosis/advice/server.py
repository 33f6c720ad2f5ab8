"""The server that advice is for: its settings, its checkpoints and its cycles."""

from dataclasses import dataclass
from functools import cached_property
from statistics import median, mode

from ckpttrace.diagnosis.advice.types import Proposal
from ckpttrace.diagnosis.facts import Conditions
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.cycles.forecast import Cycles
from ckpttrace.postgres.cycles.measure import busiest_run, from_log, from_trace, trigger
from ckpttrace.postgres.cycles.types import Trigger
from ckpttrace.postgres.types import Recording
from ckpttrace.postgres.waits.observe import Observed

DEFAULT_TIMEOUT_S = 300


@dataclass(frozen=True)
class Server:
    """One recording of a report, or its logs if `seen` is None."""

    report: Report
    seen: Observed | None

    @cached_property
    def conditions(self) -> Conditions:
        if seen := self.seen:
            return Conditions(
                seen.settings, seen.limits, version=seen.trace.snapshots[-1].server.major or None
            )
        return Conditions({}, {}, version=self.report.log.newest_version if self.report.log else None)

    @cached_property
    def recording(self) -> Recording | None:
        return next(
            (each for each in self.report.recordings if self.seen and each.start_s == self.seen.start_s), None
        )

    @cached_property
    def traced(self) -> list[Checkpoint]:
        start, end = (self.seen.start_s, self.seen.end_s) if self.seen else (1, 0)
        return [
            c for c in self.report.checkpoints if c.source == "trace" and start <= (c.start_s or 0) <= end
        ]

    @cached_property
    def cycles(self) -> Cycles | None:
        """The trace's, unless it holds no whole cycle and a log does."""
        run = busiest_run(self.traced)
        traced = (
            from_trace(self.seen.trace, self.seen.names, run, self.seen.settings)
            if self.seen and run
            else None
        )
        if traced and traced.wal_bytes is not None:
            return traced
        triggers = list(filter(None, map(trigger, self.report.checkpoints)))
        usual: Trigger = "wal" if self.forced_by_wal else mode(triggers or ["time"])
        return from_log(self.report.checkpoints, usual) or traced

    @cached_property
    def forced_by_wal(self) -> bool:
        """Whether WAL started checkpoints more often than one bulk load would."""
        causes = [each.causes for each in self.report.checkpoints if each.kind == "checkpoint"]
        return sum("wal" in each for each in causes) >= max(2, len(causes) / 10)

    @cached_property
    def timeout_s(self) -> float:
        """checkpoint_timeout. A log shows it as the time between timed checkpoints."""
        known = self.conditions.amount("checkpoint_timeout")
        timed = None if known else from_log(self.report.checkpoints, "time")
        return known or (timed and timed.basis.seconds) or DEFAULT_TIMEOUT_S

    @cached_property
    def disk_bytes_per_s(self) -> float | None:
        """How fast the disk took the checkpoints' pages while it had any."""
        found = [
            c.io.bytes / c.io.device_busy_s for c in self.traced if c.io and c.io.bytes and c.io.device_busy_s
        ]
        return median(found) if found else None

    def setting(self, name: str, proposed: str, gain: str, price: str) -> Proposal:
        command = f"ALTER SYSTEM SET {name} = '{proposed}';"
        current = self.conditions.settings.get(name)
        return Proposal(
            setting=name, current=current, proposed=proposed, gain=gain, price=price, command=command
        )
