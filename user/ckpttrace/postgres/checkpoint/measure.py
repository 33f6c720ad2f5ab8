"""Measure one checkpoint."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from ckpttrace.kernel.arrays import total
from ckpttrace.kernel.layers import measure_io, measure_latency
from ckpttrace.postgres.checkpoint import files, server_stats
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.postgres.checkpoint.events import CheckpointEvents
from ckpttrace.postgres.checkpoint.phases import measure_phases, seconds_in
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.relations import Names
from ckpttrace.postgres.whatif.from_trace import what_if
from ckpttrace.trace.kinds import Mark
from ckpttrace.trace.reader import Trace
from ckpttrace.units import SECOND


def iso(epoch_s: float) -> str:
    return datetime.fromtimestamp(epoch_s, UTC).isoformat(timespec="milliseconds")


def measure_checkpoint(
    trace: Trace, events: CheckpointEvents, names: Names, number: int, forced: bool
) -> Checkpoint:
    bounds = events.bounds
    inherited = files.inherited_bytes(events)
    syncs = events.syncs[events.in_sync_phase()]
    synced = Mark.SYNC in bounds.entered
    longest = int((syncs.end - np.maximum(syncs.time, bounds.start)).max(initial=0)) / SECOND
    checkpoint = Checkpoint(
        number=number,
        kind="restartpoint" if bounds.restartpoint else "checkpoint",
        source="trace",
        causes=bounds.causes,
        complete=bounds.complete,
        partial=_missing_parts(bounds),
        paced=None if bounds.flags is None else "immediate" not in bounds.causes,
        forced_by_recorder=forced,
        start=iso(trace.epoch(bounds.start)),
        start_s=trace.epoch(bounds.start),
        buffers=_buffers(trace, events),
        write_s=seconds_in(bounds, Mark.WRITE),
        sync_s=seconds_in(bounds, Mark.SYNC),
        total_s=(bounds.end - bounds.start) / SECOND,
        sync_files=total((syncs.returned == 1) & (syncs.result == 0)) if synced else None,
        longest_sync_s=longest if synced else None,
        lost_events=events.lost,
        phases=measure_phases(trace, events),
        io=measure_io(events, inherited, events.sync_phase_began),
        latency=measure_latency(events),
        slowest_syncs=files.slowest_syncs(trace, events, names),
        relations=files.relations(events, names, inherited),
        server=server_stats.server_figures(trace, bounds),
    )
    return replace(checkpoint, agrees_with_server=server_stats.agrees(trace, bounds, checkpoint))


def with_detail(checkpoint: Checkpoint, trace: Trace, events: CheckpointEvents) -> Checkpoint:
    """Add the what-if and the positions of the writes. They are costly, and no finding depends on them."""
    by_call, by_request = files.positions(events, checkpoint.relations)
    return replace(
        checkpoint, call_positions=by_call, request_positions=by_request, what_if=what_if(trace, events)
    )


def _buffers(trace: Trace, events: CheckpointEvents) -> int | None:
    """The buffers written, as the log counts them. From version 14 to 17 that includes SLRU pages."""
    if Mark.WRITE not in events.bounds.entered:
        return None
    with_slrus = 14 <= trace.snapshot_at(events.bounds.end).server.major <= 17
    counts = np.array([with_slrus or not file.slru for file in events.files], np.bool_)
    return total(events.writes.bytes[counts[events.write_file]]) // events.page_bytes


def _missing_parts(bounds: CheckpointBounds) -> list[Literal["start-not-seen", "end-not-seen", "abandoned"]]:
    parts: list[Literal["start-not-seen", "end-not-seen", "abandoned"]] = []
    if not bounds.start_seen:
        parts.append("start-not-seen")
    if bounds.abandoned:
        parts.append("abandoned")
    elif not bounds.end_seen:
        parts.append("end-not-seen")
    return parts
