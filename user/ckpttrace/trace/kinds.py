"""The numbers that a trace uses for words. They mirror bpf/events.h and user/recorder/rows.h."""

from enum import IntEnum

# The low bits of a file's id are its Owner.
FILE_OWNER_BITS = 3


class _Words(IntEnum):
    @classmethod
    def word(cls, number: int) -> str:
        """The member's name in lower case. A later release may store numbers that this one does not know."""
        return cls(number).name.lower() if number in cls._value2member_map_ else "unknown"


class Kind(_Words):
    """What a block holds: lines of JSON below 16, columns of numbers from there."""

    SNAPSHOT = 1
    SAMPLE = 2
    NOTE = 3
    FILE = 4
    TASK = 5
    END = 6
    LABEL = 7
    CALL = 16
    PENDING = 17
    REQUEST = 18
    PIECE = 19  # an extent: the part of one file that one bio carried
    SPAN = 20
    LOSS = 21
    STATS = 22
    MARK = 23
    WAIT = 24
    WAKE = 25
    USAGE = 26
    WORK = 27


EVENTS = (Kind.CALL, Kind.PENDING, Kind.REQUEST, Kind.PIECE, Kind.SPAN, Kind.STATS, Kind.MARK)


class Lost(_Words):
    """What kind of event the kernel or the recorder could not keep."""

    MARK = 1
    STATS = 2
    CALL = 3
    PENDING = 4
    REQUEST = 5
    BIO = 6
    SPAN = 7
    FILE = 8
    TASK = 9
    MERGE = 10
    SPLIT = 11
    SKIPPED = 12
    WAIT = 13


class Mark(_Words):
    """A step in a checkpoint. START to CLEANUP each open a phase. A nap is a sleep that paces writes."""

    START = 1
    WRITE = 2
    SYNC = 3
    CLEANUP = 4
    END = 5
    NAP = 6
    LISTED = 7
    SORT_START = 8
    SORT_DONE = 9
    BATCH = 10
    NAP_START = 11
    NAP_DONE = 12
    WAL_CLEANUP_START = 13
    WAL_CLEANUP_DONE = 14


class Call(_Words):
    NONE = 0
    WRITE = 1
    PWRITE = 2
    PWRITEV = 3
    SYNC_FILE_RANGE = 4
    FSYNC = 5
    FDATASYNC = 6
    FALLOCATE = 7
    MSYNC = 8
    SYNCFS = 9
    SYNC = 10
    PAGE = 11  # no call: a folio became dirty outside any traced one, as through a mapping
    ASYNC = 12  # only as the sender of a bio: a direct write of libaio or io_uring
    COPY = 13  # sendfile, splice or copy_file_range, only if storage failed it


class CallFlag(_Words):
    DSYNC = 8
    DIRECT = 16
    BEGAN_EARLIER = 32
    URING = 64
    AIO = 128
    SUM = 256  # quick writes of a scratch file, summed up. `offset` is their number


class Role(_Words):
    """What kind of task made a call or sent a request. A NEIGHBOUR is any program but the server."""

    UNKNOWN = 0
    CHECKPOINTER = 1
    BGWRITER = 2
    WALWRITER = 3
    BACKEND = 4
    AUTOVACUUM = 5
    STARTUP = 6
    WALRECEIVER = 7
    AUXILIARY = 8
    KWORKER = 9
    JOURNAL = 10
    KERNEL = 11
    NEIGHBOUR = 12
    WRITER = 13  # where no server is traced: it has written under a traced directory


class Owner(_Words):
    """Whose blocks a call or request touched. A COPY is written by a layer that encrypts or compresses."""

    UNKNOWN = 0
    DATA = 1
    WAL = 2
    JOURNAL = 3
    METADATA = 4
    NEIGHBOUR = 5
    RECORDER = 6
    COPY = 7
    TEMPORARY = 8  # stored as DATA; the reader recognises it by its path


class Reason(_Words):
    """Why the kernel's flusher was running when it sent a request. NONE means that it did not send it."""

    NONE = 0
    BACKGROUND = 1
    PERIODIC = 2
    SYNC = 3
    RECLAIM = 4
    FREE_SPACE = 5
    OTHER = 6


class Op(_Words):
    READ = 0
    WRITE = 1
    FLUSH = 2
    EMPTY_FLUSH = 3
    DISCARD = 4
    ZEROES = 5
    OTHER = 6


class IoFlag(_Words):
    SYNC = 1
    META = 2
    FUA = 4
    PREFLUSH = 8
    ERROR = 16
    ISSUE_UNSEEN = 32
    OPEN = 64
    END_UNSEEN = 128


class Span(_Words):
    """A kernel event: a flusher pass, a sleep in balance_dirty_pages, a journal commit and so on."""

    FLUSHER = 1
    THROTTLE = 2
    COMMIT = 3
    LOG_FORCE = 4
    DIRTIED = 5


class Status(_Words):
    """What the scheduler says of a task. RUNNABLE waits for a CPU, and BLOCKED sleeps uninterruptibly."""

    RUNNING = 0
    RUNNABLE = 1
    ASLEEP = 2
    BLOCKED = 3
    STOPPED = 4
    OVER_QUOTA = 5
    RECLAIMING = 6
