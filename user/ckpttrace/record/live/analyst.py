"""The root process's side of the live analysis: hand blocks to a worker, and never wait for it."""

import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import msgspec

from ckpttrace.errors import Problem
from ckpttrace.record.children import python_child
from ckpttrace.record.live.types import Thresholds, Trigger
from ckpttrace.record.recorder import describe_exit
from ckpttrace.trace.blocks import Block, make_block

# Kinds of block that never appear in a trace. SELECT names the cluster that the next blocks are about. The
# others are for `Analyst.tell`, `Analyst.reset` and `Analyst.forget`.
STATE, SELECT, RESET, FORGET = 0xFFFF, 0xFFFE, 0xFFFD, 0xFFFC
# The name of the only cluster, where there are not several.
ONLY = ""
# This many bytes are minutes of a busy server's trace. A worker so far behind is stuck, and is killed.
_MAX_BACKLOG = 64 << 20
_MAX_LINE = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Job:
    """What the worker is to do. `listen` is the host and port of the metrics.

    With `several`, a cluster exists from the first `Analyst.tell` about it, and its name labels its metrics.
    """

    directories: bool = False
    several: bool = False
    views: bool = False
    thresholds: Thresholds | None = None
    listen: tuple[str, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Message:
    """One line of the worker's output.

    The first has the metrics `port`, or the `error` from listening on it. Then one comes for each second of
    a `cluster`'s trace that has a `view` or `triggers`, or with the `error` that ended its analysis.
    """

    port: int | None = None
    error: str | None = None
    cluster: str = ONLY
    view: Any = None  # a LiveView, whose import would cost the command of `watch` all of numpy
    triggers: list[Trigger] = field(default_factory=list)


class Analyst:
    """Runs the worker process. `receive` and `fail` are called from a background thread."""

    def __init__(self, job: Job, receive: Callable[[Message], None], fail: Callable[[Problem], None]) -> None:
        self._receive, self._fail = receive, fail
        self._blocks: SimpleQueue[tuple[str, Block] | None] = SimpleQueue()
        self._sent = self._written = 0
        self._lock = threading.Lock()
        self._closed = False
        self._told: dict[str, Mapping[str, object]] = {}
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

    def feed(self, block: Block, cluster: str = ONLY) -> None:
        with self._lock:
            self._sent += block.size
        if self._sent - self._written > _MAX_BACKLOG:
            self._process.kill()
        else:
            self._blocks.put((cluster, block))

    def tell(self, state: Mapping[str, object], cluster: str = ONLY) -> None:
        """Pass on what the metrics need and the trace does not hold."""
        if state != self._told.get(cluster):
            self._told[cluster] = state
            self.feed(_order(STATE, state), cluster)

    def reset(self, cluster: str) -> None:
        """The cluster's trace has ended. Its counters go on if another begins."""
        self.feed(_order(RESET), cluster)

    def forget(self, cluster: str) -> None:
        """Drop all that is known of the cluster, and its series."""
        self._told.pop(cluster, None)
        self.feed(_order(FORGET), cluster)

    def close(self) -> None:
        self._closed = True
        self._blocks.put(None)
        self._process.kill()
        self._process.wait()

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            selected = ONLY
            while item := self._blocks.get():
                cluster, block = item
                if cluster != selected:
                    selected = cluster
                    pipe.write(_order(SELECT, cluster).read())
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


def _order(kind: int, content: object = None) -> Block:
    return make_block(kind, msgspec.json.encode(content), 1, 0, 0)
