"""The calls and requests that failed."""

import errno
import os
from dataclasses import replace

import numpy as np

from ckpttrace.kernel.calls import call_name
from ckpttrace.kernel.failure import SHORT_WRITE, Failure
from ckpttrace.postgres.scan import Scan
from ckpttrace.trace.kinds import Call, IoFlag, Op, Owner
from ckpttrace.trace.table import Bools, Ints, Table

# The server tries again after these, or does without the call. From 512 on, the kernel restarts it.
_HARMLESS = [errno.EINTR, errno.EAGAIN, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL, errno.EBADF]
_RESTARTED = 512
# A device may refuse a discard or a write of zeros, and the kernel then does without.
_REQUESTS = {Op.READ: "read", Op.WRITE: "write", Op.FLUSH: "cache flush"}


def failed(calls: Table) -> Bools:
    found: Bools = (calls.result < 0) & (calls.result > -_RESTARTED)
    found[found] = ~np.isin(-calls.result[found], _HARMLESS)
    return found


class Failures:
    """Takes calls and requests a part at a time."""

    def __init__(self, scan: Scan, page_bytes: int) -> None:
        self._scan, self._page_bytes = scan, page_bytes
        self._found: dict[tuple[str, str], Failure] = {}

    def add_calls(self, calls: Table) -> None:
        names, bad = self._scan.names, calls.where(failed(calls))
        for call, result in set(zip(bad.call.tolist(), bad.result.tolist(), strict=True)):
            same = bad[(bad.call == call) & (bad.result == result)]
            self._add(call_name(call), os.strerror(-result), names[int(same.file[0])].name, same.end)
        odd = (calls.call == Call.PWRITE) & (calls.owner == Owner.DATA) & (calls.result > 0)
        short = calls.where(odd & (calls.result & (self._page_bytes - 1) != 0))
        for file in np.unique(short.file).tolist():
            if names[file].tablespace:
                self._add("write", SHORT_WRITE, names[file].name, short.end[short.file == file])

    def add_requests(self, requests: Table) -> None:
        scan, bad = self._scan, requests.where(requests.flags & IoFlag.ERROR != 0)
        bad = bad[(bad.end >= scan.start) & (bad.end <= scan.end)]
        for index, disk in enumerate(scan.trace.snapshots[-1].disks if len(bad) else ()):
            for op, word in _REQUESTS.items():
                if len(ends := bad.end[(bad.disk == index) & (bad.op == op)]):
                    self._add(f"{word} request", f"{disk.name} returned an error", disk.name, ends)

    def found(self) -> list[Failure]:
        """The earliest first."""
        return sorted(self._found.values(), key=lambda failure: failure.first_s or 0)

    def _add(self, operation: str, error: str, name: str, times: Ints) -> None:
        first, last = (self._scan.trace.epoch(time) for time in (times.min(), times.max()))
        new = Failure(operation=operation, error=error, name=name, count=0, first_s=first, last_s=last)
        known = self._found.get((operation, error), new)
        self._found[operation, error] = replace(
            known,
            count=known.count + len(times),
            first_s=min(first, known.first_s or first),
            last_s=max(last, known.last_s or last),
        )
