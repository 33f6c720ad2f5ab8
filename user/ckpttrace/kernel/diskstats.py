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
# The counters are sampled just before and just after the start of a recording, and likewise at its stop.
EDGE_SAMPLES = 4

Agreement = Literal["exact", "within-edges", "bytes-only", "differs"]


def counts_as_write(requests: Table) -> Bools:
    write: Bools = (requests.op == Op.WRITE) | (requests.op == Op.EMPTY_FLUSH) | (requests.op == Op.ZEROES)
    return write


def count(requests: Table) -> tuple[int, int, int, int]:
    """Write requests, bytes, merges and flushes. Merges count at once, and the rest on completion."""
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
    """The kernel's counts for disk number `index`, and how well ours agree. Both are None if it has none.

    The counters were read on both sides of the start and of the stop. Ours must lie between the inner and the
    outer difference, give or take the requests that were in flight or completing `at_samples`.
    """
    rows = [edge.diskstats[index] for edge in edges if index < len(edge.diskstats)]
    if len(rows) < EDGE_SAMPLES or min(map(len, rows)) <= _FLUSHES:
        return None, None
    read = [(row[_WRITES], row[_WRITE_SECTORS] * SECTOR, row[_WRITE_MERGES], row[_FLUSHES]) for row in rows]
    inner, outer = ([b - a for a, b in zip(read[i], read[-1 - i], strict=True)] for i in (1, 0))
    # With iostats off the counters stand still, except on bio-based devices in old kernels.
    if disk.iostats == 0 and not (disk.bio_based and any(outer)):
        return None, None
    # The kernel and the trace may count a request that is in flight at an edge on different sides of it.
    flying = max(row[_IN_FLIGHT] for row in rows[:2]) + max(row[_IN_FLIGHT] for row in rows[2:])
    largest = (disk.max_sectors_kb or 1280) << 10
    if disk.bio_based:
        # Only bytes can be compared: the driver counts each part of a bio that it splits, and may count a
        # write with a flush twice.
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
