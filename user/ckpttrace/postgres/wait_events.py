"""The one table of PostgreSQL's wait events: their names, and what each means to ckpttrace.

An event is written `type:name`, as in `IO:WALSync`. Each entry below is a tuple of prefixes, to be tested
with `is_in`. The SQL sampler's child process imports this module, so it must not import numpy.
"""

import json
from functools import cache
from pathlib import Path

Prefixes = tuple[str, ...]

# Not a wait event: the name given to a process that reports none.
RUNNING = "running"

# The application_name of ckpttrace's own connections, whose waits are left out.
OWN_APPLICATION = "ckpttrace"

# A background process in its main loop, with nothing to do.
MAIN_LOOP = ("Activity:",)
CLIENT = ("Client:",)
# The session asked for a checkpoint and is waiting for it.
CHECKPOINT_REQUEST = ("IPC:CheckpointStart", "IPC:CheckpointDone")
# A parallel query's processes wait for each other's share of the same work.
_PARALLEL = (
    *("IPC:AppendReady", "IPC:BgWorker", "IPC:BtreePage", "IPC:ExecuteGather", "IPC:Hash"),
    *("IPC:MessageQueue", "IPC:Parallel", "IPC:RepackWorker"),
)
# The process waits for its client or sleeps by choice, so the server is not holding it up.
_VOLUNTARY = (*MAIN_LOOP, *CLIENT, "Timeout:", "IPC:BackupWaitWalArchive", "IPC:WaitForWal", *_PARALLEL)
# PostgreSQL files these under Timeout because they sleep, but they are real waits: for room in the
# checkpointer's request queue, for a spinlock, and for other commits to share a WAL flush.
_IMPOSED = ("Timeout:RegisterSyncRequest", "Timeout:SpinDelay", "Timeout:CommitDelay")
CHECKPOINT = (*CHECKPOINT_REQUEST, "Timeout:RegisterSyncRequest")

IO = ("IO:",)
READS = ("IO:DataFileRead", "IO:Aio", "IO:SLRURead", "IO:BufFileRead")
WAL_FILLS = ("IO:WALInit",)
WAL_WRITES = ("IO:WALWrite", "IO:WALSync", *WAL_FILLS)
# Whoever writes or flushes WAL holds WALWrite, and may hold the others or keep their holders waiting.
WAL_LOCKS = ("LWLock:WALWrite", "LWLock:WALInsert", "LWLock:WALBufMapping")
# The lock on a buffer's content, which up to PostgreSQL 18 was an LWLock.
_BUFFER_LOCKS = ("LWLock:BufferContent", "Buffer:BufferExclusive", "Buffer:BufferShare")
LWLOCKS = ("LWLock:", "IPC:ProcArrayGroupUpdate", "IPC:XactGroupUpdate", *_BUFFER_LOCKS)

LOCKS = ("Lock:",)
ROW_LOCKS = ("Lock:transactionid", "Lock:tuple")
# Ordinary transactions never conflict on these, however slow their commits are.
TABLE_LOCKS = ("Lock:relation", "Lock:object", "Lock:virtualxid")
# A program may wait on one for as long as it runs, as in leader election.
ADVISORY = ("Lock:advisory",)
SYNC_REP = ("IPC:SyncRep",)

# What a process in an event waits for. The first entry that fits counts.
_WORDS = {
    WAL_FILLS: "a new WAL segment",
    ("IO:WALSync", "IO:WALWrite", "LWLock:WALWrite"): "a WAL flush",
    ("Timeout:CommitDelay",): "the end of commit_delay",
    WAL_LOCKS: "room in the WAL buffers",
    READS: "a read",
    ("IO:DataFileExtend", "Lock:extend"): "a table to grow",
    ("IO:DataFileWrite", "IO:DataFileFlush"): "a write of a page",
    ("IO:DataFileSync", "IO:DataFileImmediateSync"): "an fsync",
    ("IO:BufFileWrite",): "a write of a temporary file",
    ROW_LOCKS: "a row's lock",
    ADVISORY: "an advisory lock",
    LOCKS: "a lock",
    SYNC_REP: "a standby's answer",
    CHECKPOINT_REQUEST: "a checkpoint",
    CHECKPOINT: "room in the checkpointer's queue",
    (*_BUFFER_LOCKS, "IPC:BufferIO", "BufferPin:", "Buffer:"): "a page that another process held",
    LWLOCKS: "an internal lock",
    IO: "a file",
}

# By the top byte of an event's number. scripts/write_wait_events.py writes the names within each type.
_TYPES = {1: "LWLock", 3: "Lock", 4: "BufferPin", 5: "Activity", 6: "Client", 7: "Extension", 8: "IPC"}
_TYPES |= {9: "Timeout", 10: "IO"}
_NAMES = json.loads(Path(__file__).with_suffix(".json").read_text())


@cache
def is_in(event: str, prefixes: Prefixes) -> bool:
    """Case is ignored, because PostgreSQL 17 respelled many names: WALSync became WalSync."""
    return event.lower().startswith(tuple(map(str.lower, prefixes)))


def is_involuntary(event: str) -> bool:
    """Whether the server is holding the process up. False for the states that are not wait events."""
    return ":" in event and (not is_in(event, _VOLUNTARY) or is_in(event, _IMPOSED))


def holds_up(event: str) -> bool:
    """Whether a client that sleeps in this event loses time. One that asked for a checkpoint does not."""
    return event == RUNNING or (is_involuntary(event) and not is_in(event, CHECKPOINT_REQUEST))


def words(event: str) -> str | None:
    """What a process in this event waits for, if there are plainer words than its name."""
    return next((said for events, said in _WORDS.items() if is_in(event, events)), None)


def event_name(kind: str | None, name: str | None) -> str:
    """The event for the wait_event_type and wait_event of an active session in pg_stat_activity."""
    return f"{kind}:{name}" if kind else RUNNING


@cache
def event_numbered(number: int, major: int) -> str:
    """The event for a number from the server's memory. One with no known name keeps its number."""
    kind, within = _TYPES.get(number >> 24, "Unknown"), number & 0xFFFF
    if kind == "BufferPin" and major >= 19:
        kind = "Buffer"
    names = _NAMES.get(str(major), {}).get(kind, "").split()
    name = names[within] if within < len(names) and names[within] != "-" else within
    return f"{kind}:{name}" if number else RUNNING
