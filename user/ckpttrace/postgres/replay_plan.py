"""What one checkpoint wrote and synced, on files that are numbered and hold nothing of the original."""

import numpy as np

from ckpttrace import units
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.kernel.arrays import positions
from ckpttrace.kernel.intervals import Intervals
from ckpttrace.kernel.replay.plan import ALIGNMENT, Plan
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.postgres.checkpoint.events import CheckpointEvents, gather
from ckpttrace.postgres.checkpoint.files import inherited_bytes
from ckpttrace.postgres.checkpoint.phases import measure_phases
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.settings import page_bytes, settings_at
from ckpttrace.postgres.whatif import orders
from ckpttrace.postgres.whatif.from_trace import pages_of
from ckpttrace.trace.kinds import Call, CallFlag, Kind, Mark, Owner
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Ints, Table

_RECORD = "record a whole one: sudo ckpttrace record --checkpoints 1"
_FIRST_NODE = 16384


def make_plan(scan: Scan, number: int | None = None) -> Plan:
    """The plan for a checkpoint, by default the whole one that wrote most."""
    trace = scan.trace
    inside = [each for each in scan.checkpoints if each.end >= scan.start and each.start <= scan.end]
    if number is not None and not 1 <= number <= len(inside):
        raise UsageProblem(
            f"{trace.name} has no checkpoint {number}", f"it has {units.plural(len(inside), 'checkpoint')}"
        )
    whole = [each for each in (inside if number is None else [inside[number - 1]]) if each.complete]
    if not whole:
        which = "no checkpoint was" if number is None else f"checkpoint {number} was not"
        raise Problem(f"in {trace.name}, {which} seen from start to end", _RECORD)
    bounds = max(whole, key=lambda each: _buffers(trace, each))
    events = gather(trace, bounds, scan.names, page_bytes(trace), scan.unreturned)
    number = inside.index(bounds) + 1
    if events.lost:
        raise Problem(
            f"events were lost during checkpoint {number}", "record again with a larger --ring-size"
        )
    if not len(events.writes):
        raise Problem(f"checkpoint {number} wrote nothing", "record one while the server is at work")
    if np.any(events.writes.flags & CallFlag.DIRECT):
        raise Problem(
            f"checkpoint {number} used direct I/O, which is not replayed", "set debug_io_direct to ''"
        )
    return _plan(scan, events, number)


def _buffers(trace: Trace, bounds: CheckpointBounds) -> int:
    return int(trace.table(Kind.STATS, start=bounds.last_seen, end=bounds.end).buffers.max(initial=0))


def _plan(scan: Scan, events: CheckpointEvents, number: int) -> Plan:
    trace, names, bounds, page = scan.trace, scan.names, events.bounds, events.page_bytes
    synced = events.syncs.file[events.syncs.owner == Owner.DATA]
    paged = [
        f for f in {*events.writes.file.tolist(), *synced.tolist()} if names[f].tablespace or names[f].slru
    ]
    ids = np.array(sorted(paged), np.int64)
    numbers = np.argsort(sorted(range(len(ids)), key=lambda at: (names[int(ids[at])].rank, at)))

    def numbered(rows: Table) -> Table:
        at = positions(rows.file, ids)
        return Table(rows.only("offset", "bytes").columns | {"file": numbers[at]})[at >= 0]

    others = inherited_bytes(events)
    writes = numbered(events.writes)
    inherited = numbered(events.extents[slice(0) if others is None else others > 0])
    every = Table.join([writes, inherited])
    low, high = np.full(len(ids), every.offset.max()), np.zeros(len(ids), np.int64)
    np.minimum.at(low, every.file, every.offset)
    np.maximum.at(high, every.file, every.offset + every.bytes)
    low -= low % ALIGNMENT
    for rows in (writes, inherited):
        rows.columns["offset"] = rows.offset - low[rows.file]
    writes.columns["due"] = _due(events)

    pages = pages_of(events)
    known = {"recorded": np.arange(len(writes)), "sorted": np.argsort(orders.file_order(pages))}
    if (pages.buffer >= 0).any():
        known["unsorted"] = np.argsort(orders.buffer_order(pages))
    in_buffer_order = "unsorted" in known and orders.is_in_buffer_order(pages)
    flush_after = units.parse_bytes(settings_at(trace, bounds.start).get("checkpoint_flush_after", "256kB"))
    seconds = (bounds.end - bounds.start) / units.SECOND
    napping_s = measure_phases(trace, events).napping_s or 0
    on_device_s = Intervals.of(events.requests).seconds_between(np.array([bounds.start, bounds.end])).item()
    commits = trace.table(
        Kind.CALL, ["call"], bounds.start, bounds.end, lambda calls: calls.call == Call.FDATASYNC
    )
    batched = np.array([bool(names[int(file)].tablespace) for file in ids[np.argsort(numbers)]])
    return Plan(
        unit="checkpoint",
        number=number,
        # These names are in the order of PostgreSQL's sort.
        paths=[
            f"base/1/{_FIRST_NODE + n}" if table else f"pg_xact/{n:04X}" for n, table in enumerate(batched)
        ],
        log="pg_wal/000000010000000000000001",
        writes=writes,
        orders=known,
        order="sorted" if orders.is_in_file_order(pages) else "unsorted" if in_buffer_order else "recorded",
        inherited=inherited,
        syncs=np.array([numbers[at] for at in positions(synced, ids) if at >= 0], np.int64),
        sizes=np.maximum(high - low, page),
        batched=batched,
        page_bytes=page,
        flush_after=(flush_after or 0) // page * bool(len(events.range_syncs)),
        seconds=seconds,
        unpaced_share=min((seconds - napping_s + on_device_s) / seconds, 1),
        commits_per_s=len(commits) / seconds,
    )


def _due(events: CheckpointEvents) -> Ints:
    """The schedule that the naps kept. On a slower disk they shrink, as the server's would."""
    times = events.writes.time
    naps = np.searchsorted(events.marks.time[events.marks.what == Mark.NAP], times)
    return (times - events.bounds.start) * (np.diff(naps, prepend=0) > 0)
