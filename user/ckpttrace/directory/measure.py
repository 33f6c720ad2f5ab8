"""Measure a recording of directories in a few passes, each of bounded memory."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from ckpttrace.directory.calls import DirectoryCalls
from ckpttrace.directory.files import FileSums, WriterSums
from ckpttrace.directory.flushes import LARGE_BYTES, UNENDED, WRITEBACK, find_flushes
from ckpttrace.directory.holders import Hold, find_holds
from ckpttrace.directory.names import path_of, program_of
from ckpttrace.directory.types import DirectoryRecording, Flush, OpenCall, Timeline
from ckpttrace.directory.waits import Waiters, waits_beside_calls, waits_in_calls
from ckpttrace.kernel.arrays import latency, ratio
from ckpttrace.kernel.calls import call_name, is_sync_of_all
from ckpttrace.kernel.devices import Devices, queueless_notes
from ckpttrace.kernel.failures import Failures
from ckpttrace.kernel.quality import Quality, measure_quality
from ckpttrace.kernel.requests import is_done
from ckpttrace.kernel.time_steps import Steps
from ckpttrace.kernel.timeline import DeviceTimeline, in_seconds, rounded
from ckpttrace.kernel.types import Device
from ckpttrace.kernel.writeback import WritebackSums, limits_at
from ckpttrace.trace.kinds import Call, Kind
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND

_REQUESTS = [
    *("time", "duration", "queued", "disk", "op", "flags", "bytes", "owner", "file", "reason"),
    *("back_merges", "front_merges", "request_merges"),
]
# A busy program is always inside some call. One is worth showing once it has lasted this long.
_WORTH_SHOWING = SECOND // 10


@dataclass(frozen=True, kw_only=True)
class Measured:
    """What one trace gives. `large` are the rows of `find_flushes` that are worth a look of their own."""

    calls: DirectoryCalls
    recording: DirectoryRecording
    devices: list[Device]
    quality: Quality
    large: Table
    holds: list[Hold]

    def flush(self, row: int, number: int) -> Flush:
        trace = self.calls.trace
        columns = ("file", "time", "last", "size", "writes", "ended", "took", "call")
        ((file, start, last, size, writes, ended, took, call),) = self.large[row : row + 1].rows(*columns)
        return Flush(
            number=number,
            path=path_of(trace, file),
            start_s=trace.epoch(start),
            seconds=((last if call == UNENDED else ended + took) - start) / SECOND,
            written_bytes=size,
            writes=writes,
            ended_by={UNENDED: None, WRITEBACK: "writeback"}.get(call, call_name(call)),
            sync_s=None if call in (UNENDED, WRITEBACK) else took / SECOND,
        )


def measure(trace: Trace, start: int, end: int) -> Measured:
    calls, snapshot, steps = (
        DirectoryCalls(trace, start, end),
        trace.snapshot_at(end),
        Steps.covering(start, end),
    )
    files, writers, waiters = FileSums(calls), WriterSums(calls), Waiters(start)
    failures = Failures(trace, start, end, lambda file: path_of(trace, file))
    beside = (waits_beside_calls(trace, start, end), waits_in_calls(calls.unreturned, returned=False))
    rounds = [waiters.sums(trace, waits) for waits in beside]
    written, longest = np.zeros(steps.count), steps.longest(calls.unreturned.time, calls.unreturned.duration)
    for rows in calls.chunks():
        files.add_calls(rows)
        writers.add_calls(rows)
        failures.add_calls(rows)
        rounds.append(waiters.sums(trace, waits_in_calls(rows)))
        written += steps.total(rows.time, rows.size)
        made = rows.only("time", "duration").where(rows.call < Call.PAGE)
        longest = np.fmax(longest, steps.longest(made.time, made.duration))

    devices, writeback = Devices(trace, start, end), WritebackSums(trace, start, end)
    disk_steps, open_since = DeviceTimeline(trace, steps, end), []
    for rows in trace.chunks(Kind.REQUEST, _REQUESTS, start, end):
        devices.add(rows)
        writeback.add_requests(rows)
        failures.add_requests(rows)
        disk_steps.add(rows)
        rows = rows.where(overlaps(rows, start, end))
        files.add_requests(rows)
        open_since += (rows.time - rows.queued)[~is_done(rows)].tolist()

    syncs = files.syncs()
    flushes = find_flushes(calls, syncs)
    file_count, listed = files.files(flushes)
    quality = measure_quality(trace, start, end, devices.attributed_share())
    recording = DirectoryRecording(
        path=trace.name,
        start=datetime.fromtimestamp(trace.epoch(start), UTC).isoformat(timespec="milliseconds"),
        start_s=trace.epoch(start),
        seconds=(end - start) / SECOND,
        stopped_by=trace.ending.reason if trace.ending else None,
        host=snapshot.host,
        kernel=snapshot.kernel,
        directories=[root.path for root in snapshot.roots],
        filesystems=list(dict.fromkeys(root.filesystem for root in snapshot.roots if root.filesystem)),
        limits=limits_at(trace, end),
        written_bytes=sum(files.bytes_by_way().values()),
        bytes_by_way=files.bytes_by_way(),
        write_calls=files.total("write_calls"),
        in_order_share=ratio(files.total("in_order"), files.total("steps")),
        sync=latency(syncs.duration),
        sync_of_all=latency(syncs.duration[is_sync_of_all(syncs)]),
        file_count=file_count,
        flush_count=len(flushes),
        files=listed,
        writers=writers.writers(),
        writeback=writeback.measured(),
        open_calls=hanging_calls(trace, calls.unreturned),
        oldest_open_request_s=(end - min(open_since)) / SECOND if open_since else None,
        failures=failures.found(),
        notes=_notes(trace),
        whole=(start, end) == (trace.start, trace.end),
        timeline=Timeline(
            start_s=trace.epoch(start),
            step_s=steps.length / SECOND,
            written_bytes=rounded(written),
            longest_call_s=in_seconds(longest),
            devices=disk_steps.measured(),
        ),
    )
    return Measured(
        calls=calls,
        recording=recording,
        devices=devices.measured([kind for kind, count in quality.lost_by_kind.items() if count], _holds),
        quality=quality,
        large=flushes[flushes.size >= LARGE_BYTES],
        holds=find_holds(calls, waiters, waiters.stalls(rounds, start, end), files.writer),
    )


def hanging_calls(trace: Trace, calls: Table) -> list[OpenCall]:
    """The longest first."""
    calls = calls[calls.duration >= _WORTH_SHOWING].in_time_order()
    return [
        OpenCall(
            call=call_name(call),
            program=program_of(trace, tid),
            name=path_of(trace, file),
            start_s=trace.epoch(time),
            at_least_s=duration / SECOND,
        )
        for time, duration, tid, call, file in calls.rows("time", "duration", "tid", "call", "file")
    ]


def _holds(trace: Trace, disk: int) -> list[str]:
    return [root.path for at, root in enumerate(trace.snapshots[-1].roots) if disk in trace.disks_under(at)]


def _notes(trace: Trace) -> list[str]:
    snapshot = trace.snapshots[-1]
    notes = [str(note.get("text")) for note in trace.notes("remark")]
    notes += [
        f"{root.path} is on {root.filesystem or 'a filesystem'} with no block device, so its calls are "
        "traced but nothing below them."
        for root in snapshot.roots
        if not root.disks
    ]
    return list(dict.fromkeys([*notes, *queueless_notes(snapshot.disks)]))
