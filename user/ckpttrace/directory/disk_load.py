"""Whose load a disk had while threads waited for it, and whether that was heavy enough to be the reason."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ckpttrace.directory.calls import DirectoryCalls
from ckpttrace.directory.names import path_of, pid_of, program_of
from ckpttrace.kernel import cgroup_limits
from ckpttrace.kernel.arrays import among, positions, total
from ckpttrace.kernel.disk_usage import (
    DIRTIED_WITHIN,
    FLUSHED_WITHIN,
    OVERTAKING,
    DiskUsage,
    cost,
    measure_usage,
)
from ckpttrace.kernel.request_queue import disks_of
from ckpttrace.kernel.stalls import Victim
from ckpttrace.kernel.usage import dirtiers
from ckpttrace.trace.kinds import Call, Kind, Op, Owner, Reason, Role, Span
from ckpttrace.trace.packed import with_columns
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND

# A smaller burst is what any sync brings with it.
_LEAST_BYTES, _FEWEST_REQUESTS = 2 << 20, 48
# A load explains the waiting if it has this share of it. The rest is the waiters' own requests.
_ENOUGH = 1 / 3
# A control group is at its limit from this share of it, since it may not have been busy throughout.
_AT_LIMIT = 0.8
_INSTANTS = 200
_KERNEL = 0
_COLUMNS = ["disk", "op", "flags", "sector", "bytes", "owner", "file", "tid", "role", "call", "reason"]

Sender = Literal["sync", "flusher", "sync_file_range", "direct", "read"]


@dataclass(frozen=True)
class Program:
    """`pid` is given if one process did most, and `parent` if that is a child of a waiter."""

    name: str
    pid: int | None = None
    parent: int | None = None
    share: float = 1


@dataclass(frozen=True, kw_only=True)
class DiskLoad:
    """The largest `usage` of the `disks`. It is `heavy` if it explains the wait.

    It is `only_then` if a calm time had next to none of it. `program` made it, and is the waiters' `own`, or
    None if it is not known. Most of it was for the traced file `path`, and was sent by `sender`. `busy` is
    the share of the waiting in which the disks had any request. `limit` is one that the waiters' group was
    at.
    """

    disks: list[str]
    busy: float = 0
    usage: DiskUsage | None = None
    heavy: bool = False
    only_then: bool = False
    program: Program | None = None
    own: bool = False
    path: str | None = None
    sender: Sender | None = None
    limit: cgroup_limits.Limit | None = None


class DiskLoads:
    """`writer` is the thread that last wrote each of `calls.files`."""

    def __init__(self, calls: DirectoryCalls, writer: Ints) -> None:
        self._trace, self._files, self._writer = calls.trace, calls.files, writer

    def behind(
        self,
        waits: Table,
        victim: Victim,
        pids: set[int],
        window: tuple[int, int],
        calm: tuple[int, int] | None,
        streaming: bool,
    ) -> DiskLoad:
        """What the `waits` of some processes were behind. If `streaming`, they awaited all dirty pages."""
        trace, (start, end) = self._trace, window
        roots = {trace.files[file].root for file in np.unique(waits.file).tolist() if file in trace.files}
        disks = disks_of(trace, sorted(roots) or list(range(len(trace.snapshots[-1].roots))))
        sources: dict[tuple[str, bool], int] = {}
        requests = self._requests(disks, start - FLUSHED_WITHIN, end, pids, sources)
        times = np.linspace(start, end, _INSTANTS + 2).astype(np.int64)[1:-1]
        times = times[victim.times.hold(times)] if victim.times.hold(times).any() else times
        load = DiskLoad(disks=[trace.snapshots[-1].disks[disk].name for disk in disks])
        load = replace(load, limit=self._limit(requests, window))
        lengths = np.sort(waits.waited)
        typical = float(lengths[np.searchsorted(lengths.cumsum(), lengths.sum() / 2)])
        # Requests that are far quicker than the wait went past it, unless it waited for a stream of them.
        streams = streaming or _is_burst(
            requests[np.isin(requests.file, waits.file) & (requests.end > start)], len(waits)
        )
        for too_fast in [0] if streams else [typical / OVERTAKING, 0]:
            usages = measure_usage(requests, times, np.ones(len(times)), window, too_fast)
            journal = usages.pop(_KERNEL).share if _KERNEL in usages else 0
            load = replace(load, busy=journal + sum(each.share for each in usages.values()))
            for usage in sorted(usages.values(), key=lambda each: -each.share):
                name, own = list(sources)[usage.source - 1]
                burst = _is_burst(usage.rows, len(waits) if own and not streaming else 1)
                if burst and usage.share + journal >= _ENOUGH and not usage.too_slow:
                    load = self._described(replace(load, usage=usage, own=own), name, pids)
                    before = calm and (
                        self._requests(disks, *calm, pids, sources),
                        (calm[1] - calm[0]) / SECOND,
                    )
                    found = _compared(
                        load, usage, requests[requests.end > start], (end - start) / SECOND, before
                    )
                    return found if streams or too_fast else replace(found, only_then=False)
        return load

    def _requests(
        self, disks: list[int], start: int, end: int, own: set[int], sources: dict[tuple[str, bool], int]
    ) -> Table:
        """With the `writer` whose data each holds, and the number of that one's program as its `source`."""
        trace = self._trace
        rows = trace.table(Kind.REQUEST, _COLUMNS, start, end, lambda rows: among(rows.disk, disks))
        dirtied = trace.table(Kind.SPAN, ["what", "tid", "amount"], start - DIRTIED_WITHIN, end)
        writer = np.where(
            rows.owner == Owner.DATA,
            np.append(self._writer, 0)[positions(rows.file, self._files)],
            dirtiers(dirtied[dirtied.what == Span.DIRTIED], rows),
        )
        by_program = among(rows.role, (Role.WRITER, Role.NEIGHBOUR))
        writer = np.where(by_program & ((writer <= 0) | (rows.op == Op.READ)), rows.tid, writer)
        tids, which = np.unique(writer, return_inverse=True)
        keys = [(program_of(trace, t) if t > 0 else "", pid_of(trace, t) in own) for t in tids.tolist()]
        source = np.array([sources.setdefault(key, len(sources) + 1) for key in keys], np.int64)[which]
        # The journal only records what the others do.
        source[among(rows.owner, (Owner.JOURNAL, Owner.METADATA, Owner.COPY))] = _KERNEL
        return with_columns(rows, writer=writer, source=source)

    def _described(self, load: DiskLoad, name: str, waiters: set[int]) -> DiskLoad:
        assert load.usage
        trace, rows = self._trace, load.usage.rows
        costs = cost(1, rows.bytes)

        def commonest(values: Ints) -> tuple[int, float]:
            known, which = np.unique(values, return_inverse=True)
            shares = np.bincount(which, costs) / costs.sum()
            return int(known[shares.argmax()]), float(shares.max())

        tids, which = np.unique(rows.writer, return_inverse=True)
        pid, share = commonest(np.array([pid_of(trace, tid) for tid in tids.tolist()])[which])
        parents = {task.parent for task in trace.tasks.values() if task.pid == pid and share > 0.5}
        senders: dict[Sender, np.ndarray] = {
            "read": rows.op == Op.READ,
            "flusher": rows.reason != Reason.NONE,
            "sync_file_range": rows.call == Call.SYNC_FILE_RANGE,
            "direct": (rows.call == Call.ASYNC) | ((rows.owner != Owner.DATA) & (rows.file == 0)),
        }
        senders["direct"] |= among(rows.call, (Call.WRITE, Call.PWRITE, Call.PWRITEV))
        sender = commonest(np.select(list(senders.values()), range(len(senders)), len(senders)))[0]
        file = commonest(rows.file)[0]
        program = Program(name, pid if share > 0.5 else None, next(iter(parents & waiters), None))
        return replace(
            load,
            program=program if name else None,
            path=path_of(trace, file) if file in trace.files else None,
            sender=[*senders, "sync"][sender],
        )

    def _limit(self, requests: Table, window: tuple[int, int]) -> cgroup_limits.Limit | None:
        own = requests[
            (requests.end > window[0]) & (requests.op == Op.WRITE) & (requests.owner == Owner.DATA)
        ]
        for limit, held in cgroup_limits.limits(self._trace, np.array(window)).items():
            rows = own[among(own.disk, limit.disks)]
            done = {"wbps": total(rows.bytes), "wiops": len(rows)}.get(limit.key, 0)
            if held.all() and done >= _AT_LIMIT * limit.per_s * (window[1] - window[0]) / SECOND:
                return limit
        return None


def _is_burst(requests: Table, calls: int) -> bool:
    return total(requests.bytes) >= _LEAST_BYTES * calls or len(requests) >= _FEWEST_REQUESTS * calls


def _compared(
    load: DiskLoad, usage: DiskUsage, during: Table, seconds: float, calm: tuple[Table, float] | None
) -> DiskLoad:
    """A load is cleared if the disk did under half of its usual work, both in requests and in bytes."""
    if not calm:
        return replace(load, heavy=True)
    before, calm_s = calm
    done, usual = ([len(rows), total(rows.bytes)] for rows in (during, before))
    done = [max(done[0], usage.requests), max(done[1], usage.bytes)]
    same = before[before.source == usage.source]
    level = cost(len(same), total(same.bytes)) / calm_s
    return replace(
        load,
        heavy=any(amount / seconds >= other / calm_s / 2 for amount, other in zip(done, usual, strict=True)),
        only_then=bool(level < cost(usage.requests, usage.bytes) / max(seconds, 1) / OVERTAKING),
    )
