"""Start each tracer on a cluster, wait until it is ready, and later ask what it saw."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from ckpttrace.errors import Problem
from ckpttrace.lab import programs
from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from scripts.bench.cost import meters

SCRIPTS = Path(__file__).resolve().parents[2]
LAST_TRACE = "last-trace"  # in the scratch folder
_CKPTTRACE = [sys.executable, "-m", "ckpttrace"]
PEER = str(SCRIPTS / "run-peer.sh")
_PATIENCE_S = 60
_QUIET_FOR_S, _QUIET_NS = 0.1, 5_000_000


@dataclass(frozen=True)
class Site:
    """A cluster, the disk that holds it, and a folder in memory for what tracers write."""

    cluster: ScratchCluster
    disk: str
    scratch: Path

    @classmethod
    def of(cls, cluster: ScratchCluster, scratch: Path) -> "Site":
        number = cluster.data_dir.stat().st_dev
        folder = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
        if not folder.exists():
            raise Problem(f"{cluster.data_dir} is on no block device", "choose ext4 or XFS with --folder")
        return cls(cluster, (folder.parent if (folder / "partition").exists() else folder).name, scratch)

    def requests(self) -> int:
        """Reads, writes and cache flushes completed so far."""
        fields = [int(word) for word in Path("/sys/block", self.disk, "stat").read_text().split()]
        return fields[0] + fields[4] + fields[15]


@dataclass
class Session:
    """A running tracer. What it saw is filled in when it has stopped."""

    site: Site
    folder: Path
    stack: contextlib.ExitStack
    leaders: list["subprocess.Popen[bytes]"] = field(default_factory=list)
    processes: dict[int, str] = field(default_factory=dict)
    ready_s: float = 0
    events: int = 0
    lost: int = 0
    output_bytes: int = 0

    def start(self, name: str, argv: list[str], ready: str, **env: str) -> None:
        began, log = time.monotonic(), self.folder / name
        process = self.stack.enter_context(programs.started(argv, log, {"PATH": programs.SYSTEM_PATH, **env}))
        self.leaders.append(process)
        while ready not in self.said(name):
            if process.poll() is not None or time.monotonic() > began + _PATIENCE_S:
                raise Problem(f"{name} did not start:\n{programs.last_lines(self.said(name))}")
            time.sleep(0.01)
        self.ready_s = time.monotonic() - began

    def stop(self) -> None:
        for process in self.leaders:
            process.send_signal(signal.SIGINT)
            process.wait(_PATIENCE_S)

    def said(self, name: str) -> str:
        return (self.folder / name).read_text(errors="replace")

    def usage(self) -> meters.Usage:
        return meters.usage(self.processes)


def _nothing(session: Session) -> Iterator[None]:
    yield


def _record(session: Session) -> Iterator[None]:
    path = session.folder / "trace"
    session.start(
        "record", [*_CKPTTRACE, "record", f"-p{session.site.cluster.pid}", f"-o{path}"], "recording"
    )
    yield
    session.stop()
    trace = Trace.open(path)
    session.events = trace.rows(Kind.CALL) + trace.rows(Kind.REQUEST)
    session.lost = int(trace.table(Kind.LOSS).count.sum())
    session.output_bytes = path.stat().st_size
    shutil.copy(path, session.site.scratch / LAST_TRACE)


def _watch(session: Session) -> Iterator[None]:
    options = [f"-p{session.site.cluster.pid}", f"-o{session.folder}/traces", "--listen=127.0.0.1:0"]
    session.start("watch", [*_CKPTTRACE, "watch", *options], "/metrics")
    yield
    (url,) = re.findall(r"http://\S+/metrics", session.said("watch"))
    deadline = time.monotonic() + 5
    while not session.events and time.monotonic() < deadline:
        with build_opener(ProxyHandler({})).open(url, timeout=_PATIENCE_S) as answer:
            text = answer.read().decode()
        session.events, session.lost = (
            _sum(rf"^ckpttrace_{name}_total\S* (\S+)", text) for name in ("events", "lost_events")
        )
        time.sleep(0.1)
    session.stop()


def _bpftrace(session: Session) -> Iterator[None]:
    major, minor = map(int, Path("/sys/block", session.site.disk, "dev").read_text().split(":"))
    script = Path(__file__).with_name("same_events.bt").read_text()
    script = script.replace("usdt:*:", f"usdt:{session.site.cluster.bindir}/postgres:")
    (path := session.folder / "script.bt").write_text(script)
    argv = [PEER, "bpftrace", "-B", "full", str(path), str(major << 20 | minor)]
    # The same 8 MiB of ring as the recorder, on two CPUs.
    session.start("bpftrace", argv, "ready", BPFTRACE_PERF_RB_PAGES="1024")
    yield
    time.sleep(0.3)  # so that it has read its last events when the signal comes
    session.stop()
    said = session.said("bpftrace")
    session.events = said.count("\ncall ") + said.count("\ncomplete ")
    session.lost = _sum(r"Lost (\d+) events", said)
    session.output_bytes = len(said)


def _bio_tools(session: Session) -> Iterator[None]:
    for tool in ("biolatency", "biopattern"):
        session.start(tool, [PEER, "stdbuf", "-oL", tool, "-d", session.site.disk], "Tracing")
    yield
    session.stop()
    latencies = _sum(r"-> \d+ +: (\d+)", session.said("biolatency"))
    session.events = min(latencies, _sum(r"^\S+ +\d+ +\d+ +(\d+) +\d+$", session.said("biopattern")))


def _bcc(session: Session) -> Iterator[None]:
    script = str(SCRIPTS / "bcc_checkpoint.py")
    session.start("bcc", [PEER, "--headers", script, str(session.site.cluster.checkpointer_pid())], "Tracing")
    yield
    session.stop()
    counts = json.loads("{" + session.said("bcc").partition("Tracing")[2].partition("{")[2])
    session.events, session.lost = counts["write_calls"], counts["lost_events"]


NONE, RECORD, WATCH, BPFTRACE = "no tracer", "record", "watch", "bpftrace script"
BIO_TOOLS, BCC = "biolatency + biopattern", "bcc script"
_TRACERS: dict[str, Callable[[Session], Iterator[None]]] = {
    NONE: _nothing,
    RECORD: _record,
    WATCH: _watch,
    BPFTRACE: _bpftrace,
    BIO_TOOLS: _bio_tools,
    BCC: _bcc,
}


@contextlib.contextmanager
def tracing(name: str, site: Site) -> Iterator[Session]:
    """The block begins when the tracer has done all its starting up. It fails if the tracer saw nothing."""
    with contextlib.ExitStack() as stack:
        session = Session(
            site, Path(stack.enter_context(tempfile.TemporaryDirectory(dir=site.scratch))), stack
        )
        with contextlib.contextmanager(_TRACERS[name])(session):
            _wait_until_quiet(session)
            yield session
    if name != NONE and not session.events:
        raise Problem(f"{name} saw no events, so its cost means nothing")


def _wait_until_quiet(session: Session) -> None:
    leaders = [process.pid for process in session.leaders]
    before, deadline = -_QUIET_NS, time.monotonic() + _PATIENCE_S
    while (now := sum(map(meters.cpu_ns, meters.parts(leaders)))) - before >= _QUIET_NS:
        if time.monotonic() > deadline:
            raise Problem("the tracer never came to rest", "stop whatever else is using the disk")
        before = now
        time.sleep(_QUIET_FOR_S)
    backends = session.site.cluster.sql(
        "SELECT pid FROM pg_stat_activity WHERE application_name = 'ckpttrace'"
    )
    session.processes = meters.parts(leaders) | {pid: "SQL" for (pid,) in backends if leaders}


def _sum(pattern: str, text: str) -> int:
    return int(sum(map(float, re.findall(pattern, text, re.MULTILINE))))
