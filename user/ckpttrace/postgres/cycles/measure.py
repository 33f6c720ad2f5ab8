"""Choose the cycles that stand for a server's load, from a trace or a log, and measure them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import fmean, median, median_high, mode

import numpy as np

from ckpttrace.postgres.checkpoint.bounds import find_checkpoints
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.cycles.curves import Curves, CycleWrites
from ckpttrace.postgres.cycles.forecast import Cycles, extended, unwritten
from ckpttrace.postgres.cycles.types import Basis, ImageSource, Trigger
from ckpttrace.postgres.log.summary import cause_of
from ckpttrace.postgres.relations import Names
from ckpttrace.postgres.settings import USUAL_PAGE_BYTES, page_bytes
from ckpttrace.trace.reader import Trace
from ckpttrace.units import SECOND, parse_bytes, parse_seconds

_MOST_CYCLES, _MOST_RELATIONS = 16, 20
_TRIGGERS: dict[str, Trigger] = {"time": "time", "wal": "wal", "requested": "requested"}
# A cycle that began before the recording counts if its size is within this share of the others'.
_TYPICAL = 0.2
# Cycles that wrote less than this share of the usual were outside the load.
_IDLE = 0.25
# The server's counters lag by up to a second, so over a few cycles they are this far off.
_COUNTERS_ERROR = 0.1
# A record without an image: its header, a block reference and a narrow row or key.
_RECORD_BYTES = 80
# The least, the usual and the most of a page that an image takes. It leaves out the page's free space.
PLAIN_IMAGE, _COMPRESSED_IMAGE = (0.6, 0.85, 1.0), (0.02, 0.35, 1.0)
_DEFAULT_TARGET = 0.9

Counters = tuple[float, float, float, float]


def trigger(checkpoint: Checkpoint) -> Trigger | None:
    """What ended a whole checkpoint's cycle. A restartpoint has none, since the primary makes its cycles."""
    usable = checkpoint.kind == "checkpoint" and checkpoint.complete and not checkpoint.lost_events
    return _TRIGGERS.get(cause_of(checkpoint.causes)) if usable and checkpoint.buffers is not None else None


def from_log(checkpoints: Sequence[Checkpoint], started_by: Trigger) -> Cycles | None:
    """The busier half of the cycles that one trigger ended."""
    found = [
        (each.server.distance_bytes, each.start_s - before.start_s, each)
        for before, each in pairwise(checkpoints)
        if trigger(each) == started_by and each.server and each.server.distance_bytes
        if before.start_s and each.start_s and each.start_s > before.start_s and trigger(before)
    ]
    busy = sorted(found, key=lambda cycle: cycle[0] / cycle[1])[len(found) // 2 :]
    if not busy:
        return None
    numbers = sorted(each.number for _, _, each in busy)
    return Cycles(
        basis=Basis(
            source="log", checkpoints=numbers, started_by=started_by, seconds=median(each[1] for each in busy)
        ),
        buffers=median(each.buffers or 0 for _, _, each in busy),
        wal_bytes=median(each[0] for each in busy),
        page_bytes=USUAL_PAGE_BYTES,
        completion_target=_DEFAULT_TARGET,
    )


def busiest_run(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """The consecutive checkpoints that wrote most. Requested ones are not mixed with the server's own."""
    runs = []
    for requested, group in groupby(checkpoints, lambda each: trigger(each) and trigger(each) == "requested"):
        if requested is not None:
            own = list(group)
            runs += [own[at : at + _MOST_CYCLES] for at in range(max(len(own) - _MOST_CYCLES, 0) + 1)]
    run = max(runs, key=lambda run: sum(each.buffers or 0 for each in run), default=[])
    sizes = [each.buffers or 0 for each in run]
    # Of two, the first may hold any amount of work from before the recording.
    usual = median_high(sizes[1:] or sizes or [0])
    loaded = [at for at, size in enumerate(sizes) if size > _IDLE * usual]
    return run[loaded[0] : loaded[-1] + 1] if loaded else []


def from_trace(trace: Trace, names: Names, run: Sequence[Checkpoint], settings: Mapping[str, str]) -> Cycles:
    """Measure the cycles that a `busiest_run` of a trace ended."""
    every, page = find_checkpoints(trace), page_bytes(trace)
    at = next(at for at, each in enumerate(every) if trace.epoch(each.start) == run[0].start_s)
    bounds = every[at : at + len(run)]
    # The index of the first cycle whose start was seen.
    whole = 0 if at and every[at - 1].start_seen else 1
    edges = [trace.start if whole else every[at - 1].start, *(each.start for each in bounds)]
    writes = CycleWrites(trace, names, edges[0], bounds, page)
    first = whole if _first_is_odd(writes) else 0
    curves, run, started_by = writes.curves(first), run[first:], mode(filter(None, map(trigger, run)))
    seconds = parse_seconds(settings.get("checkpoint_timeout", "")) if started_by == "time" else None
    wal_bytes = None
    if len(edges) > whole + 1:
        seconds = fmean(np.diff(edges[whole:])) / SECOND
        wal_bytes = fmean(writes.wal_bytes[whole:])
    paced_s = fmean((each.write_s or 0) * bool(each.paced) for each in run)
    cycles = Cycles(
        basis=Basis(
            source="trace", checkpoints=[c.number for c in run], started_by=started_by, seconds=seconds
        ),
        buffers=fmean(each.buffers or 0 for each in run),
        wal_bytes=wal_bytes,
        page_bytes=page,
        completion_target=float(settings.get("checkpoint_completion_target", _DEFAULT_TARGET)),
        curves=curves,
        writing_share=min(paced_s / seconds, 1) if seconds else 0,
        page_s=sum(map(_writing_s, run)) / (sum(_pages_sent(each, page) for each in run) or 1),
        shared_buffers=(parse_bytes(settings.get("shared_buffers", "")) or np.inf) / page,
    )
    return _with_images(cycles, curves, _counters(trace, edges[whole:]), settings)


def _first_is_odd(writes: CycleWrites) -> bool:
    """Whether the first cycle is unlike the rest. A load that only grows is not, if its WAL is as usual."""
    if len(writes.wal_bytes) < 2:
        return False
    pages, wal = (each[0] / (each[1:].mean() or 1) - 1 for each in (writes.pages(), writes.wal_bytes))
    return bool(pages > _TYPICAL or (pages < -_TYPICAL and abs(wal) > _TYPICAL))


def _writing_s(checkpoint: Checkpoint) -> float:
    """How long it would have taken with no naps."""
    working_s = checkpoint.phases and checkpoint.phases.working_s
    device_s = checkpoint.io and checkpoint.io.device_busy_s
    return max(working_s or 0, device_s or 0) if checkpoint.paced else checkpoint.total_s or 0


def _pages_sent(checkpoint: Checkpoint, page: int) -> float:
    """Its own pages, and those that others had left for its fsyncs."""
    return (checkpoint.buffers or 0) + ((checkpoint.io and checkpoint.io.inherited_bytes) or 0) / page


def _counters(trace: Trace, edges: Sequence[int]) -> Counters | None:
    """The bytes, page images and records that pg_stat_wal counted in the mean cycle between `edges`.

    The last is the images' bytes, which is NaN before PostgreSQL 19.
    """
    keys, rows = ("wal_bytes", "wal_fpi", "wal_records"), {}
    for note in trace.notes("sql"):
        counters = note.get("counters")
        if isinstance(counters, dict) and all(isinstance(counters.get(key), int) for key in keys):
            measured = counters.get("wal_fpi_bytes")
            values = [*(counters[key] for key in keys), measured if isinstance(measured, int) else np.nan]
            rows[note["time"]] = np.array(values, np.float64)
    if not rows or len(edges) < 2:
        return None
    first, last = (rows[min(rows, key=lambda time: abs(time - edge))] for edge in (edges[0], edges[-1]))
    size, images, records, image_bytes = map(float, (last - first) / (len(edges) - 1))
    return (size, images, records, image_bytes) if size > 0 and images >= 0 and records > 0 else None


def _with_images(
    cycles: Cycles, curves: Curves, counters: Counters | None, settings: Mapping[str, str]
) -> Cycles:
    """Divide the WAL into page images and records. A page that only got hint bits may have no image."""
    page, wal = cycles.page_bytes, cycles.wal_bytes
    least, usual, most = PLAIN_IMAGE if settings.get("wal_compression", "off") == "off" else _COMPRESSED_IMAGE
    pages = extended(curves.imaged, 1 + unwritten(curves, 1, cycles.writing_share))[1]
    images, size, records = pages * (settings.get("full_page_writes") != "off"), usual * page, None
    if counters and wal:
        counted_bytes, counted, records, image_bytes = counters
        # They differ from the trace by their lag, which WAL's volume corrects, or by the padding of switched
        # segments, which it must not.
        fewest, most_images = sorted([counted, counted * wal / counted_bytes])
        images = np.clip(images, fewest * (1 - _COUNTERS_ERROR), most_images * (1 + _COUNTERS_ERROR))
        if image_bytes > 0 and counted:
            least = most = image_bytes / counted / page
        size = np.clip((counted_bytes - records * _RECORD_BYTES) / (counted or 1), least * page, most * page)
    if wal:
        images = min(images, wal / (least * page))
        size = min(size, wal / (images or 1))
    each = curves.imaged[1] * images / (curves.imaged[1].sum() or 1)
    sources = [
        ImageSource(
            name=curves.relations[at].name,
            table=curves.relations[at].table,
            part=curves.relations[at].part,
            page_images=round(each[at]),
            wal_share=float(each[at] * size / wal) if wal else None,
        )
        for at in np.argsort(-each, kind="stable")[:_MOST_RELATIONS]
        if round(each[at])
    ]
    return replace(
        cycles,
        basis=replace(
            cycles.basis, image_share=float(images * size / wal) if wal else None, relations=sources
        ),
        image_scale=images / (pages or 1),
        image_bytes=size,
        records=records or ((wal or 0) - images * size) / _RECORD_BYTES,
    )
