"""Measure a trace: its checkpoints, its disks and the recording as a whole."""

from dataclasses import dataclass, replace

from ckpttrace.kernel.devices import Devices
from ckpttrace.kernel.failures import Failures
from ckpttrace.kernel.quality import Quality, measure_quality
from ckpttrace.kernel.types import Device
from ckpttrace.kernel.writeback import WritebackSums
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.postgres.checkpoint.events import CheckpointEvents, gather
from ckpttrace.postgres.checkpoint.measure import measure_checkpoint, with_detail
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.devices import CHECKPOINT_LABEL, holds
from ckpttrace.postgres.quality import server_warnings
from ckpttrace.postgres.recording import Sums, measure_recording
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.settings import page_bytes
from ckpttrace.postgres.timeline import TimelineSums
from ckpttrace.postgres.types import Recording
from ckpttrace.postgres.wal import WalCalls
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Table

# The note that `record` is sending CHECKPOINT passes through two pipes, so it can be stamped up to this many
# nanoseconds after the checkpoint starts.
_NOTE_DELAY = 500_000_000


@dataclass(frozen=True, kw_only=True)
class TraceFigures:
    """The parts of a report that one trace gives."""

    recordings: list[Recording]
    checkpoints: list[Checkpoint]
    devices: list[Device]
    quality: Quality


def measure(trace: Trace, since_s: float | None = None, until_s: float | None = None) -> TraceFigures:
    """The figures of a trace, or of a part given in seconds since 1970."""
    scan = Scan(trace, since_s, until_s)
    measurer = Measurer(scan)
    scan.run(measurer)
    return measurer.report()


class Measurer:
    """The ScanConsumer that makes a trace's figures. Checkpoints at its edges are measured whole."""

    def __init__(self, scan: Scan, *, timeline: bool = True) -> None:
        self._scan, self._page_bytes = scan, page_bytes(scan.trace)
        self._sums, self._devices = Sums(scan), Devices(scan.trace, scan.start, scan.end)
        self._writeback = WritebackSums(scan.trace, scan.start, scan.end)
        self._failures = Failures(scan.trace, scan.start, scan.end, lambda file: scan.names[file].name)
        self._timeline = TimelineSums(scan.trace, scan.start, scan.end) if timeline else None
        self._latest: CheckpointEvents | None = None

    def add_calls(self, calls: Table, wal: WalCalls) -> None:
        self._sums.add_calls(calls, wal)
        self._failures.add_calls(calls)
        self._failures.add_short_writes(
            calls, self._page_bytes, lambda file: bool(self._scan.names[file].tablespace)
        )
        if self._timeline:
            self._timeline.add_wal(wal)

    def add_requests(self, requests: Table) -> None:
        self._writeback.add_requests(requests)
        self._devices.add(requests)
        self._failures.add_requests(requests)
        if self._timeline:
            self._timeline.add_requests(requests)

    def report(self, *, detailed: bool = True) -> TraceFigures:
        """Call this once, after the scan. Unless `detailed`, checkpoints lack what `detail` adds."""
        scan, devices = self._scan, self._devices
        trace, forced = scan.trace, _forced(scan.trace, scan.checkpoints)
        checkpoints, hidden, padded = [], 0, 0
        for index, bounds in enumerate(scan.checkpoints):
            if bounds.end >= scan.start and bounds.start <= scan.end:
                events = self._events(bounds)
                checkpoint = measure_checkpoint(trace, events, scan.names, index + 1, index in forced)
                checkpoints.append(with_detail(checkpoint, trace, events) if detailed else checkpoint)
                hidden += bool(events.hidden)
                padded += events.padded
                devices.charge(CHECKPOINT_LABEL, events.requests, events.own_bytes)
                if self._timeline:
                    self._timeline.add_checkpoint(events)
                del events
        warnings = server_warnings(trace, hidden, padded)
        quality = measure_quality(trace, scan.start, scan.end, devices.attributed_share(), warnings)
        timeline = self._timeline.measured(scan.flushes, scan.unreturned) if self._timeline else None
        recording = measure_recording(scan, self._sums, self._writeback.measured())
        return TraceFigures(
            recordings=[replace(recording, timeline=timeline, failures=self._failures.found())],
            checkpoints=checkpoints,
            devices=devices.measured([kind for kind, count in quality.lost_by_kind.items() if count], holds),
            quality=quality,
        )

    def detail(self, checkpoint: Checkpoint) -> Checkpoint:
        """Add the what-if and the positions of its writes to a checkpoint, if it is from this trace."""
        trace = self._scan.trace
        for bounds in self._scan.checkpoints:
            if checkpoint.source == "trace" and trace.epoch(bounds.start) == checkpoint.start_s:
                return with_detail(checkpoint, trace, self._events(bounds))
        return checkpoint

    def release(self) -> None:
        """Let go of the rows of the checkpoint that was measured last."""
        self._latest = None

    def _events(self, bounds: CheckpointBounds) -> CheckpointEvents:
        """A checkpoint's rows. Only the latest checkpoint's are kept, to bound memory."""
        if self._latest is None or self._latest.bounds is not bounds:
            scan, self._latest = self._scan, None
            self._latest = gather(scan.trace, bounds, scan.names, self._page_bytes, scan.unreturned)
        return self._latest


def _forced(trace: Trace, every: list[CheckpointBounds]) -> set[int | None]:
    """The indexes of the checkpoints that `record` itself asked for."""
    asked = [(i, bounds) for i, bounds in enumerate(every) if {"immediate", "wait"} <= set(bounds.causes)]
    return {
        next((i for i, bounds in asked if bounds.start >= note["time"] - _NOTE_DELAY), None)
        for note in trace.notes("forced")
    }
