"""Turn a stream of blocks into one step a second."""

from collections import defaultdict, deque
from typing import Any

import numpy as np

from ckpttrace.kernel.arrays import firsts, total
from ckpttrace.kernel.calls import is_sync, is_sync_file_range, is_write, open_calls
from ckpttrace.kernel.failures import failed
from ckpttrace.kernel.requests import is_timed
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.postgres.wal import WalReader
from ckpttrace.record.live.checkpoints import MAX_ROWS, CheckpointRows, ended_and_running, measure_live
from ckpttrace.record.live.held import HeldTrace
from ckpttrace.record.live.stalls import ServerStalls
from ckpttrace.record.live.step import Step
from ckpttrace.record.live.types import LiveCheckpoint
from ckpttrace.trace.blocks import SETTLED, Block
from ckpttrace.trace.catalog import Catalog
from ckpttrace.trace.columns import decode
from ckpttrace.trace.facts import File
from ckpttrace.trace.kinds import EVENTS, Call, CallFlag, Kind, Op, Owner, Role
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import COLUMNS, Table
from ckpttrace.units import SECOND

_TABLES = (*(kind for kind in EVENTS if kind != Kind.SPAN), Kind.LOSS)
_NO_ROWS: dict[Kind, Table] = {kind: Table.empty(COLUMNS[kind]) for kind in _TABLES}
_NAMES_REPEATED_WITHIN = 30 * SECOND
_MAX_WAL_WRITERS = 4096


class Tracker:
    """Collects blocks into steps. A step ends at each sample block, which the recorder writes each second."""

    def __init__(self, max_rows: int = MAX_ROWS) -> None:
        self._arrived: list[Block] = []
        self._snapshots: list[Block] = []
        self._time = 0
        self._files: dict[int, File] = {}
        self._catalog = Catalog()
        self._notes: dict[str, dict[str, Any]] = {}
        self._stalls = ServerStalls()
        self._rows = CheckpointRows(max_rows)
        self._latest: deque[dict[Kind, Table]] = deque(maxlen=3)
        self._wal_writes = Table.empty(COLUMNS[Kind.CALL])
        self._reported_until = 0
        self._running: tuple[HeldTrace, CheckpointBounds, Table] | None = None

    def add(self, block: Block) -> Step | None:
        """Take the next block of a stream that began with a snapshot."""
        if block.kind == Kind.SNAPSHOT:
            # Keep the oldest snapshot, where the held rows begin, and the newest two. One of those replaces
            # the oldest when earlier rows are dropped.
            self._snapshots = [*self._snapshots[:1], *self._snapshots[1:][-1:], block]
        else:
            self._arrived.append(block)
        return self._step() if block.kind == Kind.SAMPLE else None

    def running(self) -> LiveCheckpoint | None:
        """The checkpoint that was running at the last step. This costs as much as measuring it whole."""
        return self._running and self._measure(*self._running)

    def _step(self) -> Step:
        blocks, self._arrived = self._arrived, []
        self._time = max(self._time, *(block.last for block in blocks))
        facts = Trace([self._snapshots[-1], *blocks])
        batch: dict[Kind, Table] = {kind: _decoded(blocks, kind) for kind in _TABLES}
        self._learn(facts)
        self._stalls.add(self._snapshots[-1], blocks, facts)
        self._latest.append({kind: batch[kind] for kind in (Kind.CALL, Kind.PENDING, Kind.LOSS)})
        self._rows.add(self._time, batch)

        latest = defaultdict(list)
        for kind, table in (item for held in self._latest for item in held.items()):
            latest[kind].append(table)
        # Rows can be stamped a little before the newest snapshot, so the view begins at the oldest.
        pending = any(map(len, latest[Kind.PENDING]))
        unreturned = open_calls(self._held(latest)) if pending else batch[Kind.PENDING]
        calls, requests = batch[Kind.CALL], batch[Kind.REQUEST]
        data = calls[calls.owner == Owner.DATA]
        return Step(
            trace=HeldTrace(self._snapshots[-1:], self._time, {}, self._files, self._notes),
            events=sum(facts.rows(kind) for kind in EVENTS),
            lost=total(batch[Kind.LOSS].count),
            operations={
                "sync_file_range": data[is_sync_file_range(data)],
                "fsync": data[is_sync(data)],
                "wal_flush": self._wal_flushes(calls[calls.owner == Owner.WAL]),
                "cache_flush": requests[(requests.op == Op.FLUSH) & is_timed(requests)],
            },
            writes=data[is_write(data) & (data.role == Role.CHECKPOINTER)],
            requests=requests[requests.op == Op.WRITE] if facts.snapshots[0].disks else None,
            unreturned=unreturned,
            failed=calls[failed(calls)],
            ended=self._follow_checkpoints(unreturned),
            sql=facts.notes("sql"),
            stalled_s=self._stalls.running_s,
            holder=self._stalls.holder,
            stalled_by_holder=None if self._stalls.seconds is None else dict(self._stalls.seconds),
        )

    def _held(self, tables: dict[Kind, list[Table]]) -> HeldTrace:
        return HeldTrace(self._snapshots, self._time, tables, self._files, self._notes)

    def _learn(self, facts: Trace) -> None:
        self._files |= facts.files
        for note in facts.notes("relations"):
            self._catalog.add(note)
        self._notes["relations"] = {"relations": self._catalog.relations}
        for note in facts.notes("server"):
            self._notes["server"] = note

    def _wal_flushes(self, calls: Table) -> Table:
        """The WAL flushes, each a write and its sync, that ended in this step.

        A slow sync arrives in a later step than its write, so each process's last unsynced write is carried
        over.
        """
        calls = Table.join([self._wal_writes, calls])
        flushes = WalReader().read(calls[overlaps(calls, 0, self._time)]).flushes.in_time_order()
        order = np.argsort(calls.tid, kind="stable")
        last = calls[order[np.roll(firsts(calls.tid[order]), -1)]]
        unsynced = last[(last.call == Call.PWRITE) & (last.flags & CallFlag.DSYNC == 0)]
        self._wal_writes = unsynced.in_time_order()[-_MAX_WAL_WRITERS:]
        return flushes

    def _follow_checkpoints(self, unreturned: Table) -> list[LiveCheckpoint]:
        trace = self._held(self._rows.tables())
        ended, running = ended_and_running(trace)
        fresh = [outline for outline in ended if outline.end > self._reported_until]
        self._reported_until = max([self._reported_until, *(outline.end for outline in fresh)])
        self._running = (trace, running, unreturned) if running else None
        needed_from = min(self._time - 2 * SETTLED, running.start if running else self._time)
        while len(self._snapshots) > 1 and self._snapshots[1].first < needed_from:
            del self._snapshots[0]
            start = self._snapshots[0].first
            self._rows.forget_before(start)
            self._files = {k: f for k, f in self._files.items() if f.time > start - _NAMES_REPEATED_WITHIN}
        return [self._measure(trace, outline, unreturned) for outline in fresh]

    def _measure(self, trace: Trace, outline: CheckpointBounds, unreturned: Table) -> LiveCheckpoint:
        return measure_live(trace, outline, unreturned, outline.start <= self._rows.shortened_until)


def _decoded(blocks: list[Block], kind: Kind) -> Table:
    own = [block for block in blocks if block.kind == kind]
    return decode(own, COLUMNS[kind]) if own else _NO_ROWS[kind]
