"""Signals as events, so that they are handled between steps and never inside one."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from ckpttrace.record.events import Events, Signalled


@contextmanager
def signals_to(events: Events, *others: int) -> Iterator[None]:
    """Within the block, the signals that ask a program to stop, and `others`, arrive as `Signalled`."""
    numbers = [signal.SIGINT, signal.SIGTERM, *others]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup asks to outlive the terminal
        numbers.append(signal.SIGHUP)
    before = {n: signal.signal(n, lambda number, _: events.put(Signalled(number))) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
