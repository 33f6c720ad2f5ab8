"""The processes that stand in for a server. The recorder knows them by their names and their directory."""

import contextlib
import ctypes
import mmap
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from io import FileIO
from pathlib import Path

from ckpttrace.kernel.replay.plan import NAP
from ckpttrace.kernel.replay.steps import Step
from ckpttrace.trace.kinds import Mark
from ckpttrace.units import SECOND

CHECKPOINTER, COMMITTER, BACKEND = "replaying-ckpt", "replaying-wal", "replaying-dirty"
FLUSH_WRITER, LOG_WRITER = "replaying-data", "replaying-log"
WAL_BYTES = 4 << 20
# The committer works until this file is there.
STOP = "stop"
CALM_COMMITS = 10

_SYNC_FILE_RANGE_WRITE = 2
# Like max_files_per_process, and below the usual limit of 1,024.
_MOST_OPEN = 900
_WAL_PAGE = 8192

Row = tuple[int, ...]


@contextlib.contextmanager
def writer(name: str, folder: Path) -> Iterator[tuple[ProcessPoolExecutor, int]]:
    """A process that runs this module's functions in `folder`, and its pid. It is killed after the block."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _settle_in, (name, folder)) as pool:
        pid = pool.submit(os.getpid).result()
        try:
            yield pool, pid
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def _settle_in(name: str, folder: Path) -> None:
    def die_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=die_with_parent, daemon=True).start()
    os.chdir(folder)
    Path("/proc/self/comm").write_text(name)


def checkpoint(paths: Sequence[str], steps: Sequence[Row], direct: bool) -> list[Row]:
    """Make the calls of `steps`. Returns the time, the Mark and the CPU time of each phase and each nap."""
    range_sync = ctypes.CDLL(None, use_errno=True).sync_file_range
    range_sync.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint]
    # The bytes are random, so that no disk can compress them. A mapping is aligned, as direct I/O needs.
    content = memoryview(mmap.mmap(-1, max(size for step, _, _, size in steps if step == Step.WRITE)))
    content[:] = os.urandom(len(content))
    flags = os.O_RDWR | os.O_DIRECT * direct
    opened = lru_cache(_MOST_OPEN)(lambda file: FileIO(os.open(paths[file], flags), "r+"))
    marks: list[Row] = []

    def mark(what: Mark) -> None:
        marks.append((time.monotonic_ns(), what, time.thread_time_ns()))

    syncs = [file for step, file, _, _ in steps if step == Step.FSYNC]
    writing = steps[: len(steps) - len(syncs)]
    mark(Mark.START)
    mark(Mark.WRITE)
    for step, file, offset, size in writing:
        if step == Step.WRITE:
            os.pwrite(opened(file).fileno(), content[:size], offset)
        elif step == Step.RANGE_SYNC:
            if range_sync(opened(file).fileno(), offset, size, _SYNC_FILE_RANGE_WRITE):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        else:
            while marks[0][0] + offset - time.monotonic_ns() > NAP / 2:
                mark(Mark.NAP)
                time.sleep(NAP / SECOND)
    mark(Mark.SYNC)
    for file in syncs:
        os.fsync(opened(file).fileno())
    mark(Mark.CLEANUP)
    mark(Mark.END)
    return marks


def dirty(paths: Sequence[str], extents: Sequence[Row], page_bytes: int, after_s: float) -> None:
    """Write pages as backends do, and leave them for an fsync. An extent is a file, an offset and a size."""
    time.sleep(after_s)
    content = os.urandom(page_bytes)
    for file, offset, size in extents:
        with FileIO(paths[file], "r+") as opened:
            for at in range(offset, offset + size, page_bytes):
                os.pwrite(opened.fileno(), content[: offset + size - at], at)


def commit(path: str, period_s: float, most: int | None = None) -> list[float]:
    """Write and sync a page of WAL in each period, `most` times or until STOP. Returns their seconds."""
    content = os.urandom(_WAL_PAGE)
    took: list[float] = []
    with FileIO(path, "r+") as wal:
        while len(took) != most and not os.path.exists(STOP):
            began = time.monotonic()
            os.pwrite(wal.fileno(), content, len(took) * _WAL_PAGE % WAL_BYTES)
            os.fdatasync(wal.fileno())
            took.append(time.monotonic() - began)
            time.sleep(max(period_s - took[-1], 0))
    return took
