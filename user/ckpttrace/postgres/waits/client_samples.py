"""The clients' progress and waits, from one SQL sample to the next."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import msgspec
import numpy as np

from ckpttrace.postgres import wait_events
from ckpttrace.postgres.waits.types import Progress
from ckpttrace.trace.table import Bools, Floats, Ints
from ckpttrace.units import SECOND

# Samples further apart than this had a lost connection between them.
LONGEST_STEP_S = 5
# A note is due every second, so one is missing if a new connection's first comes later than this.
_LONGEST_RECONNECTION = 2 * SECOND
# With fewer transactions a second than this, a drop cannot be told from chance.
_FEWEST_PER_S = 5
# The server's count of commits includes the sampler's own, some ten a second.
_FEWEST_COMMITS_PER_S = 100
# Notes closer together than this are skipped. The sampler sends one whenever it reconnects.
_SHORTEST = SECOND // 2

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Mean = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class _Wait(msgspec.Struct):
    backends: _Mean
    state: str | None = None
    type: str | None = None
    event: str | None = None

    @property
    def name(self) -> str:
        return wait_events.event_name(self.type, self.event)

    @property
    def requested_checkpoint(self) -> bool:
        return wait_events.is_in(self.name, wait_events.CHECKPOINT_REQUEST)


class _Note(msgspec.Struct):
    clock: _Count
    first: bool = False
    clients: _Mean | None = None
    active: _Mean | None = None
    waiting: _Mean | None = None
    waits: list[_Wait] | None = None
    standby: bool | None = None
    wal_lsn: _Count | None = None
    completed_xid: _Count | None = None
    counters: dict[str, _Count | None] | None = None
    slru: dict[str, dict[str, _Count]] | None = None

    def counter(self, name: str) -> int | None:
        return (self.counters or {}).get(name)

    def clog_lookups(self) -> int | None:
        counts = (self.slru or {}).get("transaction")
        return None if counts is None else counts.get("hit", 0) + counts.get("read", 0)

    def events(self) -> dict[str, float]:
        """The mean number of clients in each wait event, or in each state for those not in a statement."""
        found: dict[str, float] = {}
        for wait in self.waits or []:
            if wait.requested_checkpoint:
                continue
            name = wait.name if wait.state == "active" else wait.state or "unknown"
            found[name] = found.get(name, 0) + wait.backends
        return found


@dataclass(frozen=True, kw_only=True)
class ClientSamples:
    """A sample covers the time from one of `edges` to the next, about a second. NaN means unknown.

    `clients`, `active` and `waiting` are mean numbers, and `events` divides them by wait event. The other
    arrays are rates per second. `progress` is the best measure of work done, and `measure` names it.
    `unsampled` marks the gaps, in which nobody watched the clients.
    """

    edges: Ints
    unsampled: Bools
    measure: Progress
    progress: Floats
    clients: Floats
    active: Floats
    waiting: Floats
    events: list[dict[str, float]]
    transactions: Floats
    wal_bytes: Floats
    page_images: Floats
    image_bytes: Floats
    clog_lookups: Floats
    backend_fsyncs: Floats

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def seconds(self) -> Floats:
        return np.diff(self.edges) / SECOND


def read_client_samples(notes: Iterable[Mapping[str, Any]]) -> ClientSamples | None:
    """Read `sql` notes that are in time order. Returns None if fewer than two can be read."""
    kept: list[_Note] = []
    for raw in notes:
        try:
            note = msgspec.convert(raw, _Note)
        except msgspec.ValidationError:
            continue
        if not kept or note.clock - kept[-1].clock >= _SHORTEST:
            kept.append(note)
    if len(kept) < 2:
        return None
    edges = np.array([note.clock for note in kept], np.int64)

    def rate(read: Callable[[_Note], int | None]) -> Floats:
        return _rate(edges, np.array([read(note) for note in kept], np.float64))

    # A standby's transaction ids and WAL are its primary's, and say nothing of its own clients.
    replaying = np.array([bool(note.standby) for note in kept[:-1]])
    wal_bytes = rate(lambda note: note.wal_lsn)
    transactions = np.where(replaying, np.nan, rate(lambda note: note.completed_xid))
    commits = rate(lambda note: note.counter("xact_commit"))
    # Up to version 14 the counters are read too seldom to show a stall.
    timely = sum(note.counters is not None for note in kept) > 0.9 * len(kept)
    measure: Progress = "transactions"
    progress = transactions
    if _high(transactions) < _FEWEST_PER_S:
        reading = timely and _high(commits) >= _FEWEST_COMMITS_PER_S
        own_wal = np.where(replaying, np.nan, wal_bytes)
        measure, progress = ("commits", commits) if reading else ("wal-bytes", own_wal)
    # Whoever asked for a checkpoint has to wait for it, and is not stalled by it.
    requesting = [sum(w.backends for w in note.waits or [] if w.requested_checkpoint) for note in kept[1:]]
    # A connection's first note is of one instant. The server may have been down until then.
    away = np.array([note.first for note in kept[1:]]) & (np.diff(edges) > _LONGEST_RECONNECTION)

    def clients(means: list[float | None]) -> Floats:
        return np.where(away, np.nan, np.maximum(np.array(means, np.float64) - requesting, 0))

    return ClientSamples(
        edges=edges,
        unsampled=away | (np.diff(edges) > LONGEST_STEP_S * SECOND),
        measure=measure,
        progress=np.where(away, np.nan, progress),
        clients=np.array([note.clients or 0 for note in kept[1:]], np.float64),
        active=clients([note.active for note in kept[1:]]),
        waiting=clients([note.waiting for note in kept[1:]]),
        events=[{} if gap else note.events() for note, gap in zip(kept[1:], away, strict=True)],
        transactions=commits if measure == "commits" else transactions,
        wal_bytes=wal_bytes,
        page_images=rate(lambda note: note.counter("wal_fpi")),
        image_bytes=rate(lambda note: note.counter("wal_fpi_bytes")),
        clog_lookups=rate(_Note.clog_lookups),
        backend_fsyncs=rate(lambda note: note.counter("backend_fsyncs")),
    )


def whole_seconds(start: int, end: int) -> ClientSamples:
    """Samples of one second in which nothing is known, for a recording without SQL. There is at least one."""
    edges = np.arange(start, max(end, start + SECOND) + 1, SECOND, dtype=np.int64)
    unknown = np.full(len(edges) - 1, np.nan)
    return ClientSamples(
        edges=edges,
        unsampled=np.zeros(len(unknown), np.bool_),
        measure="wal-flushes",
        progress=unknown,
        clients=np.zeros(len(unknown)),
        active=unknown,
        waiting=unknown,
        events=[{} for _ in unknown],
        transactions=unknown,
        wal_bytes=unknown,
        page_images=unknown,
        image_bytes=unknown,
        clog_lookups=unknown,
        backend_fsyncs=unknown,
    )


def _rate(edges: Ints, readings: Floats) -> Floats:
    """A counter's rate per second in each sample, averaged between its readings. A fall is a reset."""
    known = np.flatnonzero(~np.isnan(readings))
    rates = np.full(len(edges) - 1, np.nan)
    if len(known) > 1:
        rises = np.diff(readings[known]) / np.diff(edges[known]) * SECOND
        rates[known[0] : known[-1]] = np.repeat(np.where(rises < 0, np.nan, rises), np.diff(known))
    return rates


def _high(rates: Floats) -> float:
    """The third highest rate, so that a single burst does not choose the measure of progress."""
    return float(np.sort(np.nan_to_num(rates))[-3:][0])
