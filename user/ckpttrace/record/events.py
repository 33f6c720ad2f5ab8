"""The events that the recorder, the SQL child, the command and signals send to the main loop's queue."""

from dataclasses import dataclass
from queue import SimpleQueue

from ckpttrace.errors import Problem


@dataclass(frozen=True, kw_only=True)
class Attached:
    """Every probe is attached. `missing` are optional ones that this kernel or server lacks."""

    missing: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    shares_device: bool = False
    lingers: bool = False
    max_wal_bytes: int | None = None
    major: int = 0


@dataclass(frozen=True, kw_only=True)
class Status:
    """The recorder's progress, as docs/trace-format.md describes it."""

    seconds: float = 0
    events: int = 0
    lost: int = 0
    bytes: int = 0
    written_bytes: int | None = None
    syncs: int | None = None
    checkpoints: int = 0
    phase: str | None = None
    phase_seconds: float | None = None
    written: int | None = None
    to_write: int | None = None
    next_due_s: float | None = None
    server_up: bool = True
    reason: str | None = None


@dataclass(frozen=True)
class Stopping:
    """Tracing has ended, and the recorder waits for the last notes."""


@dataclass(frozen=True)
class Ended:
    """The recorder has exited. `problem` says why if the trace is not whole."""

    status: Status
    problem: Problem | None


@dataclass(frozen=True)
class SqlStarted:
    """The first settings and names have arrived, or SQL has failed.

    `no_checkpoint` says why CHECKPOINT would not work, and is None if it would.
    """

    no_checkpoint: str | None


@dataclass(frozen=True)
class Named:
    """A requested pass over the relations' names is over."""


@dataclass(frozen=True)
class Forced:
    """CHECKPOINT has returned."""

    error: str | None


@dataclass(frozen=True)
class Remark:
    """A sentence that went into the trace and that the user should see now."""

    text: str


@dataclass(frozen=True)
class CommandEnded:
    """The user's command has exited; a negative code is the signal that ended it."""

    code: int


@dataclass(frozen=True)
class Signalled:
    """This process was asked to stop."""

    number: int


@dataclass(frozen=True)
class Said:
    """A line for the user, from a thread that must not wait for the terminal."""

    text: str


@dataclass(frozen=True)
class Failed:
    """A part that the command cannot do without, such as the analysis worker, has failed."""

    problem: Problem


_FromRecorder = Attached | Status | Stopping | Ended
_FromSql = SqlStarted | Named | Forced | Remark
Event = _FromRecorder | _FromSql | CommandEnded | Signalled | Said | Failed
Events = SimpleQueue[Event]
