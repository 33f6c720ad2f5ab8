"""Each disk's totals and latencies over a recording."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from ckpttrace.kernel import diskstats
from ckpttrace.kernel.arrays import Durations, total
from ckpttrace.kernel.requests import TrafficByOwner, is_done, is_timed
from ckpttrace.kernel.types import Device, DiskCounts
from ckpttrace.trace.blocks import SETTLED
from ckpttrace.trace.facts import Disk
from ckpttrace.trace.kinds import IoFlag, Lost, Op, Owner
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Ints, Table
from ckpttrace.units import listing


@dataclass
class _DiskSums:
    """One disk's running totals. The first three are in the order of `diskstats.count`.

    `between_samples` covers the requests that completed between the two samples that are compared with
    diskstats, and `at_samples` those that completed while either sample was being read. `doubtful_bytes` are
    in writes that a bio-based driver may count differently.
    """

    counts: Ints = field(default_factory=lambda: np.zeros(4, np.int64))
    between_samples: Ints = field(default_factory=lambda: np.zeros(4, np.int64))
    at_samples: Ints = field(default_factory=lambda: np.zeros(4, np.int64))
    errors: int = 0
    doubtful_bytes: int = 0
    by_owner: TrafficByOwner = field(default_factory=TrafficByOwner)
    durations: dict[Op, Durations] = field(
        default_factory=lambda: {op: Durations() for op in (Op.READ, Op.WRITE, Op.FLUSH)}
    )

    def add(self, requests: Table, start: int) -> None:
        timed = is_timed(requests)
        for op, durations in self.durations.items():
            durations.add(requests.duration.compress(timed & (requests.op == op)))
        done = is_done(requests)
        self.counts += diskstats.count(requests)
        doubtful = ~done | (requests.time < start) | (requests.flags & IoFlag.PREFLUSH != 0)
        self.doubtful_bytes += total(requests.bytes[diskstats.counts_as_write(requests) & doubtful])
        self.errors += total(requests.flags & IoFlag.ERROR != 0)
        self.by_owner.add(requests.where(done))


class Devices:
    """Counts the requests that completed from `start` to `end`. Requests may come in any number of parts."""

    def __init__(self, trace: Trace, start: int, end: int) -> None:
        self._trace, self._start, self._end = trace, start, end
        self._snapshot = trace.snapshot_at(end)
        self._sums = [_DiskSums() for _ in self._snapshot.disks]
        whole = (start, end) == (trace.start, trace.end)
        self._edges = [sample for sample in trace.samples if sample.edge and whole]
        self._sampled = len(self._edges) != diskstats.EDGE_SAMPLES
        if self._sampled:
            settled = min(end, trace.end - SETTLED * trace.truncated)
            inside = [one for one in trace.samples if start <= one.time and one.time + one.took <= settled]
            self._edges = [inside[0], inside[0], inside[-1], inside[-1]] if len(inside) > 1 else []

    def add(self, requests: Table) -> None:
        inside = self._inside(requests)
        for index, sums in enumerate(self._sums):
            own = requests.where(inside & (requests.disk == index))
            sums.add(own, self._start)
            if self._sampled and self._edges:
                first, last, ends = self._edges[0], self._edges[-1], own.end
                between = (ends >= first.time) & (ends <= last.time + last.took)
                reading = between & ((ends <= first.time + first.took) | (ends >= last.time))
                sums.between_samples += diskstats.count(own.where(between))
                sums.at_samples += diskstats.count(own.where(reading))

    def _inside(self, requests: Table) -> Bools:
        # A completion that was being counted as the recording stopped is stamped just after its end.
        ends = requests.end
        return (ends >= self._start) & ((ends <= self._end) | (self._end == self._trace.end))

    def charge(self, label: str, requests: Table, sizes: Ints) -> None:
        """Give `label` to data writes that were already added. `sizes` are the bytes to move from each."""
        for index, sums in enumerate(self._sums):
            chosen = self._inside(requests) & is_done(requests) & (requests.disk == index)
            sums.by_owner.charge(label, total(chosen), total(sizes[chosen]))

    def attributed_share(self) -> float | None:
        """The share of the bytes written whose owner is known, or None if nothing was written."""
        rows = [row for sums in self._sums for row in sums.by_owner.traffic()]
        written = sum(row.write_bytes for row in rows)
        unknown = sum(row.write_bytes for row in rows if row.label == Owner.word(Owner.UNKNOWN))
        return 1 - unknown / written if written else None

    def measured(self, lost: Collection[str], holds: Callable[[Trace, int], list[str]]) -> list[Device]:
        """`lost` names the kinds of event that were lost. `holds` says what is stored on a disk."""
        trace = self._trace
        whole = (self._start, self._end) == (trace.start, trace.end)
        found = []
        for index, (disk, sums) in enumerate(zip(self._snapshot.disks, self._sums, strict=True)):
            rows = sums.counts.tolist()
            # When rows were lost, use the BPF programs' own totals. Skipped runs of a program are the
            # exception: the totals miss those too, while the recorder recovers some of the rows.
            totals = self._kernel_totals(index) if set(lost) - {Lost.word(Lost.SKIPPED)} else None
            # Over a whole recording the rows and the totals are both lower bounds, so take the larger.
            counts = diskstats.as_counts(list(map(max, rows, totals)) if totals and whole else totals or rows)
            compared = self._between_samples(sums, index, bool(totals))
            theirs, agreement = diskstats.check(
                compared or counts, disk, index, self._edges, sums.at_samples, sums.doubtful_bytes
            )
            waits = {op: durations.latency() for op, durations in sums.durations.items()}
            found.append(
                Device(
                    name=disk.name,
                    write_requests=counts.write_requests,
                    write_bytes=counts.write_bytes,
                    write_merges=counts.write_merges,
                    flushes=counts.flushes,
                    holds=holds(trace, index),
                    scheduler=disk.scheduler,
                    rotational=disk.rotational,
                    virtual=disk.virtual,
                    raid=disk.raid,
                    write_cache=disk.write_cache,
                    traffic=sums.by_owner.traffic(),
                    write_latency=waits[Op.WRITE],
                    read_latency=waits[Op.READ],
                    flush_latency=waits[Op.FLUSH],
                    errors=sums.errors,
                    diskstats=theirs,
                    agreement=agreement,
                    compared=theirs and compared,
                )
            )
        return found

    def _between_samples(self, sums: _DiskSums, index: int, lossy: bool) -> DiskCounts | None:
        """Our count between the two samples whose diskstats are compared, in a partial recording."""
        if not (self._sampled and self._edges) or index >= min(len(edge.totals) for edge in self._edges):
            return None
        first, last = self._edges[0].totals[index], self._edges[-1].totals[index]
        totals = [b - a for a, b in zip(first, last, strict=True)]
        return diskstats.as_counts(totals if lossy else sums.between_samples.tolist())

    def _kernel_totals(self, index: int) -> list[int] | None:
        """The BPF programs' own totals, which they keep even when no row can be stored.

        They are sampled once a second, so in a part of a recording they can be off by a second's I/O.
        """
        samples = [sample for sample in self._trace.samples if index < len(sample.totals)]
        if not samples:
            return None
        first = min(samples, key=lambda sample: abs(sample.time - self._start))
        last = min(samples, key=lambda sample: abs(sample.time - self._end))
        from_zero = self._start == self._trace.snapshots[0].began
        before = (0, 0, 0, 0) if from_zero else first.totals[index]
        after = (samples[-1] if self._end == self._trace.end else last).totals[index]
        return [b - a for a, b in zip(before, after, strict=True)]


def seeks(disks: Sequence[Disk]) -> bool:
    """Whether a request's address decides its time. On flash, RAID and virtual disks it says nothing."""
    return bool(disks) and all(device_kind(disk) == "rotating" for disk in disks)


def device_kind(device: Device | Disk) -> str | None:
    """RAID, virtual, rotating or flash. RAID and virtual disks often report themselves as rotating."""
    if device.raid:
        return "RAID"
    if device.virtual:
        return "virtual"
    return None if device.rotational is None else "rotating" if device.rotational else "flash"


def queueless_notes(disks: Sequence[Disk]) -> list[str]:
    """Sentences for the reader about disks on which bios are measured in place of requests."""
    notes = []
    copying = [disk.name for disk in disks if disk.copies]
    queueless = [disk.name for disk in disks if disk.bio_based and not disk.copies]
    for names, why in (
        (copying, "pages are copied on their way down"),
        (queueless, "there is no request queue"),
    ):
        if names:
            notes.append(
                f"I/O is measured at {listing(names)}, where {why}. Each bio counts as a request there, "
                "and merges below are not seen."
            )
    return notes
