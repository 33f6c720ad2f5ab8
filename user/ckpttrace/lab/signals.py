"""Let Ctrl-C, SIGTERM and SIGHUP interrupt an experiment, but never the clean-up after it."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def stop_once() -> Iterator[None]:
    """The first of the signals raises KeyboardInterrupt. Later ones are ignored from then on."""

    def stop(_: int) -> None:
        for number in _STOPPING:
            signal.signal(number, _ignore)
        raise KeyboardInterrupt

    with _handled_by(stop):
        yield


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold the signals back until the block is over.

    A signal mask would not do: any other thread, such as the progress bar's, would take the signal,
    and Python would still run the handler in this one.
    """
    held: list[int] = []
    try:
        with _handled_by(held.append):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextlib.contextmanager
def _handled_by(handler: Callable[[int], object]) -> Iterator[None]:
    in_main = threading.current_thread() is threading.main_thread()  # no other is ever interrupted

    def ours(number: int, _: object) -> None:
        handler(number)

    before = {
        number: signal.signal(number, ours)
        for number in _STOPPING
        if in_main and signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield
    finally:
        for number, earlier in before.items():
            if signal.getsignal(number) is ours:
                signal.signal(number, earlier)


def _ignore(*_: object) -> None:
    """A handler that does nothing. SIG_IGN would be inherited by the programs that clean up."""
