"""The I/O limits of the writer's control group: io.max, or blkio.throttle in cgroup v1."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ckpttrace.trace.facts import Snapshot
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Ints
from ckpttrace.units import listing

_V1 = re.compile(r"blkio\.throttle\.(r|w)(?:ead|rite)_(bps|iops)_device")
_LINE = re.compile(r"^(\d{1,9}):(\d{1,9}) (.*)$", re.MULTILINE | re.ASCII)
_LIMIT = re.compile(r"\b([rw](?:bps|iops))=([1-9]\d{0,17})\b", re.ASCII)
_MINOR_BITS = 20


@dataclass(frozen=True, kw_only=True, order=True)
class Limit:
    """One limit. `key` is as in io.max: rbps, wbps, riops or wiops.

    `disks` index the trace's disks. A limit on a volume covers all the disks under it.
    """

    per_s: int
    key: str
    disks: tuple[int, ...]
    disk_name: str
    file: str


def limits(trace: Trace, edges: Ints) -> dict[Limit, Bools]:
    """Every limit, the lowest first, with whether it held throughout each step between `edges`."""
    found: dict[Limit, Bools] = defaultdict(lambda: np.zeros(len(trace.snapshots), np.bool_))
    for index, snapshot in enumerate(trace.snapshots):
        for limit in _in_force(snapshot):
            found[limit][index] = True
    at = np.maximum(np.searchsorted([each.time for each in trace.snapshots], edges, side="right") - 1, 0)
    return {limit: found[limit][at[:-1]] & found[limit][at[1:]] for limit in sorted(found)}


def _in_force(snapshot: Snapshot) -> Iterator[Limit]:
    for quota in snapshot.quotas:
        old = _V1.fullmatch(quota.file)
        for major, minor, rest in _LINE.findall(quota.text):
            dev = int(major) << _MINOR_BITS | int(minor)
            below = {disk for root in snapshot.roots if dev in root.volumes for disk in root.disks}
            disks = {
                at: disk.name for at, disk in enumerate(snapshot.disks) if disk.dev == dev or at in below
            }
            name = listing(list(disks.values()))
            name = f"the volume {major}:{minor} over {name}" if below else name
            for key, value in _LIMIT.findall(f"{old[1]}{old[2]}={rest}" if old else rest) if disks else ():
                yield Limit(file=quota.file, key=key, per_s=int(value), disks=tuple(disks), disk_name=name)
