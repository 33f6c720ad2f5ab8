"""Show that a long command is still at work."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as bars
from rich.live import Live
from rich.spinner import Spinner

from ckpttrace.report.terminal.console import make_console
from ckpttrace.report.terminal.widgets import text
from ckpttrace.text import printable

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


@contextmanager
def run_progress(total: int) -> Iterator[Callable[[int, str, str], object]]:
    """A bar on a terminal, and a line for each run elsewhere. It takes the runs done, a name and a stage."""
    console = make_console(stderr=True)
    bar = bars.Progress(
        bars.SpinnerColumn(),
        bars.BarColumn(20),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=4,
    )
    task, begun = bar.add_task("", total=total), set()

    def update(done: int, name: str, stage: str) -> None:
        bar.update(task, completed=done, description=f"{printable(name)}: {stage}")
        if done not in begun and not console.is_terminal:
            say(f"Run {done + 1} of {total}: {name}")
        begun.add(done)

    with bar if console.is_terminal else nullcontext():
        yield update


def say(line: str) -> None:
    print(printable(line), file=sys.stderr)
