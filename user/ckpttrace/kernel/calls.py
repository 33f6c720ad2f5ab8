"""Classify system calls, and find those that had not returned when the trace ended."""

import numpy as np

from ckpttrace.kernel.arrays import among, firsts
from ckpttrace.trace.kinds import Call, Kind, Lost
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Bools, Table

# The recorder stores a pending row once a second for each call in progress. So in a truncated trace, a call
# that was hanging has one within this many nanoseconds of the end.
_STILL_PENDING = 1_500_000_000


def is_write(calls: Table) -> Bools:
    """Which calls wrote at least one byte."""
    return (calls.call <= Call.PWRITEV) & (calls.result > 0)


def is_sync_file_range(calls: Table) -> Bools:
    return np.asarray(calls.call == Call.SYNC_FILE_RANGE)


def is_sync(calls: Table) -> Bools:
    """Which calls sync one file."""
    return among(calls.call, (Call.FSYNC, Call.FDATASYNC, Call.MSYNC))


def is_sync_of_all(calls: Table) -> Bools:
    return among(calls.call, (Call.SYNCFS, Call.SYNC))


def call_name(call: int) -> str:
    """The name to show for a call. write, pwrite and pwritev are all shown as write."""
    return "write" if Call.WRITE <= call <= Call.PWRITEV else Call.word(call)


def open_calls(trace: Trace) -> Table:
    """The calls that had not returned when the trace ends. `duration` is how long each had lasted."""
    if not trace.truncated:
        pending = trace.table(Kind.PENDING, start=trace.end)
        if len(pending) or trace.snapshots[-1].time == trace.end:
            return pending[pending.end >= trace.end]
    pending = trace.table(Kind.PENDING, start=trace.end - _STILL_PENDING)
    pending = pending[np.lexsort((-pending.end, pending.tid))]
    pending = pending[firsts(pending.tid)].in_time_order()
    if not len(pending):
        return pending
    since = int(pending.time.min())
    done = trace.table(Kind.CALL, ["tid"], since, where=lambda calls: np.isin(calls.tid, pending.tid))
    done = done.in_time_order()
    last = dict(zip(done.tid.tolist(), done.time.tolist(), strict=True))
    moved_on = np.array([last.get(tid, -1) for tid in pending.tid.tolist()]) >= pending.time
    # If calls were lost after one was last seen pending, it may have returned, so it is left out.
    losses = trace.table(Kind.LOSS, start=since, where=lambda rows: rows.kind == Lost.CALL)
    return pending[~moved_on & (pending.end > losses.end.max(initial=0))]
