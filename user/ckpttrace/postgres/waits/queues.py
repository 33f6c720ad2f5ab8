"""Whose request a device was working on at each instant.

A trace does not show the order inside a device, so the oldest request in flight stands for it: any
later one has at least that request ahead of it.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ckpttrace.kernel.calls import is_sync
from ckpttrace.kernel.intervals import Intervals
from ckpttrace.postgres.checkpoint.outline import Outline
from ckpttrace.trace.kinds import Call, IoFlag, Mark, Op, Owner, Reason, Role
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Ints, Table

DATA_ROOT, WAL_ROOT = 0, 1
REQUEST_COLUMNS = [
    *("time", "duration", "queued", "disk", "op", "flags", "sector", "bytes"),
    *("owner", "file", "tid", "role", "call", "reason"),
]


class Party(IntEnum):
    """On whose behalf a request was sent."""

    UNKNOWN = 0
    WAL = 1
    CHECKPOINT = 2  # its pages, sent while it writes
    FSYNC = 3  # pages that its sync phase sent
    FLUSHER = 4  # the cluster's pages, sent by the kernel
    BACKENDS = 5  # pages that other server processes sent
    READS = 6
    JOURNAL = 7  # and other metadata
    NEIGHBOUR = 8
    SEGMENTS = 9  # making and recycling WAL segments
    DISCARD = 10
    RECORDER = 11
    CACHE_FLUSH = 12

    @property
    def word(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class PhaseTimes:
    """What the server was doing, which says whom a request without a clear sender served."""

    writing: Intervals
    syncing: Intervals
    cleaning: Intervals

    @classmethod
    def of(cls, outlines: list[Outline]) -> "PhaseTimes":
        phases = (Mark.WRITE, Mark.SYNC, Mark.CLEANUP)
        return cls(
            *(Intervals.from_pairs(filter(None, (o.phase(mark) for o in outlines))) for mark in phases)
        )

    def parties(self, requests: Table, fills: Intervals) -> Ints:
        """`fills` are the calls that make or rename a WAL segment."""
        r = requests
        data, wal = (r.owner == Owner.DATA) | (r.owner == Owner.TEMPORARY), r.owner == Owner.WAL
        own = data & (r.role == Role.CHECKPOINTER)
        # A cgroup's throttle and btrfs leave the sending to a kernel worker, outside any flusher pass.
        handed_on = data & (r.role == Role.KWORKER) & (r.reason == Reason.NONE)
        unsynced = wal & (r.call != Call.FDATASYNC)

        def during(spans: Intervals, chosen: Bools) -> Bools:
            found, rows = np.zeros(len(r), np.bool_), np.flatnonzero(chosen)
            found[rows] = spans.hold(r.time[rows] - r.queued[rows])
            return found

        rules = {
            Party.CACHE_FLUSH: (r.op == Op.FLUSH) | (r.op == Op.EMPTY_FLUSH),
            Party.RECORDER: r.owner == Owner.RECORDER,
            Party.NEIGHBOUR: (r.role == Role.NEIGHBOUR) | ((r.owner == Owner.NEIGHBOUR) & (r.op <= Op.WRITE)),
            Party.DISCARD: r.op == Op.DISCARD,
            Party.READS: (data | wal) & (r.op == Op.READ),
            Party.SEGMENTS: during(fills, unsynced),
            Party.WAL: wal,
            Party.FSYNC: (own & is_sync(r)) | during(self.syncing, handed_on),
            Party.CHECKPOINT: own | during(self.writing, handed_on),
            Party.FLUSHER: data & (r.role >= Role.KWORKER),
            Party.BACKENDS: data,
            Party.JOURNAL: (r.owner == Owner.JOURNAL) | (r.owner == Owner.METADATA),
        }
        # The first rule that holds counts. np.select takes ten times as long.
        found = np.full(len(r), Party.UNKNOWN, np.int8)
        for party, holds in reversed(rules.items()):
            found += (int(party) - found) * holds
        return found.astype(np.int64)


@dataclass(frozen=True)
class Queue:
    """The requests of one filesystem's disks in order of issue, with a `party` column.

    The row `heads[i]` was the oldest in flight during `turns[i]`. Turns are in order and do not overlap.
    """

    requests: Table
    heads: Ints
    turns: Intervals

    @classmethod
    def of(cls, requests: Table) -> "Queue":
        """Waits for a flush are left out where the flush itself shows: no device sees them."""
        seen_by_device = (requests.op != Op.EMPTY_FLUSH) | ~np.any(requests.op == Op.FLUSH)
        unseen = requests.flags & IoFlag.ISSUE_UNSEEN != 0
        issued = np.where(unseen, requests.time - requests.queued, requests.time)
        order = np.argsort(issued, kind="stable")
        order = order[seen_by_device[order]]
        requests, issued = requests[order], issued[order]
        reach = np.maximum.accumulate(requests.end)
        starts = np.maximum(issued, np.concatenate([issued[:1], reach[:-1]]))
        heads = np.flatnonzero(requests.end > starts)
        return cls(requests, heads, Intervals(starts[heads], requests.end[heads]))

    def head_at(self, times: Ints) -> Ints:
        """The row of the oldest request in flight at each time, or -1."""
        turn = np.searchsorted(self.turns.starts, times, side="right") - 1
        ends, heads = np.append(self.turns.ends, 0), np.append(self.heads, -1)
        return np.where(times < ends[turn], heads[turn], -1)

    def column_at(self, name: str, rows: Ints) -> Ints:
        """A column at rows from `head_at`, with -1 for none."""
        return np.append(self.requests.columns[name], -1)[rows]


def disks_of(trace: Trace, roots: list[int]) -> list[int]:
    """The lowest traced disks under some of the cluster's directories, which is where requests queue."""
    snapshot = trace.snapshots[-1]
    under = {disk for root in roots for disk in trace.disks_under(root)}
    known = sorted(disk for disk in under if disk < len(snapshot.disks))
    return [disk for disk in known if not snapshot.disks[disk].bio_based] or known
