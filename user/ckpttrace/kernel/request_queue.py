"""Which request a device was working on at each instant.

A trace does not show the order inside a device. The oldest request in flight is taken to be the one in
service, unless a later one overtook it. The device then serves several at once, and that one held up none.
"""

from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.intervals import Intervals
from ckpttrace.trace.kinds import IoFlag, Op
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Ints, Table


@dataclass(frozen=True)
class RequestQueue:
    """The requests of one filesystem's disks, in order of issue.

    Row `heads[i]` was in service during `turns[i]`. Turns are in order and do not overlap.
    """

    requests: Table
    heads: Ints
    turns: Intervals

    @classmethod
    def of(cls, requests: Table) -> "RequestQueue":
        """Empty flushes are left out if real ones were seen, since they only wait for those."""
        seen_by_device = (requests.op != Op.EMPTY_FLUSH) | ~np.any(requests.op == Op.FLUSH)
        unseen = requests.flags & IoFlag.ISSUE_UNSEEN != 0
        issued = np.where(unseen, requests.time - requests.queued, requests.time)
        order = np.argsort(issued, kind="stable")
        order = order[seen_by_device[order]]
        requests, issued = requests[order], issued[order]
        reach = np.maximum.accumulate(requests.end)
        starts = np.maximum(issued, np.concatenate([issued[:1], reach[:-1]]))
        overtaken = requests.end > np.minimum.accumulate(requests.end[::-1])[::-1]
        heads = np.flatnonzero((requests.end > starts) & ~overtaken)
        return cls(requests, heads, Intervals(starts[heads], requests.end[heads]))

    def head_at(self, times: Ints) -> Ints:
        """The row of the request in service at each time, or -1."""
        turn = np.searchsorted(self.turns.starts, times, side="right") - 1
        ends, heads = np.append(self.turns.ends, 0), np.append(self.heads, -1)
        return np.where(times < ends[turn], heads[turn], -1)

    def column_at(self, name: str, rows: Ints) -> Ints:
        """A column at rows from `head_at`, with -1 for none."""
        return np.append(self.requests.columns[name], -1)[rows]


def disks_of(trace: Trace, roots: list[int]) -> list[int]:
    """The lowest traced disks under some of the traced directories. That is where requests queue."""
    snapshot = trace.snapshots[-1]
    under = {disk for root in roots for disk in trace.disks_under(root)}
    known = sorted(disk for disk in under if disk < len(snapshot.disks))
    return [disk for disk in known if not snapshot.disks[disk].bio_based] or known
