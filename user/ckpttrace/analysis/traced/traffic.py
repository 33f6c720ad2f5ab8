"""Everything that the disks did, whoever asked for it."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ckpttrace.analysis.traced.arrays import Durations, distinct, ratio, sums, total
from ckpttrace.analysis.traced.events import Events
from ckpttrace.model.io import Latency, Traffic
from ckpttrace.sources.trace import Table, Trace
from ckpttrace.sources.trace.columns import SKEW
from ckpttrace.sources.trace.kinds import IoFlag, Kind, Op, Owner
from ckpttrace.sources.trace.table import Bools, Ints

_LABELS = ["checkpoint", *(owner.name.lower() for owner in list(Owner)[1:]), "unknown"]


class Tally:
    """Requests and bytes by label."""

    def __init__(self) -> None:
        self._counts: dict[str, Ints] = defaultdict(lambda: np.zeros(4, np.int64))

    def add(self, requests: Table) -> None:
        for op, at in ((Op.WRITE, 0), (Op.READ, 2)):
            chosen = np.flatnonzero(requests.op == op)
            owners = requests.owner[chosen]
            counts = np.bincount(owners)
            sizes = sums(owners, requests.bytes[chosen], len(counts))
            for owner in np.flatnonzero(counts).tolist():
                self._counts[Owner.word(owner)][at : at + 2] += (counts[owner], sizes[owner])

    def charge(self, requests: int, size: int) -> None:
        """Move writes from `data` to `checkpoint`."""
        self._counts["data"][:2] -= (requests, size)
        self._counts["checkpoint"][:2] += (requests, size)

    def traffic(self) -> list[Traffic]:
        rows = [(label, self._counts[label].tolist()) for label in _LABELS]
        return [
            Traffic(label=label, write_requests=n[0], write_bytes=n[1], read_requests=n[2], read_bytes=n[3])
            for label, n in rows
            if any(n)
        ]


def is_done(requests: Table) -> Bools:
    return ~(requests.flags & IoFlag.OPEN).astype(np.bool_)


def is_issued(requests: Table) -> Bools:
    """Those whose time of issue is known."""
    return ~(requests.flags & IoFlag.ISSUE_UNSEEN).astype(np.bool_)


def is_timed(requests: Table) -> Bools:
    """Those whose duration is known. For one that is still open, it is a lower bound."""
    return ~(requests.flags & (IoFlag.ISSUE_UNSEEN | IoFlag.END_UNSEEN)).astype(np.bool_)


def own_bytes(events: Events) -> Ints:
    """For each of the checkpoint's requests, the bytes in it that are the checkpoint's."""
    found = events.claim_request[events.claim_request >= 0]
    return np.bincount(found, minlength=len(events.requests)) * events.claims.unit


@dataclass(frozen=True)
class Meanwhile:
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
        if len(requests):
            ends = requests.sector + (requests.bytes >> 9)
            self.steps += len(requests) - (self.sector is None)
            self.adjacent += total(requests.sector[1:] == ends[:-1]) + (
                int(requests.sector[0]) == self.sector
            )
            self.sector = int(ends[-1])


def meanwhile(trace: Trace, events: Events) -> Meanwhile:
    start, end, mine = events.outline.start, events.outline.end, events.requests
    columns = ["time", "duration", "disk", "op", "flags", "sector", "bytes", "owner"]
    tally, flushes, reads = Tally(), Durations(), Durations()
    heads = {disk: _Head() for disk in distinct(mine.disk).tolist()}
    for first, last in trace.stretches(Kind.REQUEST, start, end):
        moves = [Table.empty(["time", "disk", "sector", "bytes"])]
        for part in trace.chunks(Kind.REQUEST, columns, first - SKEW, last):
            part = part.where((part.time >= first) & (part.time <= last))
            tally.add(part)
            timed = is_timed(part)
            flushes.add(part.duration.compress(timed & (part.op == Op.FLUSH)))
            reads.add(part.duration.compress(timed & (part.op == Op.READ)))
            moves.append(part.only(*moves[0].columns)[is_issued(part) & (part.op <= Op.WRITE)])
        issued = Table.join(moves).in_time_order()
        for disk, head in heads.items():
            head.move(issued.where(issued.disk == disk))
    inside = mine.time <= end
    tally.charge(total(inside), total(own_bytes(events)[inside]))
    return Meanwhile(
        others=[row for row in tally.traffic() if row.label != "checkpoint"],
        adjacent_share=ratio(sum(h.adjacent for h in heads.values()), sum(h.steps for h in heads.values())),
        cache_flush=flushes.latency(),
        read=reads.latency(),
    )
