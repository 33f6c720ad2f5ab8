"""The tables with a row for each event, made in parts of bounded size."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpttrace.directory.calls import DirectoryCalls
from ckpttrace.export.tables.source import Columns, Source, where, words
from ckpttrace.kernel.arrays import positions
from ckpttrace.kernel.calls import is_sync, is_sync_of_all, open_calls
from ckpttrace.kernel.requests import is_done, is_flushed, is_issued
from ckpttrace.postgres.checkpoint.events import gather
from ckpttrace.postgres.settings import page_bytes
from ckpttrace.trace.kinds import Call, CallFlag, IoFlag, Kind, Lost, Op, Owner, Reason, Role, Span
from ckpttrace.trace.reader import overlaps
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND

_FLAGS = {
    "sync": IoFlag.SYNC,
    "meta": IoFlag.META,
    "fua": IoFlag.FUA,
    "preflush": IoFlag.PREFLUSH,
    "failed": IoFlag.ERROR,
}
_INTERFACES: dict[int, str] = {CallFlag.URING: "io_uring", CallFlag.AIO: "libaio"}
_LASTING = (Span.FLUSHER, Span.THROTTLE, Span.COMMIT)


def calls(source: Source) -> Iterator[Columns]:
    under = DirectoryCalls(source.trace, source.start, source.end) if source.of_directories else None
    for part in source.parts(Kind.CALL):
        yield _calls(source, under.once(part) if under else part, returned=True)
    unreturned = open_calls(source.trace)
    yield _calls(source, unreturned[overlaps(unreturned, source.start, source.end)], returned=False)


def _calls(source: Source, rows: Table, returned: bool) -> Columns:
    edges = [(-1, -1, 0), *((one.start, one.end, number) for number, one in source.checkpoints.items())]
    starts, ends, numbers = np.array(edges).T
    # A call that began before the recording belongs to the checkpoint that was running at its start.
    began = np.maximum(rows.time, source.trace.start)
    latest = np.searchsorted(starts, began, side="right") - 1
    done, ranged = np.full(len(rows), returned), ~(is_sync(rows) | is_sync_of_all(rows))
    summed = rows.flags & CallFlag.SUM != 0
    return {
        "checkpoint": where(began <= ends[latest], numbers[latest]),
        **source.when(rows.time),
        "duration_s": rows.duration / SECOND,
        "returned": done,
        "tid": rows.tid,
        "role": words(rows.role, Role.word),
        "call": words(rows.call, Call.word),
        "owner": words(rows.owner, Owner.word),
        **source.files(rows.file),
        "file_offset": where(ranged & ~summed, rows.offset),
        "calls": np.where(summed, rows.offset, 1),
        "bytes": where(ranged & (done | (rows.bytes > 0)), rows.bytes),
        "result": where(done, rows.result),
        "buffer": where(rows.buffer >= 0, rows.buffer),
        "interface": words(rows.flags & (CallFlag.URING | CallFlag.AIO), _INTERFACES.get),
    }


def requests(source: Source) -> Iterator[Columns]:
    charged = cache(partial(_charged, source))
    for rows in source.parts(Kind.REQUEST):
        issued = is_issued(rows)
        # The block layer never issues an empty flush to the device. Its duration is its caller's wait.
        timed = (issued | (rows.op == Op.EMPTY_FLUSH)) & (rows.flags & IoFlag.END_UNSEEN == 0)
        yield {
            "request": rows.serial,
            "checkpoint": partial(_charge, charged, rows, "checkpoint"),
            "checkpoint_bytes": partial(_charge, charged, rows, "bytes"),
            **source.when(rows.time),
            "queue_s": where(issued, rows.queued / SECOND),
            "duration_s": where(timed, rows.duration / SECOND),
            "completed": is_done(rows),
            "device": source.devices(rows.disk),
            "op": words(rows.op, Op.word),
            "sector": where(rows.bytes > 0, rows.sector),
            "bytes": rows.bytes,
            "owner": words(rows.owner, Owner.word),
            **source.files(rows.file),
            **_sender(rows),
            "bios": rows.bios,
            "merges": rows.back_merges.astype(np.int64) + rows.front_merges + rows.request_merges,
            "splits": rows.splits,
            "requeues": rows.requeues,
            **{name: rows.flags & bit != 0 for name, bit in _FLAGS.items()},
        }


def _charge(charged: Callable[[], Table], requests: Table, column: str) -> NDArray[Any]:
    table = charged()
    at = positions(requests.serial, table.serial)
    return where(at >= 0, table.columns[column][at] if len(table) else at)


def _charged(source: Source) -> Table:
    """The requests that carried a checkpoint's blocks, by `serial`, with how many of its `bytes` each had."""
    trace = source.trace
    unreturned, page = open_calls(trace), page_bytes(trace)
    found = [np.zeros((3, 0), np.int64)]
    for number, outline in source.checkpoints.items():
        events = gather(trace, outline, source.names, page, unreturned)
        serials, units = np.unique(events.extents.request[events.blocks.extent], return_counts=True)
        found.append(np.array([serials, np.full(len(serials), number), units * events.blocks.unit]))
    table = np.concatenate(found, axis=1)
    return Table(dict(zip(("serial", "checkpoint", "bytes"), table[:, table[0].argsort()], strict=True)))


def extents(source: Source) -> Iterator[Columns]:
    for rows in source.parts(Kind.PIECE):
        yield {
            "request": rows.request,
            **source.when(rows.time),
            "device": source.devices(rows.disk),
            "sector": rows.sector,
            "bytes": rows.bytes,
            **source.files(rows.file),
            "file_offset": rows.offset,
            **_sender(rows),
        }


def _sender(rows: Table) -> Columns:
    return {
        "tid": where(rows.tid != 0, rows.tid),
        "role": words(rows.role, Role.word),
        "call": words(rows.call, Call.word),
        "reason": words(rows.reason, Reason.word),
    }


def writeback(source: Source) -> Iterator[Columns]:
    columns = ["op", "owner", "reason", "tid", "bytes"]
    flushed = cache(partial(source.trace.table, Kind.REQUEST, columns, where=is_flushed))
    has_disks = bool(source.trace.snapshots[-1].disks)

    def sent(spans: Table) -> NDArray[Any]:
        return where((spans.what == Span.FLUSHER) & has_disks, _sent_during(spans, flushed()))

    for rows in source.parts(Kind.SPAN):
        yield {
            **source.when(rows.time),
            "duration_s": where(np.isin(rows.what, _LASTING), rows.duration / SECOND),
            "kind": words(rows.what, Span.word),
            "tid": rows.tid,
            "role": words(rows.role, Role.word),
            "reason": words(rows.reason, Reason.word),
            "bytes": partial(sent, rows),
        }


def _sent_during(spans: Table, requests: Table) -> Ints:
    """For each span, the bytes in the requests that its task queued between its start and its end."""
    sent = np.zeros(len(spans), np.int64)
    for tid in np.intersect1d(spans.tid, requests.tid).tolist():
        own, rows = requests[requests.tid == tid], spans.tid == tid
        queued = own.time - own.queued
        order = np.argsort(queued)
        so_far = np.append(0, np.cumsum(own.bytes[order]))
        first, last = (np.searchsorted(queued[order], edge[rows]) for edge in (spans.time, spans.end + 1))
        sent[rows] = so_far[last] - so_far[first]
    return sent


def losses(source: Source) -> Iterator[Columns]:
    for rows in source.parts(Kind.LOSS):
        yield {
            **source.when(rows.time),
            "duration_s": rows.duration / SECOND,
            "kind": words(rows.kind, Lost.word),
            "events": rows.count,
        }
