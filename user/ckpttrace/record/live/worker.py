"""The unprivileged process that measures the live trace and serves the metrics. analyst.py starts it.

It imports all that it needs as root and only then becomes `nobody`, who may be unable to read this
installation.
"""

import importlib
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ckpttrace.record.accounts import become, nobody
from ckpttrace.record.live.analyst import FORGET, ONLY, RESET, SELECT, STATE, Job, Message
from ckpttrace.record.live.directories import DirectoryTracker
from ckpttrace.record.live.step import Step
from ckpttrace.record.live.tracker import Tracker
from ckpttrace.record.live.types import LiveCheckpoint
from ckpttrace.record.top.types import LiveView
from ckpttrace.record.top.view import Viewer
from ckpttrace.record.watch.exporter import serve
from ckpttrace.record.watch.metrics import Metrics
from ckpttrace.record.watch.triggers import Triggers
from ckpttrace.trace.blocks import Block, Damaged, read_blocks

# The share of one core that may go to measuring the running checkpoint again for each view.
_DUTY = 0.1
# Libraries would import these only when they first need them, which is after root has been given up.
_IMPORTED_ON_FIRST_USE = ("encodings.idna", "numpy.ma")


class _Views:
    def __init__(self, tracker: Tracker | DirectoryTracker) -> None:
        self._tracker, self._viewer = tracker, Viewer()
        self._current: LiveCheckpoint | None = None
        self._due = 0.0

    def after(self, step: Step) -> LiveView:
        if step.ended or time.monotonic() >= self._due:
            began, cpu = time.monotonic(), time.process_time()
            self._current = self._tracker.running()
            self._due = began + (time.process_time() - cpu) / _DUTY
        return self._viewer.view(step, self._current)


class _Analysis:
    """Of one trace."""

    def __init__(self, job: Job) -> None:
        self._tracker = DirectoryTracker() if job.directories else Tracker()
        self._views = _Views(self._tracker) if job.views else None
        self._triggers = job.thresholds and Triggers(job.thresholds)

    def add(self, block: Block, cluster: str, metrics: Metrics) -> Iterator[Message]:
        if step := self._tracker.add(block):
            metrics.add(step)
            fired = self._triggers.check(step) if self._triggers else []
            if fired or self._views:
                yield Message(cluster=cluster, view=self._views and self._views.after(step), triggers=fired)


def _messages(job: Job, metrics: dict[str, Metrics]) -> Iterator[Message]:
    cluster = ONLY
    analyses = {name: _Analysis(job) for name in metrics}
    for block in read_blocks(sys.stdin.buffer):
        if block.kind == SELECT:
            cluster = msgspec.json.decode(block.content())
        elif block.kind == STATE:
            if cluster not in metrics:
                metrics[cluster], analyses[cluster] = Metrics(), _Analysis(job)
            metrics[cluster].set_state(msgspec.json.decode(block.content()))
        elif block.kind == RESET:
            metrics[cluster].end_trace()
            analyses[cluster] = _Analysis(job)
        elif block.kind == FORGET:
            del metrics[cluster]
            analyses.pop(cluster, None)
        elif cluster in analyses:
            try:
                yield from analyses[cluster].add(block, cluster, metrics[cluster])
            except Exception as error:
                if not job.several:
                    raise
                del analyses[cluster]
                yield Message(cluster=cluster, error=f"{type(error).__name__}: {error}"[:1000])


def _send(message: Message) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    job = msgspec.json.decode(sys.argv[1], type=Job)
    for module in _IMPORTED_ON_FIRST_USE:
        importlib.import_module(module)
    become(nobody())
    metrics = {} if job.several else {ONLY: Metrics(job.directories)}
    try:
        port = serve(metrics, *job.listen) if job.listen else None
    except (OSError, UnicodeError) as error:
        _send(Message(error=getattr(error, "strerror", None) or str(error)))
        return
    # A trace that ends inside a block, or a broken pipe, means that the parent has exited.
    with suppress(Damaged, BrokenPipeError):
        _send(Message(port=port))
        for message in _messages(job, metrics):
            _send(message)


if __name__ == "__main__":
    main()
