"""The folder of saved traces: its limits, and the order in which old traces go."""

import errno
import fcntl
import itertools
import os
import re
import stat
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from ckpttrace.errors import Problem
from ckpttrace.record.accounts import Account, file_access_of
from ckpttrace.record.directories import Target
from ckpttrace.record.free_space import LEAST_FREE, free_bytes, shares_filesystem, to_keep_free
from ckpttrace.record.output import NEW_FILE
from ckpttrace.units import listing, size

# Only files named like this are ever removed, so renaming a trace keeps it.
_OURS = re.compile(r"ckpttrace-[0-9]{8}T[0-9]{6}Z-[a-z-]+(?:\.[0-9]+)?\.data")
_CLUSTER_FOLDER = re.compile(r"[\w.-]*@[0-9a-f]{8}")


def folder_for(label: str) -> str:
    """The name of a cluster's own folder. The checksum tells apart labels that have the same words."""
    words = "-".join(re.findall(r"[A-Za-z0-9_]+", label))
    return f"{words[:150]}@{zlib.crc32(label.encode()):08x}"


@dataclass(frozen=True, kw_only=True)
class FolderLimits:
    """How many traces to keep, their total bytes (0 for no limit), and the disk space to leave free."""

    keep: int
    max_size: int
    min_free: int | None  # None for the default, which depends on the cluster


@dataclass(frozen=True, kw_only=True)
class Saved:
    """The outcome of one save. With a `path` and an `error`, the trace is there but cut short."""

    path: str | None
    bytes: int
    error: str | None


class _Kept(NamedTuple):
    modified_ns: int
    name: str
    folder: str
    bytes: int


class Archive:
    """The folder of traces, created if missing and locked against a second `watch`. It is used as `user`.

    With --all, each cluster saves from its own thread into a `folder` in it, and the limits are for them all.
    """

    def __init__(self, path: str, user: Account, limits: FolderLimits) -> None:
        self.path, self._user, self._limits = path, user, limits
        self._room: dict[str, int] = {}  # for each cluster that is watched, by its folder
        self._unfinished: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self._directory = -1
        try:
            with file_access_of(user):
                self._hold_folder()
                # Create a file now, so that an unwritable folder fails at the start and not at a stall.
                trial = f".ckpttrace-{os.urandom(6).hex()}"
                os.close(os.open(trial, NEW_FILE, 0o600, dir_fd=self._directory))
                os.unlink(trial, dir_fd=self._directory)
        except OSError as error:
            self.close()
            if isinstance(error, BlockingIOError):
                raise Problem(
                    f"another ckpttrace watch is saving to {path}", "give each its own folder with -o FOLDER"
                ) from None
            raise Problem(
                f"cannot save traces in {path} as {user.name}: {error.strerror or error}",
                f"choose a folder that {user.name} can write to with -o FOLDER",
            ) from None

    def close(self) -> None:
        if self._directory >= 0:
            os.close(self._directory)

    def leave_room_for(self, target: Target, max_wal_bytes: int | None, folder: str = "") -> bool:
        """Leave `target` room from now on. True if the folder is on one of its filesystems."""
        self._room[folder] = to_keep_free(self._directory, target, max_wal_bytes) - LEAST_FREE
        return shares_filesystem(self._directory, target)

    def forget(self, folder: str) -> None:
        """That cluster is gone, and needs no room. Its traces stay until they are the oldest."""
        self._room.pop(folder, None)

    def shortage(self, wanted: int = 0) -> str | None:
        """Why the disk has no room for `wanted` more bytes, if it has not."""
        free, least = free_bytes(self._directory), self._limits.min_free
        if least is None:
            least = LEAST_FREE + sum(self._room.copy().values())
        if free - wanted >= least:
            return None
        facts = [f"the disk has {size(free)} free"]
        facts += [f"the trace needs {size(wanted)}"] * bool(wanted)
        facts += [f"--min-free keeps {size(least)}"] * bool(least)
        return listing(facts)

    def save(self, trigger: str, when_s: float, parts: Iterable[list[bytes]], folder: str = "") -> Saved:
        """Write a trace as its parts arrive, the whole lead-up first. Old traces go once it is whole."""
        name, written, failure = None, 0, None
        with ExitStack() as stack:
            try:
                with self._access():
                    self._hold_folder()
                    if folder:
                        with suppress(FileExistsError):
                            os.mkdir(folder, 0o700, dir_fd=self._directory)
                    directory = stack.enter_context(self._opened(folder))
                    name, descriptor = _create(directory, trigger, when_s)
                    self._unfinished.add((folder, name))
                    stack.callback(self._unfinished.discard, (folder, name))
                with open(descriptor, "wb") as file:
                    for part in parts:
                        length = sum(map(len, part))
                        if lack := self.shortage(length):
                            raise OSError(errno.ENOSPC, lack)
                        file.writelines(part)
                        file.flush()
                        written += length
                    os.fsync(descriptor)
                os.fsync(directory)
                if folder:
                    os.fsync(self._directory)
                with self._access():
                    self._rotate(several=bool(folder))
            except OSError as error:
                failure = error.strerror or str(error)
                # A file without its lead-up shows nothing, but would count against --keep and evict a trace.
                if name and not written:
                    with suppress(OSError), self._access():
                        self._remove(folder, name)
                    name = None
        return Saved(path=name and os.path.join(self.path, folder, name), bytes=written, error=failure)

    @contextmanager
    def _access(self) -> Iterator[None]:
        """One thread at a time, since `file_access_of` changes the groups of the whole process."""
        with self._lock, file_access_of(self._user):
            yield

    @contextmanager
    def _opened(self, folder: str) -> Iterator[int]:
        found = os.open(folder or ".", os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self._directory)
        try:
            yield found
        finally:
            os.close(found)

    def _hold_folder(self) -> None:
        """Open and lock the folder, creating it again if someone has removed or moved it to make room."""
        with suppress(FileExistsError):
            os.mkdir(self.path, 0o700)
        found = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            if self._directory < 0:
                self._directory = os.dup(found)
            elif os.path.sameopenfile(found, self._directory):
                return
            fcntl.flock(found, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The descriptor keeps its number, for other threads may be using it.
            os.dup2(found, self._directory, inheritable=False)
        finally:
            os.close(found)

    def _rotate(self, several: bool) -> None:
        """Remove the oldest traces beyond the limits, and last of all a watched cluster's newest."""
        folders = filter(_CLUSTER_FOLDER.fullmatch, os.listdir(self._directory) if several else ())
        traces = sorted(trace for folder in ("", *folders) for trace in self._traces(folder))
        newest = {trace.folder: trace for trace in traces if trace.folder and trace.folder in self._room}
        count, total = len(traces), sum(trace.bytes for trace in traces)
        for trace in sorted(traces, key=lambda trace: trace == newest.get(trace.folder)):
            over = count > self._limits.keep or 0 < self._limits.max_size < total
            if over and (trace.folder, trace.name) not in self._unfinished:
                count, total = count - 1, total - trace.bytes
                self._remove(trace.folder, trace.name)

    def _traces(self, folder: str) -> Iterator[_Kept]:
        with suppress(FileNotFoundError, NotADirectoryError), self._opened(folder) as directory:
            for name in filter(_OURS.fullmatch, os.listdir(directory)):
                with suppress(FileNotFoundError):
                    file = os.stat(name, dir_fd=directory, follow_symlinks=False)
                    if stat.S_ISREG(file.st_mode):
                        yield _Kept(file.st_mtime_ns, name, folder, file.st_size)

    def _remove(self, folder: str, name: str) -> None:
        with suppress(FileNotFoundError), self._opened(folder) as directory:
            os.unlink(name, dir_fd=directory)
        if folder:
            with suppress(OSError):  # it is not empty
                os.rmdir(folder, dir_fd=self._directory)


def _create(directory: int, trigger: str, when_s: float) -> tuple[str, int]:
    stem = f"ckpttrace-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(when_s))}-{trigger}"
    for number in itertools.count(1):
        name = stem + (f".{number}" if number > 1 else "") + ".data"
        with suppress(FileExistsError):
            return name, os.open(name, NEW_FILE, 0o600, dir_fd=directory)
    raise AssertionError("unreachable")
