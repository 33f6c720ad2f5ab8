"""Classify each block request by the activity that caused it: WAL, the checkpoint, another program..."""

from dataclasses import dataclass
from enum import Enum, IntEnum

import numpy as np

from ckpttrace.kernel.calls import is_sync
from ckpttrace.kernel.intervals import Intervals
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds
from ckpttrace.trace.kinds import Call, Mark, Op, Owner, Reason, Role
from ckpttrace.trace.table import Bools, Ints, Table

DATA_ROOT, WAL_ROOT = 0, 1
REQUEST_COLUMNS = [
    *("time", "duration", "queued", "disk", "op", "flags", "sector", "bytes"),
    *("owner", "file", "tid", "role", "call", "reason"),
]


class ClientIo(Enum):
    """The ways in which a process waits for storage."""

    COMMIT = "commit"  # a write or flush of WAL
    WRITE = "write"
    READ = "read"


class IoSource(IntEnum):
    """On whose behalf a request was sent."""

    UNKNOWN = 0
    WAL = 1
    CHECKPOINT = 2  # the checkpoint's pages, sent during its write phase
    FSYNC = 3  # pages that the checkpoint's fsyncs sent
    FLUSHER = 4  # the cluster's pages, sent by the kernel
    BACKENDS = 5  # pages that other server processes sent
    READS = 6
    JOURNAL = 7  # the filesystem's journal and other metadata
    NEIGHBOUR = 8
    SEGMENTS = 9  # making and recycling WAL segments
    DISCARD = 10
    RECORDER = 11
    CACHE_FLUSH = 12


SOURCE_NAMES = [source.name.lower().replace("_", "-") for source in IoSource]


@dataclass(frozen=True)
class PhaseTimes:
    """When checkpoints were in each phase. This identifies requests that a kernel worker sent for them."""

    writing: Intervals
    syncing: Intervals
    cleaning: Intervals

    @classmethod
    def of(cls, checkpoints: list[CheckpointBounds]) -> "PhaseTimes":
        phases = (Mark.WRITE, Mark.SYNC, Mark.CLEANUP)
        return cls(
            *(Intervals.from_pairs(filter(None, (o.phase(mark) for o in checkpoints))) for mark in phases)
        )

    def sources(self, requests: Table, fills: Intervals) -> Ints:
        """The IoSource of each request. `fills` are the calls that create or rename a WAL segment."""
        r = requests
        data, wal = (r.owner == Owner.DATA) | (r.owner == Owner.TEMPORARY), r.owner == Owner.WAL
        own = data & (r.role == Role.CHECKPOINTER)
        # A cgroup's throttle and btrfs leave the sending to a kernel worker, outside any flusher pass.
        handed_on = data & (r.role == Role.KWORKER) & (r.reason == Reason.NONE)
        unsynced = wal & (r.call != Call.FDATASYNC)

        def during(spans: Intervals, chosen: Bools) -> Bools:
            found, rows = np.zeros(len(r), np.bool_), np.flatnonzero(chosen)
            found[rows] = spans.hold(r.time[rows] - r.queued[rows])
            return found

        rules = {
            IoSource.CACHE_FLUSH: (r.op == Op.FLUSH) | (r.op == Op.EMPTY_FLUSH),
            IoSource.RECORDER: r.owner == Owner.RECORDER,
            IoSource.NEIGHBOUR: (r.role == Role.NEIGHBOUR)
            | ((r.owner == Owner.NEIGHBOUR) & (r.op <= Op.WRITE)),
            IoSource.DISCARD: r.op == Op.DISCARD,
            IoSource.READS: (data | wal) & (r.op == Op.READ),
            IoSource.SEGMENTS: during(fills, unsynced),
            IoSource.WAL: wal,
            IoSource.FSYNC: (own & is_sync(r)) | during(self.syncing, handed_on),
            IoSource.CHECKPOINT: own | during(self.writing, handed_on),
            IoSource.FLUSHER: data & (r.role >= Role.KWORKER),
            IoSource.BACKENDS: data,
            IoSource.JOURNAL: (r.owner == Owner.JOURNAL) | (r.owner == Owner.METADATA),
        }
        # The first rule that holds counts. np.select takes ten times as long.
        found = np.full(len(r), IoSource.UNKNOWN, np.int8)
        for source, holds in reversed(rules.items()):
            found += (int(source) - found) * holds
        return found.astype(np.int64)
