"""Record directories, and look into the report."""

import signal
from contextlib import contextmanager

from tests.support.commands import Recording


@contextmanager
def recording(path, *directories, options=()):
    with Recording(*(f"--dir={each}" for each in directories), "-o", path, *options) as running:
        yield running
        assert running.finish(signal.SIGINT) == 0, running.said


def file_in(report, path):
    (found,) = (each for each in report["recordings"][0]["files"] if each["path"] == path)
    return found


def worst(report):
    return max(report["incidents"], key=lambda each: each["lost_s"])
