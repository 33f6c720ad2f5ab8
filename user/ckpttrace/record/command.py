"""Run `-- COMMAND` as the caller, passing its output on unchanged."""

import os
import select
import signal
import subprocess
import termios
import threading
import time
import tty
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ckpttrace.errors import Problem
from ckpttrace.record.accounts import Account
from ckpttrace.record.benchlines import BenchLines
from ckpttrace.record.console import Console
from ckpttrace.record.events import CommandEnded, Events
from ckpttrace.record.processes import Process, alive, family

_GRACE_S = 5.0
# The most that a pipe can hold, and so the most that a command can have left unread when it exits.
_PIPE_BYTES = 1 << 20


class Command:
    """The running command. `stdout` is the descriptor that its standard output goes to."""

    def __init__(
        self,
        words: Sequence[str],
        user: Account,
        stdout: int,
        console: Console,
        note: Callable[[Mapping[str, object]], None],
        events: Events,
    ) -> None:
        self.program = os.path.basename(words[0])
        self._console, self._note, self._events = console, note, events
        # If standard output and error go to the same place, they share a channel, which keeps their order.
        targets = [2] if os.path.sameopenfile(stdout, 2) else [stdout, 2]
        channels = [_channel(target) for target in targets]
        note({"type": "command", "program": self.program})
        try:
            self._process = subprocess.Popen(
                words, stdout=channels[0][1], stderr=channels[-1][1], **_as_user(user)
            )
        except OSError as error:
            for ours, _ in channels:
                os.close(ours)
            raise Problem(
                f"cannot run {words[0]} as {user.name}: {error.strerror}",
                "give the program's full path, since sudo replaces PATH"
                if isinstance(error, FileNotFoundError)
                else f"check that {user.name} may execute it",
            ) from None
        finally:
            for _, theirs in channels:
                os.close(theirs)
        self._pumps = [
            threading.Thread(target=self._pump, args=[ours, target], daemon=True)
            for (ours, _), target in zip(channels, targets, strict=True)
        ]
        for pump in self._pumps:
            pump.start()
        threading.Thread(target=self._wait, daemon=True).start()

    def end(self) -> None:
        """Terminate the command and what it started; kill what is left after a few seconds."""
        members = family(self._process.pid) if self._process.returncode is None else []
        _signal(members, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_S
        while any(map(alive, members)) and time.monotonic() < deadline:
            time.sleep(0.02)
        _signal(members, signal.SIGKILL)
        for pump in self._pumps:
            pump.join(1)

    def _wait(self) -> None:
        code = self._process.wait()
        for pump in self._pumps:
            pump.join()
        self._events.put(CommandEnded(code))

    def _pump(self, source: int, target: int) -> None:
        lines = BenchLines()
        # A process that the command left behind may hold the channel open, so its end is not awaited.
        allowance = _PIPE_BYTES
        # Closing the channel on a failed write gives the command the broken pipe it would have had.
        with suppress(OSError), open(source, "rb", buffering=0) as channel:
            while allowance > 0:
                exited = self._process.returncode is not None
                if not select.select([channel], [], [], 0.05 if exited else 0.2)[0]:
                    if exited:
                        break
                    continue
                if not (data := channel.read(65536)):
                    break
                for line in lines.feed(data):
                    self._note({"type": "output", "line": line})
                self._console.pass_through(target, data)
                allowance -= max(len(data), 1024) * exited


def _channel(target: int) -> tuple[int, int]:
    """A channel for output to `target`: our end, then the command's.

    If `target` is a terminal the channel is a pseudo-terminal, since programs buffer their output to a pipe.
    """
    if not os.isatty(target):
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(target))
    return ours, theirs


def _as_user(user: Account) -> dict[str, Any]:
    if user.uid == os.geteuid():
        return {}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SUDO_")}
    environment |= {"HOME": user.home, "USER": user.name, "LOGNAME": user.name}
    return {"user": user.uid, "group": user.gid, "extra_groups": user.groups, "env": environment}


def _signal(members: Sequence[Process], number: int) -> None:
    for member in filter(alive, members):
        with suppress(ProcessLookupError):
            os.kill(member.pid, number)
