"""From recorded cycles to the cost of a longer one. docs/advice.md gives the method."""

import math
from dataclasses import dataclass

import numpy as np

from ckpttrace.postgres.cycles.curves import Curves
from ckpttrace.postgres.cycles.types import Basis, Bound, Interval
from ckpttrace.trace.table import Floats

# The startup process's CPU time for a record and for a page image. docs/cost-and-accuracy.md has their check.
_REPLAY_RECORD_S, _REPLAY_IMAGE_S = 1e-6, 8e-6
# max_wal_size leaves room for a cycle that is this much busier than the mean.
_HEADROOM = 1.25
# No range is narrower than the error that is allowed within the recording.
_ERROR = 0.15
# The lowest, the expected and the highest value.
Estimate = Floats


@dataclass(frozen=True, kw_only=True)
class Cycles:
    """The means of some cycles. A log has no `curves`, and one checkpoint alone no `wal_bytes`.

    `image_scale` makes page images of the pages in `curves.imaged`, and each takes `image_bytes` of WAL.
    `writing_share` is the part of a cycle that a paced write phase took, and `page_s` the time to write a
    page.
    """

    basis: Basis
    buffers: float
    wal_bytes: float | None
    page_bytes: int
    completion_target: float
    curves: Curves | None = None
    image_scale: float = 1
    image_bytes: float = 0
    records: float = 0
    writing_share: float = 0
    page_s: float = 0
    shared_buffers: float = math.inf

    def at(self, factor: float) -> Interval:
        """A cycle `factor` times as long."""
        seen = len(self.curves.distinct) - 1 if self.curves else 1
        buffers, pages, images, wal = (
            self._from_pages(self.curves, factor) if self.curves else self._bounds(factor)
        )
        if factor > 1 == seen:
            buffers[1] = pages[1] = images[1] = wal[1] = math.nan
        elif factor > seen:
            for each in (buffers, pages, images, wal):
                each[0], each[2] = min(each[0], each[1] * (1 - _ERROR)), max(each[2], each[1] * (1 + _ERROR))
        buffers = np.minimum(buffers, self.shared_buffers)
        if self._overtaken(factor) > _ERROR * buffers[1]:
            buffers[:2] = self.buffers / factor, math.nan
        recovery = factor * self.records * _REPLAY_RECORD_S + images * _REPLAY_IMAGE_S + pages * self.page_s
        recovery[np.isnan(wal)] = math.nan

        def bound(end: int) -> Bound | None:
            found = Bound(
                buffers=round(buffers[end]),
                page_images=_whole(images[end]),
                wal_bytes=_whole(wal[end]),
                recovery_s=_known(recovery[end]),
            )
            return found if factor > seen else None

        # A checkpoint starts once WAL reaches max_wal_size / (1 + checkpoint_completion_target).
        enough = wal[2 if factor > seen else 1] * (1 + self.completion_target) * _HEADROOM
        return Interval(
            factor=factor,
            seconds=self.basis.seconds and factor * self.basis.seconds,
            extrapolated=factor > seen,
            buffers=_whole(buffers[1]),
            pages_written=_whole(pages[1]),
            page_images=_whole(images[1]),
            wal_bytes=_whole(wal[1]),
            max_wal_size_bytes=_whole(enough),
            recovery_s=_known(recovery[1]),
            low=bound(0),
            high=bound(2),
        )

    def _overtaken(self, factor: float) -> float:
        """At most how many more buffers others evict before a slower checkpointer reaches them."""
        return (factor - 1) * self.writing_share / 2 * (self.curves.evicted if self.curves else 0)

    def _from_pages(self, curves: Curves, factor: float) -> tuple[Estimate, Estimate, Estimate, Estimate]:
        cycles = factor + unwritten(curves, 1, self.writing_share)
        images = extended(curves.imaged, cycles) * self.image_scale
        written = cycles - unwritten(curves, factor, self.writing_share)
        scale = self.buffers / (curves.dirty[1].sum() or 1)
        buffers = np.minimum(extended(curves.dirty, written) * scale, self.shared_buffers)
        by_others = factor * curves.evicted + extended(curves.displaced, factor) * scale
        pages = np.maximum(extended(curves.distinct, written), buffers + by_others)
        own_images = extended(curves.imaged, 1 + cycles - factor)[1] * self.image_scale
        records = math.nan if self.wal_bytes is None else self.wal_bytes - own_images * self.image_bytes
        return buffers, pages, images, factor * records + images * self.image_bytes

    def _bounds(self, factor: float) -> tuple[Estimate, Estimate, Estimate, Estimate]:
        """At best every cycle wrote the same pages, and at worst no two wrote the same one."""
        buffers, wal = np.array([1.0, 1.0, factor]) * self.buffers, float(self.wal_bytes or math.nan)
        saved = (factor - 1) * min(self.buffers * self.page_bytes, wal)
        unknown = np.full(3, math.nan)
        return buffers, unknown, unknown.copy(), factor * wal - np.array([saved, 0, 0])


def extended(curve: Floats, cycles: float) -> Estimate:
    """A curve's total at any length.

    Past its end, each relation's growth is expected to go on shrinking by its last ratio. It can neither turn
    negative nor speed up.
    """
    seen = len(curve) - 1
    if cycles <= seen:
        return np.full(3, np.interp(cycles, np.arange(seen + 1), curve.sum(axis=1)))
    growth, beyond = np.diff(curve, axis=0).clip(0), cycles - seen
    last, before = growth[-1], growth[max(seen - 2, 0)]
    ratio = (last / np.maximum(before, 1e-9)).clip(0, 1 - 1e-9)
    expected = last * ratio * (1 - ratio**beyond) / (1 - ratio)
    return np.array([curve[-1].sum() + more for more in (0, expected.sum(), last.sum() * beyond)])


def unwritten(curves: Curves, factor: float, writing_share: float) -> float:
    """The cycles' worth of changes that a paced checkpoint need not write.

    A page that the checkpoint before wrote late took the changes until then with it. It was logged whole
    all the same.
    """
    once, twice = (extended(curves.distinct, cycles)[1] for cycles in (factor, 2 * factor))
    again = np.clip(2 - twice / once, 0, 1) if once else 0
    return float(factor * again * writing_share / 2)


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _whole(value: float) -> int | None:
    return None if math.isnan(value) else round(value)
