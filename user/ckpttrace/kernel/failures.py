"""The calls and requests that failed."""

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ckpttrace.kernel.calls import call_name
from ckpttrace.trace.kinds import Call, IoFlag, Op, Owner
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Ints, Table

# A program retries after these errors, or does without the call. From 512 on, the kernel restarts the call
# itself.
_HARMLESS = [errno.EINTR, errno.EAGAIN, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL, errno.EBADF]
_RESTARTED = 512
# A device may refuse a discard or a write of zeros, and the kernel then does without.
_REQUESTS = {Op.READ: "read", Op.WRITE: "write", Op.FLUSH: "cache flush"}
SHORT_WRITE = "only a part of a page was written"


@dataclass(frozen=True, kw_only=True)
class Failure:
    """All failures of one `operation` with one `error`. `name` is the first one's file or device.

    Times are seconds since 1970, and `first` is ISO 8601 as a log gives it. `panic` says that the log shows
    the writer crashing on them. `error` is null for a crash that is not about storage.
    """

    operation: str
    error: str | None
    name: str | None
    count: int
    first: str | None = None
    first_s: float | None
    last_s: float | None
    panic: bool = False


def failed(calls: Table) -> Bools:
    """Which calls returned an error that matters."""
    found: Bools = (calls.result < 0) & (calls.result > -_RESTARTED)
    found[found] = ~np.isin(-calls.result[found], _HARMLESS)
    return found


class Failures:
    """Collects the failures from `start` to `end`. Calls and requests may come in any number of parts."""

    def __init__(self, trace: Trace, start: int, end: int, file_name: Callable[[int], str]) -> None:
        self._trace, self._start, self._end, self._file_name = trace, start, end, file_name
        self._found: dict[tuple[str, str], Failure] = {}

    def add_calls(self, calls: Table) -> None:
        bad = calls.where(failed(calls))
        for call, result in set(zip(bad.call.tolist(), bad.result.tolist(), strict=True)):
            same = bad[(bad.call == call) & (bad.result == result)]
            self._add(call_name(call), os.strerror(-result), self._file_name(int(same.file[0])), same.end)

    def add_short_writes(self, calls: Table, page_bytes: int, is_paged: Callable[[int], bool]) -> None:
        """Count writes that ended inside a page, in files that are only ever written in whole pages."""
        wrote = (calls.call == Call.PWRITE) & (calls.owner == Owner.DATA) & (calls.result > 0)
        short = calls.where(wrote & (calls.result & (page_bytes - 1) != 0))
        for file in filter(is_paged, np.unique(short.file).tolist()):
            self._add("write", SHORT_WRITE, self._file_name(file), short.end[short.file == file])

    def add_requests(self, requests: Table) -> None:
        bad = requests.where(requests.flags & IoFlag.ERROR != 0)
        bad = bad[(bad.end >= self._start) & (bad.end <= self._end)]
        for index, disk in enumerate(self._trace.snapshots[-1].disks if len(bad) else ()):
            for op, word in _REQUESTS.items():
                if len(ends := bad.end[(bad.disk == index) & (bad.op == op)]):
                    self._add(f"{word} request", f"{disk.name} returned an error", disk.name, ends)

    def found(self) -> list[Failure]:
        """The failures, grouped by operation and error, the earliest first."""
        return sorted(self._found.values(), key=lambda failure: failure.first_s or 0)

    def _add(self, operation: str, error: str, name: str, times: Ints) -> None:
        first, last = (self._trace.epoch(time) for time in (times.min(), times.max()))
        new = Failure(operation=operation, error=error, name=name, count=0, first_s=first, last_s=last)
        known = self._found.get((operation, error), new)
        self._found[operation, error] = replace(
            known,
            count=known.count + len(times),
            first_s=min(first, known.first_s or first),
            last_s=max(last, known.last_s or last),
        )
