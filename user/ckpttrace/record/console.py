"""Standard error while recording: messages, a status line, and a command's output passing by."""

import os
import select
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ckpttrace.record.events import Status
from ckpttrace.text import printable
from ckpttrace.units import plural, size

_ERASE = b"\r\x1b[K"
# Without a terminal, the status is printed once a minute, or after 5 s if the state has changed.
_PLAIN_EVERY_S = 60
_PLAIN_AT_MOST_EVERY_S = 5
_PHASES = {"prepare": "preparing", "write": "writing", "sync": "syncing", "cleanup": "cleaning up"}


def clock(seconds: float) -> str:
    """As 4:07 or 1:04:07."""
    minutes, rest = divmod(max(0, int(seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def status_line(status: Status, width: int = 200) -> str:
    """One line of at most `width` characters, the most telling parts first."""
    parts = [clock(status.seconds), activity(status)]
    if status.lost:
        parts.append(f"{status.lost:,} LOST")
    parts += [f"{status.checkpoints:,} recorded"] * (status.syncs is None)
    parts += [size(status.bytes), plural(status.events, "event")]
    while len(parts) > 2 and len(" | ".join(parts)) > width:
        parts.pop()
    return " | ".join(parts)[:width]


def activity(status: Status) -> str:
    """What the checkpointer is doing, or when it next will. With --dir, what the writers have done."""
    if status.syncs is not None:
        return f"{size(status.written_bytes)} in write calls, {plural(status.syncs, 'sync')}"
    if not status.server_up:
        return "server down, waiting for it"
    if status.phase:
        text = f"checkpoint {_PHASES.get(status.phase, status.phase)}"
        if status.phase == "write" and status.written is not None:
            text += f" {status.written:,}" + (f"/{status.to_write:,}" if status.to_write else "") + " buffers"
        return text if status.phase_seconds is None else f"{text} for {clock(status.phase_seconds)}"
    if status.next_due_s is None:
        return "waiting for a checkpoint"
    if status.next_due_s < 1:
        return "timed checkpoint due now"
    return f"next timed checkpoint in {clock(status.next_due_s)}"


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


class Console:
    """Writes to standard error, erasing the status line first. A closed terminal is not an error."""

    def __init__(self, descriptor: int = 2) -> None:
        self._fd = descriptor
        self._live = os.isatty(descriptor) and os.environ.get("TERM") != "dumb"
        self._lock = threading.RLock()
        self._drawn = False
        self._mid_line = False
        self._last_plain = time.monotonic()
        self._last_state: object = None

    def say(self, text: str) -> None:
        """Print a message above the status line."""
        with self._lock:
            self._erase()
            self._put(b"\n" * self._mid_line + printable(text).encode() + b"\n")
            self._mid_line = False

    def show(self, status: Status) -> None:
        """Redraw the status line, or without a terminal print it now and then."""
        if self._mid_line:
            return
        if not self._live:
            state = (status.server_up, status.phase, status.checkpoints, status.lost > 0)
            wait = _PLAIN_EVERY_S if state == self._last_state else _PLAIN_AT_MOST_EVERY_S
            if time.monotonic() - self._last_plain >= wait:
                self._last_plain, self._last_state = time.monotonic(), state
                self.say(status_line(status))
            return
        with self._lock, suppress(OSError):
            if not self._mid_line and self._in_foreground():
                width = os.get_terminal_size(self._fd).columns or 80
                self._put(b"\r" + status_line(status, width - 1).encode() + b"\x1b[K")
                self._drawn = True

    @contextmanager
    def first(self) -> Iterator[None]:
        """What this thread says within the block comes before any output that passes through."""
        with self._lock:
            yield

    def clear(self) -> None:
        """Take the status line away."""
        with self._lock:
            self._erase()

    def pass_through(self, descriptor: int, data: bytes) -> None:
        """Write a command's output unchanged. Raises OSError if its reader has left."""
        if not os.path.sameopenfile(descriptor, self._fd):
            _write_all(descriptor, data)
            return
        with self._lock:
            self._erase()
            _write_all(descriptor, data)
            self._mid_line = not data.endswith(b"\n")

    def _in_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._fd) == os.getpgrp()
        except OSError:  # not this process's controlling terminal, so no shell prompt to disturb
            return True

    def _erase(self) -> None:
        if self._drawn:
            self._put(_ERASE)
            self._drawn = False

    def _put(self, data: bytes) -> None:
        with suppress(OSError):
            _write_all(self._fd, data)
