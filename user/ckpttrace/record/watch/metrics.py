"""The Prometheus metrics of one cluster. docs/watch.md lists them. Each label has a fixed set of values."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from ckpttrace.diagnosis.directory import types as directory
from ckpttrace.diagnosis.types import HolderKind
from ckpttrace.kernel.arrays import total
from ckpttrace.record.live.checkpoints import PHASE_NAMES
from ckpttrace.record.live.step import Step
from ckpttrace.record.live.types import OPERATIONS, TRIGGERS, LiveCheckpoint
from ckpttrace.units import SECOND

BOUNDS_S = (
    *(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05),
    *(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
)
_BOUNDS = np.array([round(bound * SECOND) for bound in BOUNDS_S])
_KINDS = ("checkpoint", "restartpoint")
# A checkpoint can have several causes, and counts under the first of these that it has.
_CAUSES = ("shutdown", "end-of-recovery", "wal", "time", "requested", "unknown")
_SERVER_COUNTERS = {
    "checkpoint_written_bytes": "Bytes that the checkpointer wrote to data files.",
    "checkpoints_abandoned": "Checkpoints that an error or a crash cut short.",
}
_DIRECTORY_COUNTERS = {"written_bytes": "Bytes written under the directories."}
_COUNTERS = {
    "events": "Events recorded.",
    "lost_events": "Events lost. While this rises, the other counts are too low.",
}
_DEVICE_COUNTERS = {
    "device_write_requests": "Write requests with data on the traced devices, whoever sent them.",
    "device_written_bytes": "Bytes in those requests.",
}
_SAVES = {"traces_saved": "Traces saved whole.", "save_failures": "Traces not saved, or cut short."}


class Metrics:
    """Of one cluster. Updated by one thread and scraped by others. What is unknown is left out."""

    def __init__(self, directories: bool = False) -> None:
        """With `directories`, there is nothing of checkpoints or WAL."""
        self._directories = directories
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._checkpoints: Counter[tuple[str, str]] = Counter()
        self._phase_s = dict.fromkeys(PHASE_NAMES, 0.0)
        self._buckets = {
            name: np.zeros(len(_BOUNDS) + 1, np.int64)
            for name in OPERATIONS
            if name != "wal_flush" or not directories
        }
        self._gauges: dict[str, float | None] = {}
        self._last: LiveCheckpoint | None = None
        self._stalled: dict[str, float] | None = None
        self._stalled_before: dict[str, float] = {}
        self._has_disks = False
        self._state: Mapping[str, Any] = {}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take what only the saving process knows: `server_up`, `phase`, `triggers` and the saves.

        With --all it also has `recording` and `recording_failures`.
        """
        with self._lock:
            self._state = state

    def end_trace(self) -> None:
        """The present is unknown until another trace begins, which adds to the same counters."""
        with self._lock:
            self._gauges, self._stalled_before = {}, self._stalled or {}

    def add(self, step: Step) -> None:
        with self._lock:
            self._counts.update(events=step.events, lost_events=step.lost)
            self._counts["checkpoint_" * (not self._directories) + "written_bytes"] += total(
                step.writes.bytes
            )
            self._has_disks = step.requests is not None
            if step.requests is not None:
                sizes = step.requests.bytes
                self._counts.update(device_write_requests=len(sizes), device_written_bytes=total(sizes))
            for name, rows in step.operations.items():
                places = np.searchsorted(_BOUNDS, rows.duration)
                self._buckets[name] += np.bincount(places, minlength=len(_BOUNDS) + 1)
                self._counts[name] += total(rows.duration)
            for checkpoint in step.ended:
                self._add_checkpoint(checkpoint)
            if (held := step.stalled_by_holder) is not None:
                self._stalled = dict(Counter(self._stalled_before) + Counter(held))
            self._gauges = {
                "open": int(step.unreturned.duration.max(initial=0)) / SECOND,
                "time": step.trace.epoch(step.trace.end),
            }

    def _add_checkpoint(self, checkpoint: LiveCheckpoint) -> None:
        for phase, seconds in checkpoint.phase_s.items():
            self._phase_s[phase] += seconds
        if checkpoint.abandoned:
            self._counts["checkpoints_abandoned"] += 1
            return
        other = "requested" if checkpoint.causes or checkpoint.start_seen else "unknown"
        self._checkpoints[checkpoint.kind, next((c for c in _CAUSES if c in checkpoint.causes), other)] += 1
        if checkpoint.start_seen:
            self._last = checkpoint

    def collect(self) -> list[Metric]:
        with self._lock:
            server = [] if self._directories else [*self._checkpointer(), *self._last_checkpoint()]
            return [*self._counters(), self._latencies(), *self._present(), *server, *self._recording()]

    def _recording(self) -> Iterator[Metric]:
        if "recording" in self._state:
            text = "Whether the cluster is being recorded."
            yield GaugeMetricFamily("ckpttrace_recording", text, self._state["recording"])
            text = "Times that its recording failed or could not begin."
            yield CounterMetricFamily("ckpttrace_recording_failures", text, self._state["recording_failures"])

    def _counters(self) -> Iterator[Metric]:
        own = _DIRECTORY_COUNTERS if self._directories else _SERVER_COUNTERS
        for name, text in (own | _COUNTERS | (_DEVICE_COUNTERS if self._has_disks else {})).items():
            yield CounterMetricFamily(f"ckpttrace_{name}", text, self._counts[name])
        for name, text in _SAVES.items():
            yield CounterMetricFamily(f"ckpttrace_{name}", text, self._state.get(name, 0))
        if self._stalled is not None:
            text = "Seconds in which clients or writers waited far more than usual."
            yield CounterMetricFamily("ckpttrace_stalled_seconds", text, sum(self._stalled.values()))
            family = CounterMetricFamily(
                "ckpttrace_held_seconds", "The same, by who held them up.", labels=["holder"]
            )
            for kind in get_args(directory.HolderKind if self._directories else HolderKind):
                family.add_metric([kind], self._stalled.get(kind, 0))
            yield family
        family = CounterMetricFamily("ckpttrace_triggers", "Triggers that fired.", labels=["trigger"])
        for trigger in (each for each in TRIGGERS if each != "slow-wal-flush" or not self._directories):
            family.add_metric([trigger], self._state.get("triggers", {}).get(trigger, 0))
        yield family

    def _latencies(self) -> Metric:
        text = "Duration of flushes." + " A WAL flush is a write plus its sync, not a commit." * (
            not self._directories
        )
        family = HistogramMetricFamily("ckpttrace_latency_seconds", text, labels=["operation"])
        bounds = [*(str(float(bound)) for bound in BOUNDS_S), "+Inf"]
        for name, counts in self._buckets.items():
            if name != "cache_flush" or self._has_disks:
                buckets = list(zip(bounds, counts.cumsum().tolist(), strict=True))
                family.add_metric([name], buckets, self._counts[name] / SECOND)
        return family

    def _present(self) -> Iterator[Metric]:
        yield from _known(
            ("longest_open_call_seconds", "Age of the oldest open write or sync.", self._gauges.get("open")),
            ("last_block_timestamp_seconds", "How far the trace has been read.", self._gauges.get("time")),
        )

    def _checkpointer(self) -> Iterator[Metric]:
        family = CounterMetricFamily("ckpttrace_checkpoints", "Checkpoints done.", labels=["kind", "cause"])
        for labels in ((kind, cause) for kind in _KINDS for cause in _CAUSES):
            family.add_metric(labels, self._checkpoints[labels])
        yield family
        text = "Time in each phase, added when a checkpoint ends."
        family = CounterMetricFamily("ckpttrace_checkpoint_phase_seconds", text, labels=["phase"])
        for phase, seconds in self._phase_s.items():
            family.add_metric([phase], seconds)
        yield family
        yield from _known(
            ("server_up", "Whether the server's checkpointer is running.", self._state.get("server_up"))
        )
        if "phase" in self._state:
            text = "1 for the phase of the running checkpoint."
            gauge = GaugeMetricFamily("ckpttrace_checkpoint_in_phase", text, labels=["phase"])
            for phase in PHASE_NAMES:
                gauge.add_metric([phase], phase == self._state.get("phase"))
            yield gauge

    def _last_checkpoint(self) -> Iterator[Metric]:
        if last := self._last:
            figures = (
                ("end_timestamp_seconds", "its end", last.end_s),
                ("duration_seconds", "its length", last.end_s - last.start_s),
                ("sync_seconds", "its sync phase", last.phase_s.get("sync")),
                ("longest_sync_seconds", "its slowest fsync", last.longest_sync_s),
                ("buffers", "buffers written", last.buffers),
                ("request_bytes", "its bytes per request", last.bytes_per_request),
                ("sequential_ratio", "its sequential share", last.sequential_share),
                ("merge_ratio", "its merge rate", last.merge_rate),
                ("peak_backlog_bytes", "the most written but unsent", last.peak_backlog_bytes),
            )
            yield from _known(
                *(
                    (f"last_checkpoint_{n}", f"The last whole checkpoint: {text}.", v)
                    for n, text, v in figures
                )
            )


def _known(*gauges: tuple[str, str, float | None]) -> Iterator[Metric]:
    return (
        GaugeMetricFamily(f"ckpttrace_{n}", text, value) for n, text, value in gauges if value is not None
    )
