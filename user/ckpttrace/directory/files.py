"""Sum up the calls and the requests by file and by writer."""

from collections import defaultdict
from typing import get_args

import numpy as np

from ckpttrace.directory.calls import DirectoryCalls, Seen, is_any_sync, is_synchronous
from ckpttrace.directory.names import EVERY_FILE, path_of, pid_of, program_of, thread_of
from ckpttrace.directory.types import Way, Writer, WrittenFile
from ckpttrace.kernel.arrays import firsts, latency, positions, ratio, sums
from ckpttrace.kernel.calls import is_sync_file_range, is_write
from ckpttrace.trace.kinds import CallFlag, Op
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.table import Ints, Table

MOST_LISTED = 1000
_WAYS: tuple[Way, ...] = get_args(Way)


class FileSums:
    """Arrays have a row for each of `calls.files`. `writer` is the thread that last wrote to each, or 0."""

    def __init__(self, calls: DirectoryCalls) -> None:
        self._trace, self._ids = calls.trace, calls.files
        count = len(self._ids)
        self.writer, self._reached = np.zeros(count, np.int64), np.full(count, -1)
        self._sums: dict[str, Ints] = defaultdict(lambda: np.zeros(count, np.int64))
        self._syncs = [Table.empty(["time", "duration", "file", "call"])]

    def add_calls(self, calls: Table) -> None:
        at = np.searchsorted(self._ids, calls.file)
        amounts = {way: calls.size * (calls.seen == seen) for seen, way in zip(Seen, _WAYS, strict=True)}
        for name, values in {
            **amounts,
            "write_calls": is_write(calls),
            "direct_bytes": calls.size * (calls.flags & CallFlag.DIRECT != 0),
            "synchronous_writes": is_synchronous(calls),
            "sync_file_range_calls": is_sync_file_range(calls),
        }.items():
            self._add(name, at, values)
        self._syncs.append(calls.only("time", "duration", "file", "call")[is_any_sync(calls)])
        rows = np.flatnonzero(calls.size > 0)
        rows = rows[ordering(at[rows], calls.time[rows])]
        at, offset, reach = at[rows], calls.offset[rows], (calls.offset + calls.size)[rows]
        before = np.where(firsts(at), self._reached[at], np.roll(reach, 1))
        self._add("steps", at, before >= 0)
        self._add("in_order", at, before == offset)
        self._reached[at], self.writer[at] = reach, calls.tid[rows]

    def add_requests(self, requests: Table) -> None:
        at = positions(requests.file, self._ids)
        own = (at >= 0) & (requests.op == Op.WRITE) & (requests.file != EVERY_FILE)
        self._add("requests", at[own], own[own])
        self._add("device_bytes", at[own], requests.bytes[own])

    def syncs(self) -> Table:
        """Every sync and synchronous write, in order of time."""
        self._syncs = [Table.join(self._syncs).in_time_order()]
        return self._syncs[0]

    def total(self, name: str) -> int:
        return int(self._sums[name].sum())

    def bytes_by_way(self) -> dict[Way, int]:
        return {way: size for way in _WAYS if (size := self.total(way))}

    def files(self, flushes: Table) -> tuple[int, list[WrittenFile]]:
        """The number of paths, and the busiest by their share of the bytes or of the time in syncs.

        A file that another replaces under the same path counts with it.
        """
        numbers: dict[str, int] = {}
        paths = (path_of(self._trace, file) for file in self._ids.tolist())
        path = np.array([numbers.setdefault(each, len(numbers)) for each in paths])
        names, syncs = list(numbers), self.syncs()
        by_path = {name: sums(path, values, len(names)) for name, values in self._sums.items()}
        synced, flushed = (path[np.searchsorted(self._ids, rows.file)] for rows in (syncs, flushes))
        written = sum(sums(path, self._sums[way], len(names)) for way in _WAYS) + np.zeros(len(names))
        syncing = sums(synced, syncs.duration, len(names))
        share = np.maximum(written / max(written.sum(), 1), syncing / max(syncing.sum(), 1))
        share[path[self._ids == EVERY_FILE]] = 0
        busiest = np.argsort(-share, kind="stable")[: min(np.count_nonzero(share), MOST_LISTED)]
        durations, sizes = _grouped(synced, syncs.duration, busiest), _grouped(flushed, flushes.size, busiest)
        listed = [
            self._file(names[at], defaultdict(int, {k: int(v[at]) for k, v in by_path.items()}), own, flush)
            for at, own, flush in zip(busiest.tolist(), durations, sizes, strict=True)
        ]
        return int(np.count_nonzero(share)), listed

    def _file(self, path: str, count: dict[str, int], syncs: Ints, flushes: Ints) -> WrittenFile:
        has_disks = bool(self._trace.snapshots[-1].disks)
        return WrittenFile(
            path=path,
            written_bytes=sum(count[way] for way in _WAYS),
            bytes_by_way={way: count[way] for way in _WAYS if count[way]},
            write_calls=count["write_calls"],
            direct_bytes=count["direct_bytes"],
            synchronous_writes=count["synchronous_writes"],
            in_order_share=ratio(count["in_order"], count["steps"]),
            sync=latency(syncs),
            sync_file_range_calls=count["sync_file_range_calls"],
            flushes=len(flushes),
            median_flush_bytes=float(np.median(flushes)) if len(flushes) else None,
            requests=count["requests"] if has_disks else None,
            device_bytes=count["device_bytes"] if has_disks else None,
        )

    def _add(self, name: str, at: Ints, values: Ints) -> None:
        if values.any():
            np.add.at(self._sums[name], at, values.astype(np.int64))


class WriterSums:
    def __init__(self, calls: DirectoryCalls) -> None:
        self._trace = calls.trace
        self._by_thread: dict[int, Ints] = defaultdict(lambda: np.zeros(4, np.int64))

    def add_calls(self, calls: Table) -> None:
        tids, which = np.unique(calls.tid, return_inverse=True)
        columns = (calls.size, is_write(calls), is_any_sync(calls), calls.waited_us)
        for tid, row in zip(
            tids.tolist(), np.transpose([sums(which, c, len(tids)) for c in columns]), strict=True
        ):
            self._by_thread[tid] += row

    def writers(self) -> list[Writer]:
        """The busiest first, by their share of the bytes or of the waiting."""
        groups = defaultdict(list)
        for tid in self._by_thread:
            groups[program_of(self._trace, tid), thread_of(self._trace, tid)].append(tid)
        found = []
        for (program, thread), tids in groups.items():
            size, writes, syncs, waited_us = np.sum([self._by_thread[tid] for tid in tids], axis=0).tolist()
            pids = {pid_of(self._trace, tid) for tid in tids}
            found.append(
                Writer(
                    program=program,
                    thread=thread,
                    pid=min(pids) if len(pids) == 1 else None,
                    processes=len(pids),
                    written_bytes=size,
                    write_calls=writes,
                    sync_calls=syncs,
                    waited_s=waited_us / 1e6,
                )
            )
        size, waited = sum(w.written_bytes for w in found) or 1, sum(w.waited_s for w in found) or 1
        return sorted(found, key=lambda w: -max(w.written_bytes / size, w.waited_s / waited))[:MOST_LISTED]


def _grouped(keys: Ints, values: Ints, wanted: Ints) -> list[Ints]:
    """The values of each of the `wanted` keys."""
    order = ordering(keys)
    starts, ends = (np.searchsorted(keys[order], wanted + past) for past in (0, 1))
    return [values[order[start:end]] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
