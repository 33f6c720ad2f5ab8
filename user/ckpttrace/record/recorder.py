"""Run the recorder process, hand it notes and relay its status. No method waits for it."""

import json
import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from queue import SimpleQueue
from typing import Any

from ckpttrace.errors import Problem
from ckpttrace.record.events import Attached, Ended, Events, Status, Stopping
from ckpttrace.record.preflight import find_recorder

MAX_LINE = 1 << 20
# Notes wait here while the recorder is busy. Past this many bytes they are dropped and counted.
_MAX_BACKLOG = 32 << 20


@dataclass(frozen=True, kw_only=True)
class RecorderOptions:
    """Options for the recorder's command line. None leaves the recorder's own default."""

    seconds: float | None = None
    checkpoints: int | None = None
    max_size: int | None = None
    min_free: int | None = None
    ring_size: int | None = None
    no_usdt: bool = False
    no_fentry: bool = False
    verbose: bool = False
    replay: bool = False

    def arguments(self) -> list[str]:
        valued = {
            "-d": self.seconds,
            "--checkpoints": self.checkpoints,
            "--max-size": self.max_size,
            "--min-free": self.min_free,
            "--ring-size": self.ring_size,
        }
        words = [word for name, value in valued.items() if value is not None for word in (name, str(value))]
        switches = {
            "--no-usdt": self.no_usdt,
            "--no-fentry": self.no_fentry,
            "--verbose": self.verbose,
            "--replay": self.replay,
        }
        return words + [name for name, on in switches.items() if on]


class Recorder:
    """The recorder of `target`, its first arguments, writing to `output`. Its last event is `Ended`."""

    def __init__(self, target: Sequence[str], output: int, options: RecorderOptions, events: Events) -> None:
        self.dropped_notes = 0
        self._events = events
        self._lines: SimpleQueue[bytes | None] = SimpleQueue()
        self._backlog = 0
        self._lock = threading.Lock()
        self._complaints: deque[bytes] = deque(maxlen=5)
        program = find_recorder()
        status, theirs = os.pipe()
        try:
            # It has its own session, so Ctrl-C does not stop it before the last names are stored.
            # If this process dies, its standard input ends and it stops.
            self._process = subprocess.Popen(
                [program, *target, "--control", f"--status-fd={theirs}", *options.arguments()],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=None if options.verbose else subprocess.PIPE,
                pass_fds=[theirs],
                start_new_session=True,
            )
        except OSError as error:
            os.close(status)
            raise Problem(f"cannot run {program}: {error.strerror}", "run `ckpttrace doctor`") from None
        finally:
            os.close(theirs)
        self._listener = threading.Thread(target=self._keep_complaints, daemon=True)
        self._listener.start()
        threading.Thread(target=self._write, daemon=True).start()
        threading.Thread(target=self._read, args=[status], daemon=True).start()

    def note(self, note: Mapping[str, object]) -> None:
        """Store a JSON object in the trace."""
        line = b"note " + json.dumps(note, separators=(",", ":")).encode() + b"\n"
        with self._lock:
            if len(line) > MAX_LINE or self._backlog + len(line) > _MAX_BACKLOG:
                self.dropped_notes += 1
                return
            self._backlog += len(line)
        self._lines.put(line)

    def stop(self, reason: str) -> None:
        """End the tracing, after the notes given so far."""
        self._lines.put(f"stop {reason}\n".encode())

    def keep_free(self, count: int) -> None:
        """Change the running recorder's --min-free to `count` bytes."""
        self._lines.put(f"min-free {count}\n".encode())

    def release(self) -> None:
        """Say that no more notes will come."""
        self._lines.put(None)

    def kill(self) -> None:
        """End it at once. The trace opens up to its last whole block."""
        self._process.kill()

    def close(self, patience_s: float = 5) -> None:
        """Make sure that the process ends."""
        self.release()
        try:
            self._process.wait(patience_s)
        except subprocess.TimeoutExpired:
            self.kill()

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while (line := self._lines.get()) is not None:
                pipe.write(line)
                pipe.flush()
                with self._lock:
                    self._backlog -= len(line)

    def _keep_complaints(self) -> None:
        if self._process.stderr:
            with self._process.stderr as pipe:
                self._complaints.extend(pipe)

    def _read(self, descriptor: int) -> None:
        status, problem = Status(), None
        with open(descriptor, encoding="utf-8", errors="backslashreplace") as lines:
            for line in lines:
                try:
                    message = json.loads(line)
                except ValueError:
                    continue
                match message.get("event"):
                    case "ready":
                        self._events.put(Attached(**_known(Attached, message)))
                    case "status":
                        status = Status(**_known(Status, message))
                        self._events.put(status)
                    case "stopping":
                        self._events.put(Stopping())
                    case "stopped":
                        status = Status(**_known(Status, message))
                    case "error":
                        problem = problem or Problem(message["message"], message.get("hint"))
        code = self._process.wait()
        self._listener.join(1)
        self._events.put(Ended(status, problem or (self._unexplained(code) if code else None)))

    def _unexplained(self, code: int) -> Problem:
        said = b"".join(self._complaints).decode(errors="backslashreplace").strip()
        return Problem(
            f"the recorder {describe_exit(code)}" + (f":\n{said}" if said else ""),
            "if it happens again, --verbose shows the recorder's own messages",
        )


def describe_exit(code: int) -> str:
    """How a process ended, such as `exited with status 1`, from subprocess's return code."""
    if code >= 0:
        return f"exited with status {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"


def _known(kind: type[Attached | Status], message: dict[str, Any]) -> dict[str, Any]:
    return {field.name: message[field.name] for field in fields(kind) if field.name in message}
