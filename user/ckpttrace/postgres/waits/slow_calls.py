"""Pick the slowest fsyncs and WAL flushes, and have kernel/slow_fsync.py say what each waited for."""

import numpy as np

from ckpttrace.kernel.arrays import among, total
from ckpttrace.kernel.calls import is_sync
from ckpttrace.kernel.intervals import Intervals
from ckpttrace.kernel.request_queue import disks_of
from ckpttrace.kernel.slow_fsync import explain_fsync
from ckpttrace.postgres.waits.context import Context
from ckpttrace.postgres.waits.io_per_sample import MOST_SLOW_CALLS
from ckpttrace.postgres.waits.io_sources import DATA_ROOT, SOURCE_NAMES
from ckpttrace.postgres.waits.types import SlowCall
from ckpttrace.trace.kinds import Call, Op, Owner, Role, Span
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND


def slow_calls(context: Context, syncs: Table) -> list[SlowCall]:
    """The slowest of `syncs` and the slowest WAL flushes, slowest first."""
    pending = context.unreturned[(context.unreturned.owner == Owner.WAL) & is_sync(context.unreturned)]
    flushes = context.flushes.slowest(MOST_SLOW_CALLS)
    flushes = Table.join([flushes, pending[pending.call == Call.FDATASYNC].only(*flushes.columns)])
    found = [_explain(context, syncs[row : row + 1]) for row in range(len(syncs))]
    found += [_explain(context, flushes[row : row + 1]) for row in range(len(flushes))]
    return sorted(found, key=lambda call: -call.seconds)


def _explain(context: Context, call: Table) -> SlowCall:
    """Explain the one row in `call`. A row with no `file` column is a WAL flush."""
    trace = context.trace
    start, end, tid = int(call.time[0]), int(call.end[0]), int(call.tid[0])
    flush = "file" not in call.columns
    if flush:
        calls = context.calls(end, end)
        call = calls[(calls.tid == tid) & (calls.end == end)]
    file = int(call.file[0])
    root = trace.files[file].root if file in trace.files else DATA_ROOT
    requests = context.requests(start, end)
    requests = requests[among(requests.disk, disks_of(trace, [root]))]
    returned = not np.any((context.unreturned.tid == tid) & (context.unreturned.end == end))
    if not returned:
        requests.columns["duration"] = np.minimum(requests.end, end) - requests.time
    spans = context.spans(start, end)
    sleeps, commits = spans[spans.what == Span.THROTTLE], context.commits(root, spans)
    own = (requests.file == file) & (requests.op == Op.WRITE) & (requests.end <= end)
    return SlowCall(
        call="wal-flush" if flush else "fsync",
        role=Role.word(int(call.role[0])),
        name=context.names[file].name,
        start_s=trace.epoch(start),
        seconds=(end - start) / SECOND,
        returned=returned,
        own_bytes=total(requests.bytes[own]),
        parts=explain_fsync(
            start, end, file, requests, commits, Intervals.of(sleeps[sleeps.tid == tid]), SOURCE_NAMES
        ),
    )
