"""The objects in a trace's JSON blocks. Keys that a later release adds are passed over."""

from typing import Annotated

from msgspec import Meta, Struct, field

_Number = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Amount = Annotated[float, Meta(ge=0, le=2**31)]
_NO_SERVER = "none"


class Server(Struct, kw_only=True):
    """`variables` are settings read from the checkpointer's memory, in the server's own units."""

    major: int
    version: str | None = None
    data_directory: str
    probes: str
    postmaster: _Number | None = None
    checkpointer: _Number | None = None
    next_due_s: _Amount | None = None
    variables: dict[str, _Amount] = field(default_factory=dict)


class OpenCheckpoint(Struct, kw_only=True):
    """A checkpoint that was running at the snapshot. `phase` is the Mark that opened its phase."""

    phase: Annotated[int, Meta(ge=1, le=4)]
    restartpoint: bool
    flags: _Number | None = None
    tid: _Number | None = None
    phase_began: _Number | None = None


class Root(Struct, kw_only=True):
    """A traced directory. `path` is relative to the data directory, and `disks` index the snapshot's disks.

    `volumes` are the device numbers of what lies between the directory and those disks, such as LVM volumes.
    """

    path: str
    filesystem: str | None = None
    whole_folios: bool = False
    dev: int = 0
    disks: list[_Number] = field(default_factory=list)
    volumes: list[_Number] = field(default_factory=list)
    max_bytes: _Number | None = None
    max_ratio: _Number | None = None
    strict_limit: _Number | None = None


class Disk(Struct, kw_only=True):
    name: str
    dev: int = 0
    bio_based: bool = False
    copies: bool = False
    raid: bool = False
    virtual: bool = False
    rotational: bool | None = None
    write_cache: bool | None = None
    scheduler: str | None = None
    max_sectors_kb: _Number | None = None
    max_segments: _Number | None = None
    nr_requests: _Number | None = None
    nomerges: _Number | None = None
    wbt_lat_usec: _Number | None = None
    iostats: _Number | None = None


class Quota(Struct, kw_only=True):
    """A limit file of the server's control group or of one above it, as the kernel prints it."""

    file: str
    text: str


class Snapshot(Struct, kw_only=True):
    """The server, the host and its storage at one time. `began` is when the recording started."""

    time: int = 0
    began: _Number
    wall_ns: _Number
    host: str
    kernel: str
    machine: str = ""
    server: Server = field(default_factory=lambda: Server(major=0, data_directory="", probes=_NO_SERVER))
    checkpoint: OpenCheckpoint | None = None
    limits: dict[str, _Number | None]
    roots: Annotated[list[Root], Meta(min_length=1)]
    disks: list[Disk]
    missing: list[str]
    quotas: list[Quota] = field(default_factory=list)

    def __post_init__(self) -> None:
        if any((value or 0) >> 32 for name, value in self.limits.items() if name.endswith("_centisecs")):
            raise ValueError("an interval is longer than the kernel allows")
        if not self.of_directories and len(self.roots) < 2:
            raise ValueError("a server has at least two directories")

    @property
    def of_directories(self) -> bool:
        """Whether --dir chose what to trace. There is no server then, and the roots' paths are as given."""
        return self.server.probes == _NO_SERVER


class Sample(Struct, kw_only=True):
    """Counters that are read once a second. Reading them `took` this many nanoseconds.

    `diskstats` is the kernel's count and `totals` is the BPF programs'. Both have a row for each disk known
    by then. `edge` is set on the samples just before and after the recording's start and stop.
    """

    time: int = 0
    took: _Number = 1_000_000
    edge: str | None = None
    diskstats: list[list[_Number]]
    totals: list[tuple[_Number, _Number, _Number, _Number]]
    dirty_bytes: _Number | None = None
    writeback_bytes: _Number | None = None
    dirty_threshold_bytes: _Number | None = None
    background_threshold_bytes: _Number | None = None
    checkpointer_cpu: _Number | None = None
    stolen_cpu: _Number | None = None


class File(Struct, kw_only=True):
    """The name of the file with the id `file`.

    `path` is relative to the snapshot's root with the index `root`.
    """

    time: int = 0
    file: _Number
    root: _Number
    path: str
    directory: bool = False
    dev: int = 0
    inode: int = 0
    generation: int = 0


class Task(Struct, kw_only=True):
    """A thread named `comm`. A writer or a neighbour also has its process's name and its parent's pid."""

    time: int = 0
    tid: _Number
    pid: _Number
    role: int
    comm: str
    program: str | None = None
    parent: _Number | None = None


class Label(Struct, kw_only=True, omit_defaults=True):
    """The words for the number `label` in the tables of waits: who a process is, or a kernel `stack`.

    `name` is a session's application_name, or another program's name. A `client` serves a client's
    statements, and a `sender` streams WAL. A stack has the names of its functions, the innermost first.
    """

    time: int = 0
    label: _Number
    role: int = 0
    client: bool = False
    sender: bool = False
    name: str | None = None
    user: str | None = None
    database: str | None = None
    stack: tuple[str, ...] = ()


class End(Struct, kw_only=True):
    """`cut` says that blocks before this one were left out to keep within the size limit."""

    time: int = 0
    reason: str
    cut: bool = False
    dropped_lines: _Number = 0
