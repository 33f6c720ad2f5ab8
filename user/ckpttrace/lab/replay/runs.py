"""Run the variants of a replay in turn, each under the recorder, and keep them as a lab's folder."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import msgspec
import numpy as np

from ckpttrace.errors import Problem
from ckpttrace.kernel.replay.plan import Plan
from ckpttrace.kernel.replay.steps import Variant, steps
from ckpttrace.lab.experiment import in_rounds
from ckpttrace.lab.replay import writers
from ckpttrace.lab.replay.scratch import settle
from ckpttrace.lab.results import write_file
from ckpttrace.lab.signals import uninterrupted
from ckpttrace.postgres.settings import shown_bytes
from ckpttrace.record.events import Attached, Ended, Events
from ckpttrace.record.memory_file import memory_file
from ckpttrace.record.recorder import Recorder, RecorderOptions
from ckpttrace.report.inputs.lab_folder import INDEX, LabIndex, LabRun
from ckpttrace.trace.blocks import make_block
from ckpttrace.trace.columns import encode
from ckpttrace.trace.kinds import Kind, Mark, Role
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Table
from ckpttrace.units import SECOND

# The committer is as busy as the server's WAL was. If that was idle, it takes this share of the disk.
_COMMITS_SHARE = 0.05
_SHORTEST_PERIOD_S = 0.005
# What an fsync inherits is recent, since the kernel sends older pages itself.
_INHERITED_WITHIN_S = 5
# CHECKPOINT_IMMEDIATE and CHECKPOINT_FORCE.
_IMMEDIATE, _FORCE = 0x4, 0x8
_MARKS_IN_BLOCK = 4096
_REMARKS = {
    "checkpoint": "This is a replay on scratch files. One small writer of WAL stands for the clients' "
    "commits.",
    "flush": "This is a replay on scratch files, beside a small writer that syncs a log.",
}


@dataclass(frozen=True)
class _Replayer:
    plan: Plan
    folder: Path
    pid: int
    checkpointer: ProcessPoolExecutor
    committer: ProcessPoolExecutor
    backend: ProcessPoolExecutor
    period_s: float

    def run(self, variant: Variant) -> bytes:
        """One run's trace. It is recorded in memory, so that it adds nothing to any disk."""
        plan, calls = self.plan, list(steps(self.plan, variant).rows())
        settings = {"block_size": str(plan.page_bytes), "checkpoint_flush_after": _flush_after(plan, variant)}
        checkpoint, log_folder = plan.unit == "checkpoint", (self.folder / plan.log).parent
        directories = [self.folder, *[log_folder.resolve()] * log_folder.is_symlink()]
        target = (
            ["-p", str(self.pid), "--replay"] if checkpoint else [f"--dir={each}" for each in directories]
        )
        with memory_file() as memory:
            with _recording(target, memory.fileno()) as recorder:
                if checkpoint:
                    recorder.note({"type": "server", "version": "replay", "settings": settings})
                recorder.note({"type": "remark", "text": _REMARKS[plan.unit]})
                marks = self._write(calls)
            trace = Trace.open(f"/proc/self/fd/{memory.fileno()}")
        settle(plan, self.folder)
        if not checkpoint:
            return b"".join(block.read() for block in trace.blocks)
        return _with_marks(trace, marks, _FORCE | _IMMEDIATE * (not plan.paced))

    def _write(self, calls: Sequence[writers.Row]) -> list[writers.Row]:
        plan, stop = self.plan, self.folder / writers.STOP
        stop.unlink(missing_ok=True)
        self.committer.submit(writers.commit, plan.log, self.period_s, writers.CALM_COMMITS).result()
        commits = self.committer.submit(writers.commit, plan.log, self.period_s)
        late_s = max(int(plan.writes.due.max()) / SECOND - _INHERITED_WITHIN_S, 0)
        extents = list(plan.inherited.rows("file", "offset", "bytes"))
        dirtied = self.backend.submit(writers.dirty, plan.paths, extents, plan.page_bytes, late_s)
        if not late_s:
            dirtied.result()
        marks = self.checkpointer.submit(writers.checkpoint, plan.paths, calls, plan.direct).result()
        time.sleep(self.period_s)
        stop.touch()
        commits.result()
        dirtied.result()
        return marks


def replay(
    plan: Plan,
    variants: Sequence[Variant],
    repeats: int,
    folder: Path,
    results: Path,
    index: LabIndex,
    starting: Callable[[int, str], object],
) -> None:
    """Replay on the scratch files in `folder`. Each run is added to `index` and to `results` as it ends."""
    names = (
        (writers.CHECKPOINTER, writers.COMMITTER)
        if plan.unit == "checkpoint"
        else (writers.FLUSH_WRITER, writers.LOG_WRITER)
    )
    with (
        writers.writer(names[0], folder) as (checkpointer, pid),
        writers.writer(names[1], folder) as (committer, _),
        writers.writer(writers.BACKEND, folder) as (backend, _),
    ):
        calm_s = median(committer.submit(writers.commit, plan.log, 0, writers.CALM_COMMITS).result())
        period_s = max(1 / max(plan.commits_per_s, _COMMITS_SHARE / calm_s), _SHORTEST_PERIOD_S)
        replayer = _Replayer(plan, folder, pid, checkpointer, committer, backend, period_s)
        for done, variant in enumerate(in_rounds(variants, repeats)):
            starting(done, variant.name)
            trace = replayer.run(variant)
            repeat = done // len(variants) + 1
            name = f"{variant.name.replace(':', '-')}.{repeat}.data"
            settings = {"order": plan.order if variant.order == "recorded" else variant.order}
            if plan.unit == "flush":
                settings["sync_file_range every"] = _flush_after(plan, variant)
            with uninterrupted():
                write_file(results / name, trace)
                index.runs.append(LabRun(variant.name, repeat, [name], settings=settings))
                write_file(results / INDEX, msgspec.json.format(msgspec.json.encode(index)))


def _flush_after(plan: Plan, variant: Variant) -> str:
    return shown_bytes(variant.flush_after * plan.page_bytes)


@contextlib.contextmanager
def _recording(target: Sequence[str], output: int) -> Iterator[Recorder]:
    events = Events()

    def wait_for(wanted: type[Attached | Ended]) -> None:
        while not isinstance(event := events.get(), (wanted, Ended)):
            pass
        if isinstance(event, Ended) and (event.problem or wanted is Attached):
            raise event.problem or Problem("the recorder ended before it began", "run `ckpttrace doctor`")

    recorder = Recorder(target, output, RecorderOptions(max_size=0, min_free=0), events)
    try:
        wait_for(Attached)
        yield recorder
        recorder.stop("command")
        recorder.release()
        wait_for(Ended)
    finally:
        recorder.close()


def _with_marks(trace: Trace, marks: Sequence[writers.Row], flags: int) -> bytes:
    """The trace with the marks that a server's probes would have left."""
    tids = [task.tid for task in trace.tasks.values() if task.role == Role.CHECKPOINTER]
    if not tids:
        raise Problem("the recorder saw none of the replay's writes", "name a directory on a local disk")
    times, what, cpu = np.array(marks, np.int64).T
    rows = Table(
        {"time": times, "what": what, "tid": np.full_like(times, tids[0]), "cpu": cpu}
        | {"a": flags * (what == Mark.START) + (what == Mark.END), "b": np.zeros_like(times)}
        | {"sequence": np.cumsum(what <= Mark.END)}
    )
    parts = (rows[at : at + _MARKS_IN_BLOCK] for at in range(0, len(rows), _MARKS_IN_BLOCK))
    added = [make_block(Kind.MARK, encode(p), len(p), int(p.time[0]), int(p.time[-1])) for p in parts]
    return b"".join(block.read() for block in (*trace.blocks[:-1], *added, trace.blocks[-1]))
