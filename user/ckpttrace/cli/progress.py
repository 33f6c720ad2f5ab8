"""A spinner that shows that a long command is still at work."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.spinner import Spinner

from ckpttrace.report.terminal.console import make_console
from ckpttrace.report.terminal.widgets import text

# The spinner appears only after this delay, so a quick command does not draw over a pager.
_AFTER_S = 1.0


@contextmanager
def progress(doing: str = "") -> Iterator[Callable[[str], object]]:
    """Yield a function that sets the spinner's text. It shows only on a terminal, and is erased after."""
    console = make_console(stderr=True)
    if not console.is_terminal:
        yield str
        return
    spinner = Spinner("dots" if console.encoding.startswith("utf") else "line", text(doing))
    live = Live(spinner, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    timer = threading.Timer(_AFTER_S, live.start, [True])
    timer.start()
    try:
        yield lambda now: spinner.update(text=text(now))
    finally:
        timer.cancel()
        timer.join()
        live.stop()
