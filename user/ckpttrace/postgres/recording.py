"""What the whole recording shows apart from checkpoints and disks: WAL, writeback and who wrote."""

from collections import Counter, defaultdict

import numpy as np

from ckpttrace.kernel.arrays import latency, total
from ckpttrace.kernel.calls import call_name, is_sync, is_sync_file_range, is_write
from ckpttrace.kernel.probes import traced
from ckpttrace.kernel.requests import is_flushed
from ckpttrace.kernel.types import FlusherPasses, Writeback
from ckpttrace.postgres.checkpoint.measure import iso
from ckpttrace.postgres.relations import Names
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.settings import limits_at, settings_at
from ckpttrace.postgres.types import OpenCall, Recording, RoleCalls, Wal
from ckpttrace.postgres.wal import WalCalls
from ckpttrace.trace.kinds import Kind, Owner, Reason, Role, Span
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND, listing

# A busy server is always inside some call. One is worth showing once it has lasted this long.
_WORTH_SHOWING = 100_000_000


class Sums:
    """The writes of WAL and of temporary files, each role's calls on data files, and the flusher's bytes."""

    def __init__(self, scan: Scan) -> None:
        self._start, self._end = scan.start, scan.end
        self.wal_writes = self.wal_bytes = self.wal_volume = self.temporary_bytes = 0
        self.flushed: Counter[int] = Counter()  # by reason
        self._by_role: dict[str, Ints] = defaultdict(lambda: np.zeros(4, np.int64))

    def add_requests(self, requests: Table) -> None:
        sent = requests.where(is_flushed(requests))
        sent = sent[overlaps(sent, self._start, self._end)]
        for reason in np.unique(sent.reason).tolist():
            self.flushed[reason] += total(sent.bytes[sent.reason == reason])

    def add_calls(self, calls: Table, wal: WalCalls) -> None:
        self.wal_writes += len(wal.writes)
        self.wal_bytes += total(wal.writes.result)
        self.wal_volume += total(wal.writes.advance)
        self.temporary_bytes += total(calls.result[is_write(calls) & (calls.owner == Owner.TEMPORARY)])
        data = calls.only("role", "call", "result")[(calls.owner == Owner.DATA) & (calls.time >= self._start)]
        wrote, range_syncs, syncs = is_write(data), is_sync_file_range(data), is_sync(data)
        for role in np.flatnonzero(np.bincount(data.role)).tolist():
            own = data.role == role
            writes = own & wrote
            counts = (
                total(writes),
                total(data.result * writes),
                total(own & range_syncs),
                total(own & syncs),
            )
            self._by_role[Role.word(role)] += counts

    def roles(self) -> list[RoleCalls]:
        rows = sorted(((role, n.tolist()) for role, n in self._by_role.items()), key=lambda row: -row[1][1])
        return [
            RoleCalls(
                role=role, write_calls=n[0], written_bytes=n[1], sync_file_range_calls=n[2], fsync_calls=n[3]
            )
            for role, n in rows
        ]


def measure_recording(scan: Scan, sums: Sums) -> Recording:
    trace, start, end, unreturned = scan.trace, scan.start, scan.end, scan.unreturned
    snapshot = trace.snapshot_at(end)
    versions = [str(note["version"]) for note in trace.notes("server") if note.get("version")]
    due = snapshot.server.next_due_s
    return Recording(
        path=trace.name,
        start=iso(trace.epoch(start)),
        start_s=trace.epoch(start),
        seconds=(end - start) / SECOND,
        stopped_by=trace.ending.reason if trace.ending else None,
        host=snapshot.host,
        kernel=snapshot.kernel,
        server_version=snapshot.server.version or next(iter(versions), str(snapshot.server.major)),
        data_directory=snapshot.server.data_directory,
        filesystems=list(dict.fromkeys(root.filesystem for root in snapshot.roots if root.filesystem)),
        settings=settings_at(trace, end),
        limits=limits_at(trace, end),
        next_checkpoint_in_s=None if due is None else max(due - (end - snapshot.time) / SECOND, 0.0),
        wal=Wal(
            write_calls=sums.wal_writes,
            bytes=sums.wal_bytes,
            volume_bytes=sums.wal_volume,
            flush=scan.flushes.durations().latency(),
        ),
        writeback=_writeback(trace, start, end, sums.flushed),
        roles=sums.roles(),
        temporary_bytes=sums.temporary_bytes,
        open_calls=_open_calls(trace, scan.names, unreturned[overlaps(unreturned, start, end)]),
        notes=_notes(trace),
        whole=(start, end) == (trace.start, trace.end),
    )


def _writeback(trace: Trace, start: int, end: int, flushed: Counter[int]) -> Writeback:
    snapshot = trace.snapshot_at(end)
    spans = trace.table(Kind.SPAN, ["what", "reason", "amount"], start, end)
    passes = spans[(spans.what == Span.FLUSHER) & (spans.amount > 0)]
    dirty = [s.dirty_bytes for s in trace.samples if s.dirty_bytes is not None and start <= s.time <= end]
    flusher = [
        FlusherPasses(
            reason=Reason.word(reason).replace("_", " "),
            passes=total(passes.reason == reason),
            bytes=flushed[reason] if snapshot.disks else None,
            seconds=total(passes.duration[passes.reason == reason]) / SECOND,
        )
        for reason in sorted({*np.unique(passes.reason).tolist(), *flushed})
    ]
    throttling, commits = (
        latency(spans.duration[spans.what == what]) for what in (Span.THROTTLE, Span.COMMIT)
    )
    return Writeback(
        flusher=flusher if traced(snapshot, "writeback_start", "writeback_written") else None,
        throttling=throttling if traced(snapshot, "balance_dirty_pages") else None,
        journal_commits=commits if traced(snapshot, "jbd2_end_commit") else None,
        log_forces=total(spans.what == Span.LOG_FORCE) if traced(snapshot, "xfs_log_force") else None,
        peak_dirty_bytes=max(dirty, default=None),
    )


def _open_calls(trace: Trace, names: Names, calls: Table) -> list[OpenCall]:
    began = np.maximum(calls.time, trace.start)
    lasted = calls.end - began
    return [
        OpenCall(
            call=call_name(int(calls.call[i])),
            role=Role.word(int(calls.role[i])),
            name=names[int(calls.file[i])].name,
            start_s=trace.epoch(began[i]),
            at_least_s=int(lasted[i]) / SECOND,
        )
        for i in np.flatnonzero(lasted >= _WORTH_SHOWING)
    ]


def _notes(trace: Trace) -> list[str]:
    snapshot = trace.snapshots[-1]
    notes = [str(note.get("text")) for note in trace.notes("remark")]
    if not notes and not trace.notes("relations"):
        notes.append("Relations are shown by path: the trace holds no names, which `ckpttrace record` adds.")
    for root in snapshot.roots:
        if not root.disks:
            notes.append(
                f"{root.path or 'The data directory'} is on {root.filesystem or 'a filesystem'} with no "
                "block device, so its calls are traced but nothing below them."
            )
    copying = [disk.name for disk in snapshot.disks if disk.copies]
    queueless = [disk.name for disk in snapshot.disks if disk.bio_based and not disk.copies]
    for names, why in (
        (copying, "pages are copied on their way down"),
        (queueless, "there is no request queue"),
    ):
        if names:
            notes.append(
                f"I/O is measured at {listing(names)}, where {why}. Each bio counts as a request there, "
                "and merges below are not seen."
            )
    return list(dict.fromkeys(notes))
