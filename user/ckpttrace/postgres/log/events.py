"""What is kept of one log file: its checkpoint messages, in the file's order."""

from dataclasses import dataclass, field

from ckpttrace.postgres.log.clock import Timestamp
from ckpttrace.postgres.log.failures import LoggedError
from ckpttrace.postgres.log.messages import (
    CompleteMessage,
    Message,
    StartingMessage,
    SyncMessage,
    TooFrequent,
    UnreadableMessage,
)
from ckpttrace.postgres.log.notices import Notice
from ckpttrace.postgres.log.records import LogRecord
from ckpttrace.postgres.log.types import LogFormat

SLOWEST_KEPT = 10
UNREADABLE_KEPT = 5
UNREADABLE_CHARS = 400
_MOST_SLOW = 50_000
_TIMED = ("commit", "statement")


@dataclass(slots=True)
class SyncSummary:
    """Consecutive `checkpoint sync:` lines. There can be millions, so only the slowest are kept."""

    count: int = 0
    total_s: float = 0.0
    slowest: list[SyncMessage] = field(default_factory=list)

    def add(self, other: "SyncSummary") -> None:
        self.count += other.count
        self.total_s += other.total_s
        self.slowest = sorted(self.slowest + other.slowest, key=lambda sync: -sync.seconds)[:SLOWEST_KEPT]


@dataclass(frozen=True, slots=True)
class LogEvent:
    """One message of the log. `quote_depth` is the number of `>` marks before it in a mail."""

    message: StartingMessage | CompleteMessage | SyncSummary | TooFrequent | LoggedError
    stamp: Timestamp | None
    pid: int | None
    quote_depth: int = 0


@dataclass(frozen=True, slots=True)
class LogNotice:
    notice: Notice
    stamp: Timestamp | None


@dataclass
class LogEvents:
    """The messages of one file.

    `edges` are the timestamps of its first and last lines, on any subject. `quoted` counts the lines that
    look like a checkpoint's but are part of a client's statement. `notices` has the statements that took
    `slow_s` or more, which rises tenfold whenever there are too many.
    """

    name: str
    events: list[LogEvent] = field(default_factory=list)
    notices: list[LogNotice] = field(default_factory=list)
    slow_s: int = 1
    slow_count: int = 0
    edges: list[Timestamp] = field(default_factory=list)
    formats: set[LogFormat] = field(default_factory=set)
    quoted: int = 0
    unreadable_count: int = 0
    unreadable: list[str] = field(default_factory=list)

    def add(self, record: LogRecord, message: Message, line: str, quote_depth: int = 0) -> None:
        if isinstance(message, UnreadableMessage):
            self.add_unreadable(line)
            return
        self.formats.add(record.format)
        if not isinstance(message, SyncMessage):
            self.events.append(LogEvent(message, record.stamp, record.pid, quote_depth))
            return
        syncs = SyncSummary(1, message.seconds, [message])
        last = self.events[-1] if self.events else None
        if last and isinstance(last.message, SyncSummary) and last.pid == record.pid:
            last.message.add(syncs)
        else:
            self.events.append(LogEvent(syncs, record.stamp, record.pid))

    def add_notice(self, notice: Notice, stamp: Timestamp | None) -> None:
        if self._is_quick(notice):
            return
        self.notices.append(LogNotice(notice, stamp))
        self.slow_count += notice.subject in _TIMED
        if self.slow_count > _MOST_SLOW:
            self.slow_s *= 10
            self.notices = [each for each in self.notices if not self._is_quick(each.notice)]
            self.slow_count = sum(each.notice.subject in _TIMED for each in self.notices)

    def _is_quick(self, notice: Notice) -> bool:
        return notice.subject in _TIMED and (notice.seconds or 0) < self.slow_s

    def add_unreadable(self, line: str) -> None:
        self.unreadable_count += 1
        if len(self.unreadable) < UNREADABLE_KEPT:
            self.unreadable.append(line[:UNREADABLE_CHARS])
