"""What is kept of one log file: its checkpoint messages, in the file's order."""

from dataclasses import dataclass, field

from ckpttrace.postgres.log.clock import Stamp
from ckpttrace.postgres.log.failures import LoggedError
from ckpttrace.postgres.log.messages import Complete, Garbled, Message, Starting, Synced, TooFrequent
from ckpttrace.postgres.log.records import Record
from ckpttrace.postgres.log.types import LogFormat

SLOWEST_KEPT = 10
UNREADABLE_KEPT = 5
UNREADABLE_CHARS = 400


@dataclass(slots=True)
class Syncs:
    """Per-file sync lines that follow one another. There can be millions, so only the slowest stay."""

    count: int = 0
    total_s: float = 0.0
    slowest: list[Synced] = field(default_factory=list)

    def add(self, other: "Syncs") -> None:
        self.count += other.count
        self.total_s += other.total_s
        self.slowest = sorted(self.slowest + other.slowest, key=lambda sync: -sync.seconds)[:SLOWEST_KEPT]


@dataclass(frozen=True, slots=True)
class Event:
    """`replies` counts the marks with which a mail quotes its line."""

    message: Starting | Complete | Syncs | TooFrequent | LoggedError
    stamp: Stamp | None
    pid: int | None
    replies: int = 0


@dataclass
class LogEvents:
    """`edges` are the times of the file's first and last lines, whatever those say.

    `quoted` counts the lines that read like a checkpoint's, but are part of a client's statement.
    """

    name: str
    events: list[Event] = field(default_factory=list)
    edges: list[Stamp] = field(default_factory=list)
    formats: set[LogFormat] = field(default_factory=set)
    quoted: int = 0
    unreadable_count: int = 0
    unreadable: list[str] = field(default_factory=list)

    def add(self, record: Record, message: Message, line: str, replies: int = 0) -> None:
        if isinstance(message, Garbled):
            self.add_unreadable(line)
            return
        self.formats.add(record.format)
        if not isinstance(message, Synced):
            self.events.append(Event(message, record.stamp, record.pid, replies))
            return
        syncs = Syncs(1, message.seconds, [message])
        last = self.events[-1] if self.events else None
        if last and isinstance(last.message, Syncs) and last.pid == record.pid:
            last.message.add(syncs)
        else:
            self.events.append(Event(syncs, record.stamp, record.pid))

    def add_unreadable(self, line: str) -> None:
        self.unreadable_count += 1
        if len(self.unreadable) < UNREADABLE_KEPT:
            self.unreadable.append(line[:UNREADABLE_CHARS])
