"""The figures of a whole recording, apart from its checkpoints and disks: WAL, and who wrote what."""

from collections import defaultdict

import numpy as np

from ckpttrace.kernel.arrays import total
from ckpttrace.kernel.calls import call_name, is_sync, is_sync_file_range, is_write
from ckpttrace.kernel.devices import queueless_notes
from ckpttrace.kernel.types import Writeback
from ckpttrace.kernel.writeback import limits_at
from ckpttrace.postgres.checkpoint.measure import iso
from ckpttrace.postgres.relations import Names
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.settings import settings_at
from ckpttrace.postgres.types import OpenCall, Recording, RoleCalls, Wal
from ckpttrace.postgres.wal import WalCalls
from ckpttrace.trace.kinds import Owner, Role
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND

# A busy server is always inside some call. One is worth showing once it has lasted this long.
_WORTH_SHOWING = 100_000_000


class Sums:
    """Sums the writes of WAL and of temporary files, and each role's calls on data files."""

    def __init__(self, scan: Scan) -> None:
        self._start = scan.start
        self.wal_writes = self.wal_bytes = self.wal_volume = self.temporary_bytes = 0
        self._by_role: dict[str, Ints] = defaultdict(lambda: np.zeros(4, np.int64))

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


def measure_recording(scan: Scan, sums: Sums, writeback: Writeback) -> Recording:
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
        writeback=writeback,
        roles=sums.roles(),
        temporary_bytes=sums.temporary_bytes,
        open_calls=_open_calls(trace, scan.names, unreturned[overlaps(unreturned, start, end)]),
        notes=_notes(trace),
        whole=(start, end) == (trace.start, trace.end),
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
    notes += queueless_notes(snapshot.disks)
    return list(dict.fromkeys(notes))
