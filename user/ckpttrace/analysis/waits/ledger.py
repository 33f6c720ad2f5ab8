"""What the server's processes and its disks did in each tick, from one pass over the trace."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from ckpttrace.analysis.traced.arrays import firsts, positions
from ckpttrace.analysis.traced.calls import is_hint, is_sync, is_write
from ckpttrace.analysis.waits.queues import REQUEST_COLUMNS, Party, Scene
from ckpttrace.analysis.waits.spans import Floats, Spans, totals_between
from ckpttrace.sources.trace import Table, Trace, overlaps
from ckpttrace.sources.trace.kinds import Call, Kind, Op, Owner, Role, Span
from ckpttrace.sources.trace.table import Bools, Ints

CALL_COLUMNS = ["time", "duration", "tid", "role", "call", "owner", "file", "result", "buffer"]
MOST_SLOW_CALLS = 10
# Between the flush that an eviction forces and its write there is only a checksum.
_STRAIGHT_AFTER = 50_000


def is_client(rows: Table) -> Bools:
    """Recovery counts as a standby's client."""
    client: Bools = (rows.role == Role.BACKEND) | (rows.role == Role.STARTUP)
    return client


def is_fill(calls: Table, flushes: Table) -> Bools:
    """The calls that make or rename a WAL segment: what is neither a write of records nor their flush."""
    fills: Bools = (calls.call == Call.WRITE) | (calls.call == Call.PWRITEV)
    syncs = np.flatnonzero((calls.call == Call.FSYNC) & (calls.owner == Owner.WAL))
    fills[syncs] = positions(calls.end[syncs], flushes.end) < 0
    return fills & np.equal(calls.owner, Owner.WAL)


@dataclass(frozen=True, kw_only=True)
class Calls:
    """Per tick. Times are in seconds summed over processes, and the rest are counts or bytes.

    An eviction is a client's write of a shared buffer, and `evicting_s` includes the WAL flush that it
    forced. `fills` and `slowest_syncs` are rows of calls.
    """

    flushes: Floats
    flushing_s: Floats
    clients_s: Floats
    evictions: Floats
    evicting_s: Floats
    evicted_bytes: Floats
    client_hints: Floats
    client_hinting_s: Floats
    client_filling_s: Floats
    client_bytes: Floats
    checkpointer_bytes: Floats
    background_bytes: Floats
    client_throttled_s: Floats
    checkpointer_throttled_s: Floats
    fills: Table
    slowest_syncs: Table

    def mean_flush_s(self, ticks: Bools) -> float:
        return float(self.flushing_s[ticks].sum() / max(self.flushes[ticks].sum(), 1))


@dataclass(frozen=True)
class Load:
    """Requests that one set of disks completed: a row for each tick and a column for each party.

    `written` has the writes alone, and `read` the reads: requests in its first column, then bytes.
    """

    requests: Floats
    bytes: Floats
    written: Floats
    read: Floats


def tally_calls(
    trace: Trace, edges: Ints, window: tuple[int, int], flushes: Table, unreturned: Table
) -> Calls:
    """`flushes` are the WAL flushes, and `unreturned` the calls that were open at the end."""
    sums: dict[str, Floats] = {}
    by_end = flushes[np.argsort(flushes.end, kind="stable")]
    fills, syncs = [], Table.empty(CALL_COLUMNS)
    for part in chain([unreturned.only(*CALL_COLUMNS)], trace.chunks(Kind.CALL, CALL_COLUMNS, *window)):
        calls = part[overlaps(part, *window)]
        filling = is_fill(calls, by_end)
        for name, values in _tally(calls, filling, edges).items():
            sums[name] = sums.get(name, 0) + values
        fills.append(calls[filling])
        syncs = Table.join([syncs, calls[is_sync(calls) & (calls.owner == Owner.DATA)]])
        syncs = syncs[np.argsort(-syncs.duration, kind="stable")[:MOST_SLOW_CALLS]]
    naps = trace.table(Kind.SPAN, ["what", "role"], *window, where=lambda spans: spans.what == Span.THROTTLE)
    return Calls(
        flushes=totals_between(edges, flushes.end),
        flushing_s=Spans.of(flushes).seconds_between(edges),
        client_throttled_s=Spans.of(naps[is_client(naps)]).seconds_between(edges),
        checkpointer_throttled_s=Spans.of(naps[naps.role == Role.CHECKPOINTER]).seconds_between(edges),
        fills=Table.join(fills),
        slowest_syncs=syncs,
        **sums,
    )


def tally_requests(
    trace: Trace, edges: Ints, scene: Scene, fills: Spans, sets: list[list[int]]
) -> list[Load]:
    """One for each set of disks."""
    count = len(edges) - 1
    loads = [Load(*(np.zeros((count, width)) for width in (len(Party), len(Party), 2, 2))) for _ in sets]
    columns = [name for name in REQUEST_COLUMNS if name not in ("sector", "file", "tid", "flags")]
    for part in trace.chunks(Kind.REQUEST, columns, int(edges[0]), int(edges[-1])):
        part = part[(part.end >= edges[0]) & (part.end < edges[-1]) & (part.op != Op.EMPTY_FLUSH)]
        tick, party = np.searchsorted(edges, part.end, side="right") - 1, scene.parties(part, fills)
        served = (party >= Party.WAL) & (party <= Party.READS) | (party == Party.SEGMENTS)
        for disks, load in zip(sets, loads, strict=True):
            here = np.isin(part.disk, disks)
            cells = (tick * len(Party) + party)[here]
            for table, amounts in ((load.requests, None), (load.bytes, part.bytes[here])):
                table += np.bincount(cells, amounts, table.size).reshape(table.shape)
            for table, op in ((load.written, Op.WRITE), (load.read, Op.READ)):
                rows = here & served & (part.op == op)
                table[:, 0] += np.bincount(tick[rows], minlength=count)
                table[:, 1] += np.bincount(tick[rows], part.bytes[rows], count)
    return loads


def _tally(calls: Table, filling: Bools, edges: Ints) -> dict[str, Floats]:
    def seconds(chosen: Bools) -> Floats:
        return Spans(calls.time[chosen], calls.end[chosen]).seconds_between(edges)

    def written(chosen: Bools) -> Floats:
        return totals_between(edges, calls.time[writes & chosen], calls.result[writes & chosen])

    client, data = is_client(calls), calls.owner == Owner.DATA
    writes, hints = data & is_write(calls), client & data & is_hint(calls)
    evictions = client & writes & (calls.buffer >= 0)
    checkpointer = calls.role == Role.CHECKPOINTER
    return {
        "clients_s": seconds(client),
        "evictions": totals_between(edges, calls.time[evictions]),
        "evicting_s": seconds(evictions | _forced(calls, evictions)),
        "evicted_bytes": written(evictions),
        "client_hints": totals_between(edges, calls.time[hints]),
        "client_hinting_s": seconds(hints),
        "client_filling_s": seconds(filling & ~checkpointer),
        "client_bytes": written(client),
        "checkpointer_bytes": written(checkpointer),
        "background_bytes": written(~client & ~checkpointer),
    }


def _forced(calls: Table, evictions: Bools) -> Bools:
    """The WAL syncs that an eviction had to make before it could write its page."""
    forced = np.zeros(len(calls), np.bool_)
    if evictions.any():
        order = np.argsort(calls.tid, kind="stable")
        after = evictions[order] & ~firsts(calls.tid[order])
        write, before = order[after], np.roll(order, 1)[after]
        forced[before[calls.time[write] - calls.end[before] < _STRAIGHT_AFTER]] = True
    return forced & is_sync(calls) & np.equal(calls.owner, Owner.WAL)
