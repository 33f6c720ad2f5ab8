"""The root process's side of the live analysis: hand blocks to a worker, and never wait for it."""

import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue

import msgspec

from ckpttrace.errors import Problem
from ckpttrace.record.children import python_child
from ckpttrace.record.live.types import LiveView, Thresholds, Trigger
from ckpttrace.record.recorder import describe_exit
from ckpttrace.trace.blocks import Block, make_block

# The block kind that carries `Analyst.tell`'s state to the worker. It never appears in a trace.
STATE = 0xFFFF
# This many bytes are minutes of a busy server's trace. A worker so far behind is stuck, and is killed.
_MAX_BACKLOG = 64 << 20
_MAX_LINE = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Job:
    """What the worker is to do. `listen` is the host and port of the metrics."""

    directories: bool = False
    views: bool = False
    thresholds: Thresholds | None = None
    listen: tuple[str, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Message:
    """One line of the worker's output.

    The first has the metrics `port`, or the `error` from listening on it. Then one comes for each second of
    the trace.
    """

    port: int | None = None
    error: str | None = None
    view: LiveView | None = None
    triggers: list[Trigger] = field(default_factory=list)


class Analyst:
    """Runs the worker process. `receive` and `fail` are called from a background thread."""

    def __init__(self, job: Job, receive: Callable[[Message], None], fail: Callable[[Problem], None]) -> None:
        self._receive, self._fail = receive, fail
        self._blocks: SimpleQueue[Block | None] = SimpleQueue()
        self._sent = self._written = 0
        self._lock = threading.Lock()
        self._closed = False
        self._told: Mapping[str, object] | None = None
        self._complaints: deque[bytes] = deque(maxlen=1)
        self._process = python_child(
            "ckpttrace.record.live.worker", msgspec.json.encode(job).decode(), stderr=subprocess.PIPE
        )
        self._listener = threading.Thread(target=self._complaints.extend, args=[self._process.stderr])
        self._listener.daemon = True
        self._listener.start()
        first = self._next()
        if first is None:
            raise self._ended()
        if first.error and job.listen:
            self._process.wait()
            raise Problem(
                f"cannot serve metrics on {job.listen[0]} port {job.listen[1]}: {first.error}",
                "choose a free port above 1023 with --listen [ADDRESS:]PORT, or use --no-metrics",
            )
        self.port = first.port
        threading.Thread(target=self._write, daemon=True).start()
        threading.Thread(target=self._read, daemon=True).start()

    def feed(self, block: Block) -> None:
        with self._lock:
            self._sent += block.size
        if self._sent - self._written > _MAX_BACKLOG:
            self._process.kill()
        else:
            self._blocks.put(block)

    def tell(self, state: Mapping[str, object]) -> None:
        """Pass on what the metrics need and the trace does not hold."""
        if state != self._told:
            self._told = state
            self.feed(make_block(STATE, msgspec.json.encode(state), 1, 0, 0))

    def close(self) -> None:
        self._closed = True
        self._blocks.put(None)
        self._process.kill()
        self._process.wait()

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while block := self._blocks.get():
                pipe.write(block.read())
                pipe.flush()
                self._written += block.size

    def _next(self) -> Message | None:
        assert self._process.stdout
        try:
            return msgspec.json.decode(self._process.stdout.readline(_MAX_LINE), type=Message)
        except msgspec.DecodeError:
            return None

    def _read(self) -> None:
        while message := self._next():
            self._receive(message)
        if not self._closed:
            self._fail(self._ended())

    def _ended(self) -> Problem:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._process.kill()
        how = describe_exit(self._process.wait())
        if self._sent - self._written > _MAX_BACKLOG:
            how = "fell too far behind the trace"
        self._listener.join(1)
        said = b"".join(self._complaints).decode(errors="backslashreplace").strip()
        return Problem(
            f"the analysis process {how}" + (f": {said}" if said else ""),
            "start again; `ckpttrace record` works without that process",
        )
