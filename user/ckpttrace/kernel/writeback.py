"""The page cache on its way out: dirty limits, the flusher's passes, throttling and journal commits."""

from collections import Counter

import numpy as np

from ckpttrace.kernel.arrays import latency, total
from ckpttrace.kernel.probes import traced
from ckpttrace.kernel.requests import is_flushed
from ckpttrace.kernel.types import FlusherPasses, Writeback
from ckpttrace.trace.kinds import Kind, Reason, Span
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND


def limits_at(trace: Trace, time: int) -> dict[str, int]:
    """The kernel's dirty limits at a time, with the thresholds in bytes that resulted from them."""
    snapshot = trace.snapshot_at(time)
    limits = dict(snapshot.limits)
    if sample := trace.sample_near(time):
        limits["dirty_threshold_bytes"] = sample.dirty_threshold_bytes
        limits["background_threshold_bytes"] = sample.background_threshold_bytes
    if (share := limits.pop("cgroup_dirty_ppm", None)) is not None:
        for name in ("dirty_threshold_bytes", "background_threshold_bytes"):
            if whole := limits.get(name):
                limits[f"cgroup_{name}"] = whole * share // 1_000_000
    data = snapshot.roots[0]
    if data.max_ratio is not None and data.max_ratio < 100:
        limits["device_dirty_threshold_bytes"] = data.max_bytes
        limits["device_strict_limit"] = data.strict_limit
    return {name: value for name, value in limits.items() if value is not None}


class WritebackSums:
    """Measures writeback from `start` to `end`. Give it every request first, in any number of parts."""

    def __init__(self, trace: Trace, start: int, end: int) -> None:
        self._trace, self._start, self._end = trace, start, end
        self._flushed: Counter[int] = Counter()  # bytes that the flusher sent, by its reason

    def add_requests(self, requests: Table) -> None:
        sent = requests.where(is_flushed(requests))
        sent = sent[overlaps(sent, self._start, self._end)]
        for reason in np.unique(sent.reason).tolist():
            self._flushed[reason] += total(sent.bytes[sent.reason == reason])

    def measured(self) -> Writeback:
        trace, start, end, flushed = self._trace, self._start, self._end, self._flushed
        snapshot = trace.snapshot_at(end)
        spans = trace.table(Kind.SPAN, ["what", "reason", "amount"], start, end)
        passes = spans[(spans.what == Span.FLUSHER) & (spans.amount > 0)]
        dirty = [s.dirty_bytes for s in trace.samples if s.dirty_bytes is not None and start <= s.time <= end]
        flusher = [
            FlusherPasses(
                reason=Reason.word(reason).replace("_", " "),
                passes=total(passes.reason == reason),
                bytes=flushed[reason] if snapshot.disks else None,
                seconds=total(passes.duration[passes.reason == reason]) / SECOND,
            )
            for reason in sorted({*np.unique(passes.reason).tolist(), *flushed})
        ]
        throttling, commits = (
            latency(spans.duration[spans.what == what]) for what in (Span.THROTTLE, Span.COMMIT)
        )
        return Writeback(
            flusher=flusher if traced(snapshot, "writeback_start", "writeback_written") else None,
            throttling=throttling if traced(snapshot, "balance_dirty_pages") else None,
            journal_commits=commits if traced(snapshot, "jbd2_end_commit") else None,
            log_forces=total(spans.what == Span.LOG_FORCE) if traced(snapshot, "xfs_log_force") else None,
            peak_dirty_bytes=max(dirty, default=None),
        )
