"""The limits that the server's control group puts on its disks."""

import re
from dataclasses import dataclass

from ckpttrace.sources.trace import Trace

_V1 = re.compile(r"blkio\.throttle\.(r|w)(?:ead|rite)_(bps|iops)_device")
_LINE = re.compile(r"^(\d{1,9}):(\d{1,9}) (.*)$", re.MULTILINE | re.ASCII)
_LIMIT = re.compile(r"\b([rw](?:bps|iops))=([1-9]\d{0,17})\b", re.ASCII)
_MINOR_BITS = 20


@dataclass(frozen=True, kw_only=True)
class Limit:
    """`key` is as in io.max: rbps, wbps, riops or wiops. `disk` indexes the trace's disks."""

    file: str
    key: str
    per_s: int
    disk: int
    disk_name: str


def limits(trace: Trace) -> list[Limit]:
    """Every limit that was in force at some time, the lowest first."""
    found = set()
    for snapshot in trace.snapshots:
        disks = {disk.dev: (index, disk.name) for index, disk in enumerate(snapshot.disks)}
        for quota in snapshot.quotas:
            old = _V1.fullmatch(quota.file)
            for major, minor, rest in _LINE.findall(quota.text):
                if disk := disks.get(int(major) << _MINOR_BITS | int(minor)):
                    found |= {
                        Limit(file=quota.file, key=key, per_s=int(value), disk=disk[0], disk_name=disk[1])
                        for key, value in _LIMIT.findall(f"{old[1]}{old[2]}={rest}" if old else rest)
                    }
    return sorted(found, key=lambda limit: (limit.per_s, limit.key, limit.disk))
