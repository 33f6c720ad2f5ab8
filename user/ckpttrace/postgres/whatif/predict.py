"""Replay a checkpoint's pages in file order and in buffer order, and under other settings.

docs/why-sorting-works.md gives the method.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from ckpttrace.kernel.whatif import flusher
from ckpttrace.kernel.whatif.replay import TOLERANCE, Layout, Prediction, Replay
from ckpttrace.kernel.whatif.windows import Batches, Windows, fixed
from ckpttrace.postgres.whatif import orders
from ckpttrace.postgres.whatif.inputs import RecordedCheckpoint
from ckpttrace.postgres.whatif.types import Alternative, WhatIf
from ckpttrace.trace.table import Ints

_DIRTY_WINDOWS = [megabytes << 20 for megabytes in (16, 64, 256, 1024, 4096, 16384, 65536)]
_FLUSH_AFTER = (0, 32, 256)
# The largest checkpoint_flush_after that PostgreSQL accepts, in pages.
_LARGEST_FLUSH_AFTER = 256
# The share of relations' pages that may lack a buffer id or a place on the disk.
_MOST_UNKNOWN = 0.05

_Cut = Callable[[Ints], Windows]
_Setting = tuple[Literal["dirty_window", "checkpoint_flush_after"], int, _Cut]


@dataclass(frozen=True)
class _Outcome:
    """One order under the recorded settings and under `others`. A page's window holds `window_pages`."""

    prediction: Prediction
    window_pages: int
    others: list[Prediction]


def withheld(reason: str) -> WhatIf:
    return WhatIf(sorted=Prediction(), unsorted=Prediction(), withheld=reason)


def predict(recorded: RecordedCheckpoint) -> WhatIf:
    """Predict both orders, unless replaying the real order misses the real request count by TOLERANCE."""
    pages, batches = recorded.pages, Batches(recorded)
    if reason := _obstacle(recorded, batches):
        return withheld(reason)
    cut, others = _recorded_cut(recorded, batches), _other_cuts(recorded, batches)
    layout = Layout(recorded)
    name: Literal["sorted", "unsorted"] | None = (
        "sorted"
        if orders.is_in_file_order(pages)
        else "unsorted"
        if orders.is_in_buffer_order(pages)
        else None
    )
    replay = Replay(layout, np.arange(pages.count))
    replayed, real = _replayed(replay, cut), len(recorded.requests.bytes)
    error = (replayed.prediction.requests or 0) / real - 1
    if abs(error) > TOLERANCE:
        reason = (
            f"replaying the order that really happened gives {replayed.prediction.requests:,} requests where "
            f"{real:,} were traced, which is off by more than {TOLERANCE * 100:.0f} %"
        )
        return WhatIf(
            sorted=Prediction(), unsorted=Prediction(), recorded_order=name, error=error, withheld=reason
        )

    # A replay of a large checkpoint takes hundreds of megabytes, so only one is held at a time.
    found = {name: _outcome(replay, cut, others, replayed)} if name else {}
    del replay
    by_file = found.get("sorted") or _outcome(Replay(layout, orders.file_order(pages)), cut, others)
    by_buffer = found.get("unsorted") or _outcome(Replay(layout, orders.buffer_order(pages)), cut, others)
    return WhatIf(
        sorted=by_file.prediction,
        unsorted=by_buffer.prediction,
        recorded_order=name,
        error=error,
        window_bytes=by_buffer.window_pages * pages.page_bytes,
        alternatives=[
            Alternative(setting=setting, value=value, sorted=in_file_order, unsorted=in_buffer_order)
            for (setting, value, _), in_file_order, in_buffer_order in zip(
                others, by_file.others, by_buffer.others, strict=True
            )
        ],
    )


def _replayed(replay: Replay, cut: _Cut) -> _Outcome:
    windows = cut(replay.order)
    sizes = np.bincount(windows.of_slot)
    return _Outcome(replay.predict(windows), int(sizes @ sizes) // len(replay.order), [])


def _outcome(replay: Replay, cut: _Cut, others: list[_Setting], known: _Outcome | None = None) -> _Outcome:
    """Replay one order under every setting. The outcome under the recorded one may be `known`."""
    predictions = [replay.predict(other(replay.order)) for _, _, other in others]
    return replace(known or _replayed(replay, cut), others=predictions)


def _obstacle(recorded: RecordedCheckpoint, batches: Batches) -> str | None:
    pages = recorded.pages
    relation = pages.tablespace >= 0
    count = np.count_nonzero(relation)
    if not count:
        return "it wrote no shared buffers"
    placed = np.bincount(recorded.extents.page, minlength=len(relation)) > 0
    if (unplaced := np.count_nonzero(relation & ~placed)) > _MOST_UNKNOWN * count:
        return f"{unplaced:,} of its {count:,} pages were not seen to reach a disk"
    if not len(recorded.requests.bytes):
        return "none of its requests was seen"
    if (unknown := np.count_nonzero(relation & (pages.buffer < 0))) > _MOST_UNKNOWN * count:
        return f"the shared buffer of {unknown:,} of its {count:,} pages is not known"
    if len(recorded.range_syncs) and batches.recorded_sizes.max() > _LARGEST_FLUSH_AFTER:
        return "sync_file_range covered only some of its pages, as when checkpoint_flush_after changes"
    return None


def _every(pages: int) -> _Cut:
    return lambda order: fixed(len(order), pages)


def _swept(recorded: RecordedCheckpoint, by: flusher.Flusher) -> _Cut:
    return lambda order: flusher.sweep_windows(
        recorded.pages, order, by, ascending=orders.is_in_file_order(recorded.pages, order)
    )


def _recorded_cut(recorded: RecordedCheckpoint, batches: Batches) -> _Cut:
    """The function that divides an order into windows in the way that the recorded checkpoint's were."""
    if recorded.direct:
        return _every(1)
    if len(recorded.range_syncs):
        return partial(batches.windows, batches.recorded_sizes)
    return _swept(recorded, flusher.from_passes(recorded))


def _other_cuts(recorded: RecordedCheckpoint, batches: Batches) -> list[_Setting]:
    """Likewise for other values of checkpoint_flush_after, and for three sizes of the dirty window.

    The largest of the three is the first that holds the whole checkpoint.
    """
    if recorded.direct:
        return []
    pages, slots = recorded.pages, recorded.pages.count
    batch = int(batches.recorded_sizes.max()) if len(recorded.range_syncs) else 0
    enough = int(np.searchsorted(_DIRTY_WINDOWS, slots * pages.page_bytes))
    return [
        *(
            (
                "checkpoint_flush_after",
                size,
                partial(batches.windows, batches.sizes_of(size))
                if size
                else _swept(recorded, flusher.from_limits(recorded)),
            )
            for size in _FLUSH_AFTER
            if size != batch
        ),
        *(
            ("dirty_window", size, _every(size // pages.page_bytes))
            for size in _DIRTY_WINDOWS[: enough + 1][-3:]
        ),
    ]
