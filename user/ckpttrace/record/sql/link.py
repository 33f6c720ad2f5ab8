"""The root process's side of SQL: keep an unprivileged child running, and treat its output as untrusted.

The child reads its `Target` and then one word a line (`names`, `all-names`, `checkpoint`, `spare-waits`). It
writes one JSON object a line: a note for the trace, or a reply. Its user can stop or kill it at any time, so
no caller ever waits for it.
"""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ckpttrace.record.accounts import Account
from ckpttrace.record.children import python_child
from ckpttrace.record.cluster import Cluster, current
from ckpttrace.record.events import Events, Forced, Named, Remark, SqlStarted
from ckpttrace.record.recorder import MAX_LINE, describe_exit
from ckpttrace.record.sql.target import target_for
from ckpttrace.record.untrusted_paths import read_small

_WATCH_EVERY_S = 0.5
# Failures and remarks are counted only over the last _MEMORY_S seconds, since `watch` runs for months.
_MAX_FAILURES = 3
_MAX_REMARKS = 20
_MEMORY_S = 600


@dataclass(frozen=True, kw_only=True)
class SqlOptions:
    """How to connect: see `target_for`."""

    dsn: str | None
    caller: Account


class SqlLink:
    """Feeds `note` with settings, names and samples, through restarts of the server."""

    def __init__(
        self,
        cluster: Cluster,
        options: SqlOptions,
        note: Callable[[Mapping[str, object]], None],
        events: Events,
    ) -> None:
        self._options, self._note, self._events = options, note, events
        self._child: subprocess.Popen[bytes] | None = None
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._remarks: dict[str, float] = {}
        self._started = False
        self._forcing = self._spared = False
        threading.Thread(target=self._supervise, args=[cluster], daemon=True).start()

    def name_relations(self, again: bool = False) -> bool:
        """Ask for new names now, or `again` for all of them. If True, `Named` should follow."""
        return self._tell("all-names" if again else "names")

    def checkpoint(self) -> None:
        """Issue CHECKPOINT. `Forced` follows."""
        self._forcing = True
        if not self._tell("checkpoint"):
            self._forced("there is no SQL connection")

    def spare_waits(self) -> None:
        """Poll the sessions only once a second, since the kernel samples their waits."""
        self._spared = True
        self._tell("spare-waits")

    def close(self) -> None:
        """End the child and with it every connection."""
        self._closed.set()
        self._dismiss()

    def _supervise(self, cluster: Cluster) -> None:
        failures: list[float] = []
        now: Cluster | None = cluster
        pid_file: str | None = None
        while len(failures) < _MAX_FAILURES:
            if now is None or now.status == "stopping":
                # A smart shutdown waits for every client, this one included.
                if not (now and self._forcing):
                    self._dismiss()
                self._report_start("the server is shutting down")
            elif self._child is None or _address(now) != _address(cluster):
                self._dismiss()
                cluster = now
                try:
                    self._spawn(cluster)
                except OSError as error:
                    self._remark(f"SQL could not be started: {error}.")
                    break
            elif (child := self._child) and (code := child.poll()) is not None:
                failures = [*(at for at in failures if at > time.monotonic() - _MEMORY_S), time.monotonic()]
                self._dismiss()
                self._remark(f"The SQL process {describe_exit(code)}; names and samples may be missing.")
            if self._closed.wait(_WATCH_EVERY_S):
                return
            # A restart or a shutdown changes postmaster.pid, which is far cheaper to poll than /proc.
            before, pid_file = pid_file, read_small(f"/proc/{cluster.postmaster.pid}/cwd/postmaster.pid")
            if not pid_file or pid_file != before or now is None or now.postmaster != cluster.postmaster:
                now = current(cluster)
        self._report_start("the SQL process failed")

    def _spawn(self, cluster: Cluster) -> None:
        target = target_for(cluster, self._options.dsn, self._options.caller)
        with self._lock:
            if self._closed.is_set():
                return
            self._child = child = python_child("ckpttrace.record.sql.child", bufsize=0)
            assert child.stdin
            with suppress(BrokenPipeError):
                child.stdin.write(target.to_json() + b"\n")
            os.set_blocking(child.stdin.fileno(), False)
        threading.Thread(target=self._read, args=[child], daemon=True).start()
        if self._spared:
            self.spare_waits()

    def _dismiss(self) -> None:
        with self._lock:
            child, self._child = self._child, None
        if child:
            assert child.stdin
            child.stdin.close()
            try:
                child.wait(0.5)
            except subprocess.TimeoutExpired:
                child.kill()

    def _tell(self, word: str) -> bool:
        with self._lock, suppress(OSError):
            return bool(self._child and self._child.stdin and self._child.stdin.write(f"{word}\n".encode()))
        return False

    def _read(self, child: subprocess.Popen[bytes]) -> None:
        assert child.stdout
        with child.stdout, open(child.stdout.fileno(), "rb", closefd=False) as pipe:
            while line := pipe.readline(MAX_LINE):
                with suppress(ValueError, RecursionError):
                    self._receive(json.loads(line))
        self._forced("the SQL connection was lost")

    def _receive(self, message: object) -> None:
        match message:
            case {"type": "server" | "relations" | "sql"} if isinstance(message, dict):
                self._note(message)
            case {"type": "remark", "text": str(text)}:
                self._remark(text[:1000])
            case {"type": "started", "no_checkpoint": str() | None as reason}:
                self._report_start(reason)
            case {"type": "named"}:
                self._events.put(Named())
            case {"type": "checkpointed", "error": str() | None as error}:
                self._forced(error)

    def _report_start(self, no_checkpoint: str | None) -> None:
        if not self._started:
            self._started = True
            self._events.put(SqlStarted(no_checkpoint))

    def _forced(self, error: str | None) -> None:
        if self._forcing:
            self._forcing = False
            self._events.put(Forced(error))

    def _remark(self, text: str) -> None:
        now = time.monotonic()
        recent = {said: at for said, at in self._remarks.items() if at > now - _MEMORY_S}
        if text not in recent and len(recent) < _MAX_REMARKS:
            self._remarks = recent | {text: now}
            self._note({"type": "remark", "text": text})
            self._events.put(Remark(text))


def _address(cluster: Cluster) -> object:
    return cluster.postmaster, cluster.port, cluster.socket_directory
