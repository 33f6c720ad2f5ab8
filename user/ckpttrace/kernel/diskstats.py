"""Count requests as /proc/diskstats does, and check our counts against the kernel's."""

from dataclasses import astuple
from typing import Literal

import numpy as np

from ckpttrace.kernel.arrays import SECTOR, total
from ckpttrace.kernel.requests import is_done
from ckpttrace.kernel.types import DiskCounts
from ckpttrace.trace.facts import Disk, Sample
from ckpttrace.trace.kinds import Op
from ckpttrace.trace.table import Bools, Ints, Table

_MERGES = ["back_merges", "front_merges", "request_merges"]
# Fields of a disk's stat file, from 0.
_WRITES, _WRITE_MERGES, _WRITE_SECTORS, _IN_FLIGHT, _FLUSHES = 4, 5, 6, 8, 15
# The samples before and after the start of a recording, and before and after its stop.
EDGE_SAMPLES = 4

Agreement = Literal["exact", "within-edges", "bytes-only", "differs"]


def counts_as_write(requests: Table) -> Bools:
    write: Bools = (requests.op == Op.WRITE) | (requests.op == Op.EMPTY_FLUSH) | (requests.op == Op.ZEROES)
    return write


def count(requests: Table) -> tuple[int, int, int, int]:
    """As diskstats does: a merge when it happens, and the rest at completion."""
    write, done = counts_as_write(requests), is_done(requests)
    merges = sum(total(requests.columns[name] * write) for name in _MERGES)
    flushes = total(done & (requests.op == Op.FLUSH))
    return total(write & done), total(requests.bytes * (write & done)), merges, flushes


def as_counts(values: list[int]) -> DiskCounts:
    requests, size, merges, flushes = values
    return DiskCounts(write_requests=requests, write_bytes=size, write_merges=merges, flushes=flushes)


def check(
    ours: DiskCounts, disk: Disk, index: int, edges: list[Sample], at_samples: Ints, doubtful_bytes: int
) -> tuple[DiskCounts | None, Agreement | None]:
    """The counters were read on both sides of each end, so ours must lie between the two differences."""
    rows = [edge.diskstats[index] for edge in edges if index < len(edge.diskstats)]
    if len(rows) < EDGE_SAMPLES or min(map(len, rows)) <= _FLUSHES:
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
        allowed = flying * largest + doubtful_bytes + int(at_samples[1])
        close = inner[1] - allowed <= ours.write_bytes <= outer[1] + allowed
        return as_counts(inner), "bytes-only" if close else "differs"
    for theirs in (inner, outer):
        if list(astuple(ours)) == theirs:
            return as_counts(theirs), "exact"
    slack = at_samples + np.array([flying, flying * largest, flying * largest // 4096, flying])
    within = all(
        low - allowed <= value <= high + allowed
        for value, low, high, allowed in zip(astuple(ours), inner, outer, slack, strict=True)
    )
    return as_counts(inner), "within-edges" if within else "differs"
