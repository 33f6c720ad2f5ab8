"""Everything that the disks did, whoever asked for it."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import Durations, distinct, ratio, sums, total
from ckpttrace.kernel.types import Latency, Traffic
from ckpttrace.trace.kinds import IoFlag, Op, Owner, Reason
from ckpttrace.trace.table import Bools, Ints, Table

_OWNERS = [*(owner.name.lower() for owner in list(Owner)[1:]), "unknown"]


class TrafficByOwner:
    """Requests and bytes by label."""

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
        """Move writes from `data` to `checkpoint`."""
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
    return ~(requests.flags & IoFlag.OPEN).astype(np.bool_)


def is_flushed(requests: Table) -> Bools:
    """The writes that a pass of the flusher sent. The kernel's own count of its pages can be far too high."""
    sent = (requests.reason != Reason.NONE) & (requests.op == Op.WRITE)
    return np.asarray(sent & (requests.owner != Owner.COPY))


def is_issued(requests: Table) -> Bools:
    """Those whose time of issue is known."""
    return ~(requests.flags & IoFlag.ISSUE_UNSEEN).astype(np.bool_)


def is_timed(requests: Table) -> Bools:
    """Those whose duration is known. For one that is still open, it is a lower bound."""
    return ~(requests.flags & (IoFlag.ISSUE_UNSEEN | IoFlag.END_UNSEEN)).astype(np.bool_)


@dataclass(frozen=True)
class DiskActivity:
    """The disks during one checkpoint."""

    others: list[Traffic]
    adjacent_share: float | None
    cache_flush: Latency
    read: Latency


@dataclass
class _Head:
    """A disk's steps from one request to the next, and how many began where the one before had ended."""

    steps: int = 0
    adjacent: int = 0
    sector: int | None = None

    def move(self, requests: Table) -> None:
        ends = requests.sector + (requests.bytes >> 9)
        self.steps += len(requests) - (self.sector is None)
        self.adjacent += total(requests.sector[1:] == ends[:-1]) + (int(requests.sector[0]) == self.sector)
        self.sector = int(ends[-1])


class DiskActivitySums:
    """Takes every request that was issued during a checkpoint, one stretch of time after another."""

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
        """Once. The checkpoint's own were so many requests and bytes, on `disks`."""
        self._by_owner.charge("own", requests, size)
        heads = [self._heads[disk] for disk in distinct(disks).tolist()]
        return DiskActivity(
            others=[row for row in self._by_owner.traffic() if row.label != "own"],
            adjacent_share=ratio(sum(head.adjacent for head in heads), sum(head.steps for head in heads)),
            cache_flush=self._flushes.latency(),
            read=self._reads.latency(),
        )
