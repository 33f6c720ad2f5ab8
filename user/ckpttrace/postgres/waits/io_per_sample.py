"""Sum up what the server's processes and its disks did during each client sample."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import among, distinct, firsts, grouped, positions, sums
from ckpttrace.kernel.calls import is_sync, is_sync_file_range, is_write
from ckpttrace.kernel.intervals import Intervals, reached, totals_between
from ckpttrace.postgres.waits.io_sources import IoSource, PhaseTimes
from ckpttrace.postgres.wal import WalCalls, WalReader
from ckpttrace.trace.kinds import Call, Kind, Op, Owner, Role, Span
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Floats, Ints, Table
from ckpttrace.units import SECOND

CALL_COLUMNS = ["time", "duration", "tid", "role", "call", "owner", "file", "result", "buffer"]
MOST_SLOW_CALLS = 10
# A WAL flush was forced by an eviction if the page's write follows within this many nanoseconds. Only a
# checksum is computed between the two.
_STRAIGHT_AFTER = 50_000
_DIRECTIONS = Op.WRITE + 2
_SERVER_SOURCES = [
    source for source in IoSource if IoSource.WAL <= source <= IoSource.READS or source == IoSource.SEGMENTS
]


def is_client(rows: Table) -> Bools:
    """Which rows are a client backend's. On a standby, the startup process counts as a client."""
    client: Bools = (rows.role == Role.BACKEND) | (rows.role == Role.STARTUP)
    return client


def _is_fill(calls: Table, flushes: Table) -> Bools:
    """Which calls create or rename a WAL segment: those on WAL that neither write records nor flush them."""
    fills: Bools = (calls.call == Call.WRITE) | (calls.call == Call.PWRITEV)
    syncs = np.flatnonzero((calls.call == Call.FSYNC) & (calls.owner == Owner.WAL))
    if len(syncs):
        ends = calls.end[syncs]
        flushed = flushes.end[positions(flushes.end, distinct(ends)) >= 0]
        fills[syncs] = positions(ends, distinct(flushed)) < 0
    return fills & np.equal(calls.owner, Owner.WAL)


@dataclass(frozen=True, kw_only=True)
class CallActivity:
    """A value for each sample. Times are seconds summed over processes, and the rest are counts or bytes.

    An eviction is a client's write of a shared buffer, and `evicting_s` includes the WAL flush that it
    forced. `fills` and `slowest_syncs` are tables of calls.
    """

    wal_volume: Floats
    flushes: Floats
    flushing_s: Floats
    clients_s: Floats
    evictions: Floats
    evicting_s: Floats
    evicted_bytes: Floats
    client_range_syncs: Floats
    client_range_sync_s: Floats
    client_filling_s: Floats
    client_bytes: Floats
    checkpointer_bytes: Floats
    background_bytes: Floats
    checkpointer_throttled_s: Floats
    fills: Table
    slowest_syncs: Table

    def mean_flush_s(self, samples: Bools) -> float:
        return float(self.flushing_s[samples].sum() / max(self.flushes[samples].sum(), 1))


@dataclass(frozen=True)
class DiskLoad:
    """The requests that one set of disks completed, with a row for each sample.

    `requests` and `bytes` have a column for each IoSource. `written` and `read` cover only the server's own
    files, and have two columns: requests and bytes.
    """

    requests: Floats
    bytes: Floats
    written: Floats
    read: Floats


class CallSums:
    """Builds a CallActivity from chunks of calls. `unreturned` are the calls that were open at the end."""

    def __init__(self, edges: Ints, unreturned: Table) -> None:
        self._edges = edges
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(len(edges) - 1))
        self._flushing_ns = np.zeros(len(edges) - 1)
        self._fills: list[Table] = []
        self._syncs = Table.empty(CALL_COLUMNS)
        self.add(unreturned, WalReader().read(unreturned[:0]))

    def add(self, calls: Table, wal: WalCalls) -> None:
        """Add a chunk of calls, and the WAL writes and flushes that they completed."""
        calls, flushes = calls.only(*CALL_COLUMNS), wal.flushes
        samples, edges = reached(self._edges, calls.time, calls.end, flushes.time)
        filling = _is_fill(calls, flushes)
        for name, values in _sum_calls(calls, filling, edges).items():
            self._sums[name][samples] += values
        self._sums["flushes"][samples] += totals_between(edges, flushes.end)
        self._sums["wal_volume"][samples] += totals_between(edges, wal.writes.time, wal.writes.advance)
        self._flushing_ns[samples] += Intervals.of(flushes).nanoseconds_between(edges)
        self._fills.append(calls[filling])
        syncs = Table.join([self._syncs, calls[is_sync(calls) & (calls.owner == Owner.DATA)]])
        self._syncs = syncs[np.argsort(-syncs.duration, kind="stable")[:MOST_SLOW_CALLS]]

    def calls(self, trace: Trace, start: int, end: int) -> CallActivity:
        def asleep(spans: Table) -> Bools:
            return np.equal(spans.what, Span.THROTTLE) & np.equal(spans.role, Role.CHECKPOINTER)

        sleeps = trace.table(Kind.SPAN, ["what", "role"], start, end, where=asleep)
        return CallActivity(
            flushing_s=self._flushing_ns / SECOND,
            checkpointer_throttled_s=Intervals.of(sleeps).seconds_between(self._edges),
            fills=Table.join(self._fills),
            slowest_syncs=self._syncs,
            **self._sums,
        )


class RequestSums:
    """Builds `loads`, a DiskLoad for each set of disks, from chunks of requests."""

    def __init__(
        self, edges: Ints, phase_times: PhaseTimes, fills: Intervals, sets: Iterable[tuple[int, ...]]
    ) -> None:
        self._edges, self._phase_times, self._fills = edges, phase_times, fills
        widths = (len(IoSource), len(IoSource), 2, 2)
        self.loads = {disks: DiskLoad(*(np.zeros((len(edges) - 1, n)) for n in widths)) for disks in sets}

    def add(self, requests: Table) -> None:
        ends = requests.end
        samples, edges = reached(self._edges, ends)
        counted = (ends >= edges[0]) & (ends < edges[-1]) & (requests.op != Op.EMPTY_FLUSH)
        # There is a cell for each sample, source and direction: read, write or neither.
        shape = (len(edges) - 1, len(IoSource), _DIRECTIONS)
        cells = (np.searchsorted(edges, ends, side="right") - 1) * (len(IoSource) * _DIRECTIONS)
        cells += self._phase_times.sources(requests, self._fills) * _DIRECTIONS + np.minimum(
            requests.op, _DIRECTIONS - 1
        )
        for disks, load in self.loads.items():
            rows = np.flatnonzero(counted & among(requests.disk, disks))
            counts = np.bincount(cells[rows], minlength=math.prod(shape)).reshape(shape)
            sizes = sums(cells[rows], requests.bytes[rows], math.prod(shape)).reshape(shape)
            load.requests[samples] += counts.sum(axis=2)
            load.bytes[samples] += sizes.sum(axis=2)
            for table, op in ((load.written, Op.WRITE), (load.read, Op.READ)):
                table[samples, 0] += counts[:, _SERVER_SOURCES, op].sum(axis=1)
                table[samples, 1] += sizes[:, _SERVER_SOURCES, op].sum(axis=1)


def _sum_calls(calls: Table, filling: Bools, edges: Ints) -> dict[str, Floats]:
    def seconds(chosen: Bools) -> Floats:
        return Intervals.of(calls.only("time", "duration")[chosen]).seconds_between(edges)

    def written(chosen: Bools) -> Floats:
        rows = np.flatnonzero(writes & chosen)
        return totals_between(edges, calls.time[rows], calls.result[rows])

    client, data = is_client(calls), calls.owner == Owner.DATA
    writes, range_syncs = data & is_write(calls), client & data & is_sync_file_range(calls)
    evictions = client & writes & (calls.buffer >= 0)
    checkpointer = calls.role == Role.CHECKPOINTER
    return {
        "clients_s": seconds(client),
        "evictions": totals_between(edges, calls.time[evictions]),
        "evicting_s": seconds(evictions | _forced(calls, evictions)),
        "evicted_bytes": written(evictions),
        "client_range_syncs": totals_between(edges, calls.time[range_syncs]),
        "client_range_sync_s": seconds(range_syncs),
        "client_filling_s": seconds(filling & ~checkpointer),
        "client_bytes": written(client),
        "checkpointer_bytes": written(checkpointer),
        "background_bytes": written(~client & ~checkpointer),
    }


def _forced(calls: Table, evictions: Bools) -> Bools:
    """The WAL syncs that an eviction had to make before it could write its page."""
    forced = np.zeros(len(calls), np.bool_)
    if evictions.any():
        order = grouped(calls.tid)
        after = evictions[order] & ~firsts(calls.tid[order])
        write, before = order[after], np.roll(order, 1)[after]
        forced[before[calls.time[write] - calls.end[before] < _STRAIGHT_AFTER]] = True
    return forced & is_sync(calls) & np.equal(calls.owner, Owner.WAL)
