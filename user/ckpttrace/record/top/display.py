"""One run of `top`: own the terminal, and redraw it until the user leaves."""

import os
import select
import signal
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import msgspec
from rich.console import Console
from rich.segment import Segment, Segments

from ckpttrace.record import events as ev
from ckpttrace.record.directories import Directories, Target
from ckpttrace.record.live.analyst import Analyst, Job, Message
from ckpttrace.record.live.feed import Feed
from ckpttrace.record.recorder import RecorderOptions
from ckpttrace.record.signals import signals_to
from ckpttrace.record.sql.link import SqlOptions
from ckpttrace.record.top.screen import ScreenState, draw
from ckpttrace.record.top.types import LiveView
from ckpttrace.report.terminal.console import encodable, make_console

_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
_HOME, _ERASE_LINE = "\x1b[H", "\x1b[2K"
_REDRAW_EVERY_S = 0.5
_WARNING_SHOWN_S = 15


def top(target: Target, options: RecorderOptions, sql: SqlOptions | None) -> list[str]:
    """Returns the warnings, which the screen showed only in passing. Raises Problem if a part fails."""
    events, views = ev.Events(), [LiveView()]

    def receive(message: Message) -> None:
        views[0] = msgspec.convert(message.view, LiveView) if message.view else views[0]

    scene = ScreenState(
        title="ckpttrace top  "
        f"{' '.join(target.paths) if isinstance(target, Directories) else target.directory}",
        status=ev.Status(),
        view=views[0],
        warning=None,
    )
    job = Job(directories=isinstance(target, Directories), views=True)
    warnings: list[str] = []
    warned_at = drawn_at = 0.0
    console = make_console()
    with (
        signals_to(events, signal.SIGWINCH),
        closing(Analyst(job, receive, lambda problem: events.put(ev.Failed(problem)))) as analyst,
        Feed(target, options, sql, events, analyst.feed) as feed,
        _whole_screen(console),
    ):
        while not _quit_pressed():
            match event := feed.next_event(0.1):
                case ev.Status():
                    scene = replace(scene, status=event)
                case ev.Remark():
                    warnings, warned_at = [*warnings[-19:], event.text], time.monotonic()
                case ev.Signalled(signal.SIGWINCH):
                    drawn_at = 0
                case ev.Failed(problem) | ev.Ended(_, problem) if problem:
                    raise problem
                case ev.Signalled() | ev.Ended():
                    break
            # Until the recorder has spoken, nothing is known.
            if scene.status.seconds and (now := time.monotonic()) - drawn_at >= _REDRAW_EVERY_S:
                warning = warnings[-1] if warnings and now - warned_at < _WARNING_SHOWN_S else None
                _paint(console, replace(scene, view=views[0], warning=warning))
                drawn_at = now
    return warnings


def _paint(console: Console, scene: ScreenState) -> None:
    width, height = os.get_terminal_size(1)
    console.width = width = width or 80
    rows = []
    for line in draw(console, scene, width, height or 24):
        parts = [Segment(encodable(part.text, console.encoding), part.style) for part in line]
        with console.capture() as capture:
            console.print(Segments(parts), end="", crop=False)
        rows.append(_ERASE_LINE + capture.get())
    _put(console, _HOME + "\n".join(rows))


def _put(console: Console, text: str) -> None:
    console.file.write(text)
    console.file.flush()


def _quit_pressed() -> bool:
    if not os.isatty(0) or not select.select([0], [], [], 0)[0]:
        return False
    keys = os.read(0, 256)
    return not keys or b"q" in keys.lower()


@contextmanager
def _whole_screen(console: Console) -> Iterator[None]:
    before = termios.tcgetattr(0) if os.isatty(0) else None
    # Suspended, it would leave the shell in this mode and the recorder with nobody to read its trace.
    suspend = signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    try:
        if before:
            tty.setcbreak(0)
        _put(console, _ENTER + _HOME + "attaching the probes")
        yield
    finally:
        signal.signal(signal.SIGTSTP, suspend)
        with suppress(OSError, termios.error):  # the terminal may be gone
            _put(console, _LEAVE)
            if before:
                termios.tcsetattr(0, termios.TCSAFLUSH, before)
