"""The one table of PostgreSQL's wait events: what each means to ckpttrace.

An event is written `type:name`, as in `IO:WALSync`. Each entry below is a tuple of prefixes, to be tested
with `is_in`. The SQL sampler's child process imports this module, so it must not import numpy.
"""

Prefixes = tuple[str, ...]

# Not wait events: the names given to a client that is in a statement but not waiting, and to one that is
# between the statements of a transaction.
RUNNING = "running"
IDLE_IN_TRANSACTION = "idle in transaction"

# A background process in its main loop, with nothing to do.
MAIN_LOOP = ("Activity:",)
# The process waits for its client or sleeps by choice, so the server is not holding it up.
_VOLUNTARY = (*MAIN_LOOP, "Client:", "Timeout:")
# PostgreSQL files these under Timeout because they poll, but they are real waits: for room in the
# checkpointer's request queue, and for a spinlock.
_POLLING = ("Timeout:RegisterSyncRequest", "Timeout:SpinDelay")
# The session asked for a checkpoint and is waiting for it.
CHECKPOINT_REQUEST = ("IPC:CheckpointStart", "IPC:CheckpointDone")

# Waits for storage. The WAL locks count, since their holder is writing or flushing WAL.
STORAGE = ("IO:", "LWLock:WAL")
WAL = ("IO:WAL", "LWLock:WAL")
WRITES = (
    *("IO:DataFileWrite", "IO:DataFileExtend", "IO:DataFileFlush", "IO:DataFileSync"),
    *("IO:DataFileImmediateSync", "IO:BufFileWrite", "IO:SLRUWrite", "IO:SLRUSync"),
)
RELATION_READS = ("IO:DataFileRead", "IO:AioIoCompletion")
READS = (*RELATION_READS, "IO:SLRURead", "IO:BufFileRead")

# Waits for another session or for a standby.
LOCKS = ("Lock:",)
ROW_LOCKS = ("Lock:transactionid", "Lock:tuple")
# Ordinary transactions never conflict on these, however slow their commits are.
TABLE_LOCKS = ("Lock:relation", "Lock:object", "Lock:virtualxid")
SYNC_REP = ("IPC:SyncRep",)
OTHER_SESSIONS = (*LOCKS, *SYNC_REP, "BufferPin:", "IPC:SafeSnapshot", "IPC:RecoveryConflict")
# No program stays in these on purpose. Advisory locks are left out, since leader election waits on them.
BLOCKED = ("Lock:relation", *ROW_LOCKS, *SYNC_REP)


def is_in(event: str, prefixes: Prefixes) -> bool:
    """Case is ignored, because PostgreSQL 17 respelled many names: WALSync became WalSync."""
    return event.lower().startswith(tuple(map(str.lower, prefixes)))


def is_involuntary(event: str) -> bool:
    """Whether the server is holding the process up. False for the states that are not wait events."""
    return ":" in event and (not is_in(event, _VOLUNTARY) or is_in(event, _POLLING))


def event_name(kind: str | None, name: str | None) -> str:
    """The event for the wait_event_type and wait_event of an active session in pg_stat_activity."""
    return f"{kind}:{name}" if kind else RUNNING
