"""Follow checkpoints through a stream, holding only the rows that the running one needs."""

from collections import defaultdict, deque
from collections.abc import Mapping

import numpy as np

from ckpttrace.kernel.layers import measure_io
from ckpttrace.postgres.checkpoint.bounds import PHASES, CheckpointBounds, find_checkpoints
from ckpttrace.postgres.checkpoint.events import gather
from ckpttrace.postgres.checkpoint.phases import seconds_in
from ckpttrace.postgres.checkpoint.server_stats import server_figures
from ckpttrace.postgres.relations import Names
from ckpttrace.postgres.settings import page_bytes
from ckpttrace.record.live.held import HeldTrace
from ckpttrace.record.live.types import LiveCheckpoint
from ckpttrace.trace.kinds import Kind, Mark, Owner, Role
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND

PHASE_NAMES = ("prepare", "write", "sync", "cleanup")
# About 75 MB, and enough for a checkpoint of some 300,000 scattered pages.
MAX_ROWS = 1_000_000
# The fixed memory overhead of one table, counted as this many rows.
_OVERHEAD_ROWS = 50
_BULK = (Kind.CALL, Kind.PIECE, Kind.REQUEST)


class CheckpointRows:
    """Holds the checkpointer's calls and the writes of data files, dropping the oldest past `max_rows`."""

    def __init__(self, max_rows: int = MAX_ROWS) -> None:
        self.shortened_until = 0
        self._max_rows = max_rows
        self._batches: deque[tuple[int, dict[Kind, Table]]] = deque()
        self._outline: list[tuple[int, dict[Kind, Table]]] = []
        self._rows = 0

    def add(self, time: int, batch: Mapping[Kind, Table]) -> None:
        """Take the rows that had arrived by `time`."""
        calls, pieces, requests = (batch[kind] for kind in _BULK)
        bulk = {
            Kind.CALL: calls[calls.role == Role.CHECKPOINTER],
            Kind.PIECE: pieces,
            Kind.REQUEST: requests[(requests.owner == Owner.DATA) | np.isin(requests.serial, pieces.request)],
        }
        marks = batch[Kind.MARK]
        outline = {kind: batch[kind] for kind in (Kind.STATS, Kind.LOSS)}
        if outline := _filled(outline | {Kind.MARK: marks[marks.what <= Mark.END]}):
            self._outline.append((time, outline))
        if bulk := _filled(bulk):
            self._batches.append((time, bulk))
            self._rows += _cost(bulk)
        while self._rows > self._max_rows:
            self.shortened_until = self._drop_oldest()

    def forget_before(self, time: int) -> None:
        while self._batches and self._batches[0][0] < time:
            self._drop_oldest()
        self._outline = [entry for entry in self._outline if entry[0] >= time]

    def tables(self) -> dict[Kind, list[Table]]:
        tables = defaultdict(list)
        for _, batch in (*self._outline, *self._batches):
            for kind, table in batch.items():
                tables[kind].append(table)
        return tables

    def _drop_oldest(self) -> int:
        time, batch = self._batches.popleft()
        self._rows -= _cost(batch)
        return time


def _filled(batch: dict[Kind, Table]) -> dict[Kind, Table]:
    return {kind: table for kind, table in batch.items() if len(table)}


def _cost(batch: Mapping[Kind, Table]) -> int:
    return sum(len(table) + _OVERHEAD_ROWS for table in batch.values())


def ended_and_running(trace: HeldTrace) -> tuple[list[CheckpointBounds], CheckpointBounds | None]:
    every = find_checkpoints(trace)
    ended = [outline for outline in every if outline.end_seen or outline.abandoned]
    last = every[-1] if every else None
    running = last if last and not (last.end_seen or last.abandoned or last.cut) else None
    # A snapshot may show a checkpoint as running just before it ends, and that end may since have been
    # dropped. So one known only from an old snapshot counts as running only if the newest agrees.
    return ended, running if running and (running.marked or trace.snapshots[-1].checkpoint) else None


def measure_live(
    trace: Trace, outline: CheckpointBounds, unreturned: Table, shortened: bool
) -> LiveCheckpoint:
    events = gather(trace, outline, Names(trace), page_bytes(trace), unreturned)
    io = measure_io(events, None, events.sync_phase_began)
    server = server_figures(trace, outline) if outline.start_seen else None
    syncs = events.syncs[events.during(Mark.SYNC, events.syncs) & (events.syncs.owner == Owner.DATA)]
    whole = not (shortened or events.lost)
    longest = int(syncs.duration.max()) / SECOND if whole and len(syncs) else None
    phases = {name: seconds_in(outline, mark) for name, mark in zip(PHASE_NAMES, PHASES, strict=True)}
    return LiveCheckpoint(
        kind="restartpoint" if outline.restartpoint else "checkpoint",
        causes=outline.causes,
        start_s=trace.epoch(outline.start),
        end_s=trace.epoch(outline.end),
        start_seen=outline.start_seen,
        abandoned=outline.abandoned,
        shortened=shortened,
        # The server's own figures are preferred: they are right even if rows were lost or dropped.
        buffers=server.buffers if server else io.pages if whole else None,
        longest_sync_s=server.longest_sync_s if server else longest,
        phase_s={name: seconds for name, seconds in phases.items() if seconds is not None},
        bytes_per_request=io.bytes_per_request,
        sequential_share=io.sequential_share,
        merge_rate=io.merge_rate,
        backlog_bytes=io.unsent_bytes,
        peak_backlog_bytes=io.peak_backlog_bytes,
    )
