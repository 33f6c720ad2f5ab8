"""Classify block requests, and sum up what the disks did for everyone during an interval."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import Durations, distinct, positions, ratio, sums, total
from ckpttrace.kernel.types import Latency, Traffic
from ckpttrace.trace.columns import SKEW
from ckpttrace.trace.kinds import IoFlag, Kind, Op, Owner, Reason
from ckpttrace.trace.packed import Packer
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Bools, Ints, Table

_COLUMNS = [
    *("time", "duration", "queued", "serial", "disk", "flags", "sector", "bytes"),
    *("back_merges", "front_merges", "request_merges", "splits", "requeues"),
]
_OWNERS = [*(owner.name.lower() for owner in list(Owner)[1:]), "unknown"]


class TrafficByOwner:
    """Counts requests and bytes, written and read, by the owner of their blocks."""

    def __init__(self) -> None:
        self._counts: dict[str, Ints] = defaultdict(lambda: np.zeros(4, np.int64))
        self._labels = list(_OWNERS)

    def add(self, requests: Table) -> None:
        for op, at in ((Op.WRITE, 0), (Op.READ, 2)):
            chosen = np.flatnonzero(requests.op == op)
            owners = requests.owner[chosen]
            counts = np.bincount(owners)
            sizes = sums(owners, requests.bytes[chosen], len(counts))
            for owner in np.flatnonzero(counts).tolist():
                self._counts[Owner.word(owner)][at : at + 2] += (counts[owner], sizes[owner])

    def charge(self, label: str, requests: int, size: int) -> None:
        """Move some writes from `data` to a label of their own, which is then listed first."""
        self._counts["data"][:2] -= (requests, size)
        self._counts[label][:2] += (requests, size)
        if label not in self._labels:
            self._labels.insert(0, label)

    def traffic(self) -> list[Traffic]:
        rows = [(label, self._counts[label].tolist()) for label in self._labels]
        return [
            Traffic(label=label, write_requests=n[0], write_bytes=n[1], read_requests=n[2], read_bytes=n[3])
            for label, n in rows
            if any(n)
        ]


def is_done(requests: Table) -> Bools:
    """Which requests completed before the trace ended."""
    return ~(requests.flags & IoFlag.OPEN).astype(np.bool_)


def is_flushed(requests: Table) -> Bools:
    """Which writes the flusher sent. The kernel's own count of the flusher's pages can be far too high."""
    sent = (requests.reason != Reason.NONE) & (requests.op == Op.WRITE)
    return np.asarray(sent & (requests.owner != Owner.COPY))


def is_issued(requests: Table) -> Bools:
    """Which requests have a known time of issue."""
    return ~(requests.flags & IoFlag.ISSUE_UNSEEN).astype(np.bool_)


def is_timed(requests: Table) -> Bools:
    """Which requests have a known duration. For one that is still open, it is a lower bound."""
    return ~(requests.flags & (IoFlag.ISSUE_UNSEEN | IoFlag.END_UNSEEN)).astype(np.bool_)


@dataclass(frozen=True)
class DiskActivity:
    """What the disks did while one writer was followed. `others` is the traffic that was not its own."""

    others: list[Traffic]
    adjacent_share: float | None
    cache_flush: Latency
    read: Latency


@dataclass
class _Head:
    """Counts a disk's steps from one request to the next, and those that needed no seek."""

    steps: int = 0
    adjacent: int = 0
    sector: int | None = None

    def move(self, requests: Table) -> None:
        ends = requests.sector + (requests.bytes >> 9)
        self.steps += len(requests) - (self.sector is None)
        self.adjacent += total(requests.sector[1:] == ends[:-1]) + (int(requests.sector[0]) == self.sector)
        self.sector = int(ends[-1])


class DiskActivitySums:
    """Sums every request issued in an interval. Call `end_stretch` after each of `Trace.stretches`."""

    def __init__(self) -> None:
        self._by_owner, self._flushes, self._reads = TrafficByOwner(), Durations(), Durations()
        self._heads: dict[int, _Head] = defaultdict(_Head)
        self._moves: list[Table] = []

    def add(self, requests: Table) -> None:
        self._by_owner.add(requests)
        timed = is_timed(requests)
        self._flushes.add(requests.duration.compress(timed & (requests.op == Op.FLUSH)))
        self._reads.add(requests.duration.compress(timed & (requests.op == Op.READ)))
        moving = is_issued(requests) & (requests.op <= Op.WRITE)
        self._moves.append(requests.only("time", "disk", "sector", "bytes")[moving])

    def end_stretch(self) -> None:
        if self._moves:
            issued, self._moves = Table.join(self._moves).in_time_order(), []
            for disk in distinct(issued.disk).tolist():
                self._heads[disk].move(issued.where(issued.disk == disk))

    def apart_from(self, requests: int, size: int, disks: Ints) -> DiskActivity:
        """The activity, less the writer's own `requests` of `size` bytes on `disks`. Call it once."""
        self._by_owner.charge("own", requests, size)
        heads = [self._heads[disk] for disk in distinct(disks).tolist()]
        return DiskActivity(
            others=[row for row in self._by_owner.traffic() if row.label != "own"],
            adjacent_share=ratio(sum(head.adjacent for head in heads), sum(head.steps for head in heads)),
            cache_flush=self._flushes.latency(),
            read=self._reads.latency(),
        )


def read_requests(trace: Trace, start: int, end: int, serials: Ints) -> tuple[Table, DiskActivitySums]:
    """The requests with these ascending `serials`, and the sums of all requests from `start` to `end`."""
    own, others = Packer(Table.empty(_COLUMNS)), DiskActivitySums()
    for first, last in trace.stretches(Kind.REQUEST, start, end):
        for part in trace.chunks(Kind.REQUEST, [*_COLUMNS, "op", "owner"], first - SKEW, last):
            not_before, not_after = part.time >= first, part.time <= last
            issued = part.only("time", "duration", "disk", "op", "flags", "sector", "bytes", "owner")
            others.add(issued.where(not_before & not_after))
            # A request issued just outside the interval goes with the stretch at that end.
            here = (not_before | (first == start)) & (not_after | (last == end)) & overlaps(part, start, end)
            own.add(part.only(*_COLUMNS).where(here & (positions(part.serial, serials) >= 0)))
        others.end_stretch()
    return own.table().in_time_order(), others
