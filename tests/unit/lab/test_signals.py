import os
import signal
import threading
import time

import pytest

from ckpttrace.lab import signals


@pytest.fixture(autouse=True)
def _own_handlers_back():
    before = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture
def second_thread():
    """As the progress bar's: the kernel hands it any signal that the main thread masks."""
    over = threading.Event()
    thread = threading.Thread(target=over.wait)
    thread.start()
    yield
    over.set()
    thread.join()


def receive(number):
    os.kill(os.getpid(), number)
    time.sleep(0.05)


def test_a_signal_waits_for_the_end_of_the_clean_up(second_thread):
    steps = []
    with pytest.raises(KeyboardInterrupt), signals.stop_once():
        with signals.uninterrupted():
            receive(signal.SIGTERM)
            steps.append("cleaned")
        steps.append("went on")
    assert steps == ["cleaned"]


def test_only_the_first_signal_interrupts():
    with pytest.raises(KeyboardInterrupt), signals.stop_once():
        receive(signal.SIGTERM)
    try:
        receive(signal.SIGTERM)
    except KeyboardInterrupt:
        pytest.fail("interrupted twice")


def test_with_no_signal_the_handlers_are_put_back():
    before = signal.getsignal(signal.SIGTERM)
    with signals.stop_once():
        assert signal.getsignal(signal.SIGTERM) != before
    assert signal.getsignal(signal.SIGTERM) == before
