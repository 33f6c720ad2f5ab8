"""Each disk over the whole recording, checked against /proc/diskstats."""

from collections.abc import Collection
from dataclasses import astuple, dataclass, field
from typing import Literal

import numpy as np

from ckpttrace.kernel.arrays import SECTOR, Durations, total
from ckpttrace.kernel.requests import TrafficByOwner, is_done, is_timed
from ckpttrace.kernel.types import Device, DiskCounts
from ckpttrace.postgres.checkpoint.events import CheckpointEvents
from ckpttrace.trace.blocks import SETTLED
from ckpttrace.trace.facts import Disk, Sample
from ckpttrace.trace.kinds import IoFlag, Lost, Op, Owner
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Ints, Table

_MERGES = ["back_merges", "front_merges", "request_merges"]
# Fields of a disk's stat file, from 0.
_WRITES, _WRITE_MERGES, _WRITE_SECTORS, _IN_FLIGHT, _FLUSHES = 4, 5, 6, 8, 15
# The samples before and after the start of a recording, and before and after its stop.
_EDGES = 4

Agreement = Literal["exact", "within-edges", "bytes-only", "differs"]


def _is_write(requests: Table) -> Bools:
    write: Bools = (requests.op == Op.WRITE) | (requests.op == Op.EMPTY_FLUSH) | (requests.op == Op.ZEROES)
    return write


def _counted(requests: Table) -> tuple[int, int, int, int]:
    """As diskstats does: a merge when it happens, and the rest at completion."""
    write, done = _is_write(requests), is_done(requests)
    merges = sum(total(requests.columns[name] * write) for name in _MERGES)
    flushes = total(done & (requests.op == Op.FLUSH))
    return total(write & done), total(requests.bytes * (write & done)), merges, flushes


@dataclass
class _Seen:
    """Of the requests that completed between two samples, `at_samples` did so while one was being read."""

    counts: Ints = field(default_factory=lambda: np.zeros(4, np.int64))
    between_samples: Ints = field(default_factory=lambda: np.zeros(4, np.int64))
    at_samples: Ints = field(default_factory=lambda: np.zeros(4, np.int64))
    errors: int = 0
    doubtful_bytes: int = 0
    tally: TrafficByOwner = field(default_factory=TrafficByOwner)
    durations: dict[Op, Durations] = field(
        default_factory=lambda: {op: Durations() for op in (Op.READ, Op.WRITE, Op.FLUSH)}
    )

    def add(self, requests: Table, start: int) -> None:
        timed = is_timed(requests)
        for op, durations in self.durations.items():
            durations.add(requests.duration.compress(timed & (requests.op == op)))
        done = is_done(requests)
        self.counts += _counted(requests)
        doubtful = ~done | (requests.time < start) | (requests.flags & IoFlag.PREFLUSH != 0)
        self.doubtful_bytes += total(requests.bytes[_is_write(requests) & doubtful])
        self.errors += total(requests.flags & IoFlag.ERROR != 0)
        self.tally.add(requests.where(done))


class Devices:
    """Counts the requests that completed from `start` to `end`."""

    def __init__(self, trace: Trace, start: int, end: int) -> None:
        self._trace, self._start, self._end = trace, start, end
        self._snapshot = trace.snapshot_at(end)
        self._seen = [_Seen() for _ in self._snapshot.disks]
        whole = (start, end) == (trace.start, trace.end)
        self._edges = [sample for sample in trace.samples if sample.edge and whole]
        self._sampled = len(self._edges) != _EDGES
        if self._sampled:
            settled = min(end, trace.end - SETTLED * trace.truncated)
            inside = [one for one in trace.samples if start <= one.time and one.time + one.took <= settled]
            self._edges = [inside[0], inside[0], inside[-1], inside[-1]] if len(inside) > 1 else []

    def add(self, requests: Table) -> None:
        inside = self._inside(requests)
        for index, seen in enumerate(self._seen):
            own = requests.where(inside & (requests.disk == index))
            seen.add(own, self._start)
            if self._sampled and self._edges:
                first, last, ends = self._edges[0], self._edges[-1], own.end
                between = (ends >= first.time) & (ends <= last.time + last.took)
                reading = between & ((ends <= first.time + first.took) | (ends >= last.time))
                seen.between_samples += _counted(own.where(between))
                seen.at_samples += _counted(own.where(reading))

    def _inside(self, requests: Table) -> Bools:
        # A completion that was being counted as the recording stopped is stamped just after its end.
        ends = requests.end
        return (ends >= self._start) & ((ends <= self._end) | (self._end == self._trace.end))

    def charge(self, events: CheckpointEvents) -> None:
        """Label a checkpoint's requests as its own."""
        requests, sizes = events.requests, events.own_bytes
        for index, seen in enumerate(self._seen):
            chosen = self._inside(requests) & is_done(requests) & (requests.disk == index)
            seen.tally.charge(total(chosen), total(sizes[chosen]))

    def attributed_share(self) -> float | None:
        """Of the bytes written, those whose owner is known."""
        rows = [row for seen in self._seen for row in seen.tally.traffic()]
        written = sum(row.write_bytes for row in rows)
        unknown = sum(row.write_bytes for row in rows if row.label == Owner.word(Owner.UNKNOWN))
        return 1 - unknown / written if written else None

    def measured(self, lost: Collection[str]) -> list[Device]:
        """`lost` are the kinds of which events were lost."""
        trace = self._trace
        whole = (self._start, self._end) == (trace.start, trace.end)
        found = []
        for index, (disk, seen) in enumerate(zip(self._snapshot.disks, self._seen, strict=True)):
            rows = seen.counts.tolist()
            # A skipped program counts nothing in the kernel either, while the recorder recovers some rows.
            totals = self._kernel_totals(index) if set(lost) - {Lost.word(Lost.SKIPPED)} else None
            # Over a whole recording both are lower bounds.
            counts = _counts(list(map(max, rows, totals)) if totals and whole else totals or rows)
            compared = self._between_samples(seen, index, bool(totals))
            diskstats, agreement = _check(compared or counts, disk, index, self._edges, seen)
            waits = {op: durations.latency() for op, durations in seen.durations.items()}
            found.append(
                Device(
                    name=disk.name,
                    write_requests=counts.write_requests,
                    write_bytes=counts.write_bytes,
                    write_merges=counts.write_merges,
                    flushes=counts.flushes,
                    holds=_holds(trace, index),
                    scheduler=disk.scheduler,
                    rotational=disk.rotational,
                    virtual=disk.virtual,
                    raid=disk.raid,
                    write_cache=disk.write_cache,
                    traffic=seen.tally.traffic(),
                    write_latency=waits[Op.WRITE],
                    read_latency=waits[Op.READ],
                    flush_latency=waits[Op.FLUSH],
                    errors=seen.errors,
                    diskstats=diskstats,
                    agreement=agreement,
                    compared=diskstats and compared,
                )
            )
        return found

    def _between_samples(self, seen: _Seen, index: int, lossy: bool) -> DiskCounts | None:
        if not (self._sampled and self._edges) or index >= min(len(edge.totals) for edge in self._edges):
            return None
        first, last = self._edges[0].totals[index], self._edges[-1].totals[index]
        totals = [b - a for a, b in zip(first, last, strict=True)]
        return _counts(totals if lossy else seen.between_samples.tolist())

    def _kernel_totals(self, index: int) -> list[int] | None:
        """The programs count whether or not the ring has room. Sampled, so good to a second at a cut."""
        samples = [sample for sample in self._trace.samples if index < len(sample.totals)]
        if not samples:
            return None
        first = min(samples, key=lambda sample: abs(sample.time - self._start))
        last = min(samples, key=lambda sample: abs(sample.time - self._end))
        from_zero = self._start == self._trace.snapshots[0].began
        before = (0, 0, 0, 0) if from_zero else first.totals[index]
        after = (samples[-1] if self._end == self._trace.end else last).totals[index]
        return [b - a for a, b in zip(before, after, strict=True)]


def _counts(values: list[int]) -> DiskCounts:
    requests, size, merges, flushes = values
    return DiskCounts(write_requests=requests, write_bytes=size, write_merges=merges, flushes=flushes)


def _holds(trace: Trace, index: int) -> list[str]:
    words = {"": "data", "base": "data", "pg_wal": "WAL"}
    paths = [root.path for at, root in enumerate(trace.snapshots[-1].roots) if index in trace.disks_under(at)]
    return list(dict.fromkeys(words.get(path, path.replace("pg_tblspc/", "tablespace ")) for path in paths))


def _check(
    ours: DiskCounts, disk: Disk, index: int, edges: list[Sample], seen: _Seen
) -> tuple[DiskCounts | None, Agreement | None]:
    """The counters were read on both sides of each end, so ours must lie between the two differences."""
    rows = [edge.diskstats[index] for edge in edges if index < len(edge.diskstats)]
    if len(rows) < _EDGES or min(map(len, rows)) <= _FLUSHES:
        return None, None
    read = [(row[_WRITES], row[_WRITE_SECTORS] * SECTOR, row[_WRITE_MERGES], row[_FLUSHES]) for row in rows]
    inner, outer = ([b - a for a, b in zip(read[i], read[-1 - i], strict=True)] for i in (1, 0))
    # In old kernels a device without requests keeps its counters whatever the switch says.
    if disk.iostats == 0 and not (disk.bio_based and any(outer)):
        return None, None
    # A request that is in flight at an edge is counted by the two at different moments.
    flying = max(row[_IN_FLIGHT] for row in rows[:2]) + max(row[_IN_FLIGHT] for row in rows[2:])
    largest = (disk.max_sectors_kb or 1280) << 10
    if disk.bio_based:
        # Its driver counts each part of a bio that it splits, and may count a write with a flush twice.
        allowed = flying * largest + seen.doubtful_bytes + int(seen.at_samples[1])
        close = inner[1] - allowed <= ours.write_bytes <= outer[1] + allowed
        return _counts(inner), "bytes-only" if close else "differs"
    for theirs in (inner, outer):
        if list(astuple(ours)) == theirs:
            return _counts(theirs), "exact"
    slack = seen.at_samples + np.array([flying, flying * largest, flying * largest // 4096, flying])
    within = all(
        low - allowed <= count <= high + allowed
        for count, low, high, allowed in zip(astuple(ours), inner, outer, slack, strict=True)
    )
    return _counts(inner), "within-edges" if within else "differs"
