"""One report as a set of figures that can be held against another's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.sequentiality import backward_share
from ckpttrace.postgres.checkpoint.types import Checkpoint, CheckpointIo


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


_AMOUNT = Tolerance()
_COUNT = Tolerance(0.05, noise=0.1)
_SHARE = Tolerance(0, 0.05)
_DENSITY = Tolerance(0.1, 0.005)
_TIME = Tolerance(noise=0.5)
_PHASE = Tolerance(0.1, 0.02, noise=0.5)
_SYNC = Tolerance(0.2, 0.02, noise=1)
_LATENCY = Tolerance(0.2, 0.001, noise=1)

# Every figure, by its JSON key. Amounts and times are for one checkpoint, on average.
TOLERANCES = {
    "checkpoints": _AMOUNT,
    "buffers": _AMOUNT,
    "write_s": _PHASE,
    "sync_s": _SYNC,
    "total_s": _PHASE,
    "total_s_per_buffer": _TIME,
    "longest_sync_s": _SYNC,
    "backward_call_share": _SHARE,
    "adjacent_call_share": _SHARE,
    "dirty_density": _DENSITY,
    "window_density": _DENSITY,
    "sweeps": Tolerance(0.2, 0.5),
    "backlog_at_sync_bytes": Tolerance(0.2, 2**20, noise=1),
    "pages_per_bio": _COUNT,
    "merge_rate": _SHARE,
    "requests": _COUNT,
    "requests_per_buffer": _COUNT,
    "bytes_per_request": _COUNT,
    "sequential_share": _SHARE,
    "adjacent_request_share": _SHARE,
    "seek_bytes": Tolerance(0.2),
    "device_busy_s": _PHASE,
    "wal_flush_p99_s": _LATENCY,
    "wal_flush_max_s": Tolerance(0.2, 0.01, noise=1),
    "mean_tps": Tolerance(0.05, noise=0.2),
    "stddev_tps": _TIME,
    "stalled_percent": Tolerance(0.1, 1, noise=0.5),
    "latency_ms": Tolerance(noise=0.2),
    "latency_stddev_p99_ms": Tolerance(0.2, noise=1),
    "latency_max_p99_ms": Tolerance(0.2, noise=1),
}


def comparable(report: Report) -> list[Checkpoint]:
    """The checkpoints that stand for a run.

    Traced ones go before those from a log, whole ones before partial ones, and those of a running
    server before those of its start or stop. Checkpoints that wrote nothing would only dilute the means.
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
    """Whether its figures cover all of it. A log's closing line does, even without the opening one."""
    return checkpoint.complete if checkpoint.source == "trace" else checkpoint.total_s is not None


def run_figures(report: Report) -> dict[str, float | None]:
    """Every figure of TOLERANCES, None where the report does not have it."""
    chosen = comparable(report)
    whole = list(filter(is_whole, chosen))
    found = _times(whole) | _order(_sound(chosen)) | _amounts(_sound(whole)) | _clients(report)
    return {key: found.get(key) for key in TOLERANCES}


def _sound(checkpoints: Sequence[Checkpoint]) -> list[CheckpointIo]:
    return [c.io for c in checkpoints if c.io and c.io.pages and not c.lost_events]


def _times(whole: Sequence[Checkpoint]) -> dict[str, float | None]:
    counted = [c for c in whole if not c.lost_events]
    return {
        "checkpoints": len(whole) or None,
        "buffers": _mean(c.buffers for c in counted),
        "write_s": _mean(c.write_s for c in whole),
        "sync_s": _mean(c.sync_s for c in whole),
        "total_s": _mean(c.total_s for c in whole),
        "total_s_per_buffer": _quotient((c.total_s, c.buffers) for c in counted),
        "longest_sync_s": _largest(c.longest_sync_s for c in whole),
    }


def _order(ios: Sequence[CheckpointIo]) -> dict[str, float | None]:
    """Shares and sizes, which hold for a part of a checkpoint too."""
    return {
        "backward_call_share": _weighted((backward_share(io.call_order), io.write_calls) for io in ios),
        "adjacent_call_share": _weighted(
            (io.call_order.adjacent_share, io.call_order.steps) for io in ios if io.call_order
        ),
        "dirty_density": _weighted((io.dirty_density, io.pages) for io in ios),
        "window_density": _weighted((io.window_density, io.pages) for io in ios),
        "pages_per_bio": _weighted((io.pages_per_bio, io.bios) for io in ios),
        "merge_rate": _quotient((io.merges, (io.merges or 0) + (io.requests or 0)) for io in ios),
        "bytes_per_request": _weighted((io.bytes_per_request, io.requests) for io in ios),
        "sequential_share": _weighted((io.sequential_share, io.pages) for io in ios),
        "adjacent_request_share": _weighted((io.adjacent_request_share, io.requests) for io in ios),
    }


def _amounts(ios: Sequence[CheckpointIo]) -> dict[str, float | None]:
    return {
        "sweeps": _weighted((io.sweeps, io.pages) for io in ios),
        "backlog_at_sync_bytes": _mean(io.backlog_at_sync_bytes for io in ios),
        "requests": _mean(io.requests for io in ios),
        "requests_per_buffer": _quotient((io.requests, io.pages) for io in ios),
        "seek_bytes": _mean(io.request_order.total_seek_bytes for io in ios if io.request_order),
        "device_busy_s": _mean(io.device_busy_s for io in ios),
    }


def _clients(report: Report) -> dict[str, float | None]:
    flushes = [recording.wal.flush for recording in report.recordings]
    found = {
        # With fewer flushes, or several recordings, there is no 99th percentile to give.
        "wal_flush_p99_s": flushes[0].p99_s if len(flushes) == 1 and flushes[0].count >= 100 else None,
        "wal_flush_max_s": _largest(flush.max_s for flush in flushes if flush.count >= 100),
    }
    if (t := report.throughput) is None:
        return found
    return found | {
        "mean_tps": t.mean_tps,
        "stddev_tps": t.stddev_tps,
        "stalled_percent": t.stalled_percent,
        "latency_ms": t.latency_ms,
        "latency_stddev_p99_ms": t.latency_stddev.p99_ms if t.latency_stddev else None,
        "latency_max_p99_ms": t.latency_max.p99_ms if t.latency_max else None,
    }


def _quotient(pairs: Iterable[tuple[float | None, float | None]]) -> float | None:
    """The sum of the first values over the sum of the second, from the pairs that have both."""
    known = [(above, below) for above, below in pairs if above is not None and below]
    return sum(above for above, _ in known) / sum(below for _, below in known) if known else None


def _weighted(pairs: Iterable[tuple[float | None, float | None]]) -> float | None:
    return _quotient((value * weight, weight) for value, weight in pairs if value is not None and weight)


def _mean(values: Iterable[float | None]) -> float | None:
    return _quotient((value, 1) for value in values)


def _largest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)
