"""The folder of saved traces: its limits, and the order in which old traces go."""

import errno
import fcntl
import itertools
import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from ckpttrace.errors import Problem
from ckpttrace.record.accounts import Account, file_access_of
from ckpttrace.record.directories import Target
from ckpttrace.record.free_space import LEAST_FREE, free_bytes, shares_filesystem, to_keep_free
from ckpttrace.record.output import NEW_FILE
from ckpttrace.units import listing, size

# Only files named like this are ever removed, so renaming a trace keeps it.
_OURS = re.compile(r"ckpttrace-[0-9]{8}T[0-9]{6}Z-[a-z-]+(?:\.[0-9]+)?\.data")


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


class Archive:
    """The folder of traces, created if missing and locked against a second `watch`. It is used as `user`."""

    def __init__(self, path: str, user: Account, limits: FolderLimits) -> None:
        self.path, self._user, self._limits = path, user, limits
        self._min_free = LEAST_FREE if limits.min_free is None else limits.min_free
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

    def leave_room_for(self, target: Target, max_wal_bytes: int | None) -> bool:
        """Leave `target` room from now on. True if the folder is on one of its filesystems."""
        if self._limits.min_free is None:
            self._min_free = to_keep_free(self._directory, target, max_wal_bytes)
        return shares_filesystem(self._directory, target)

    def shortage(self, wanted: int = 0) -> str | None:
        """Why the disk has no room for `wanted` more bytes, if it has not."""
        free = free_bytes(self._directory)
        if free - wanted >= self._min_free:
            return None
        facts = [f"the disk has {size(free)} free"]
        facts += [f"the trace needs {size(wanted)}"] * bool(wanted)
        facts += [f"--min-free keeps {size(self._min_free)}"] * bool(self._min_free)
        return listing(facts)

    def save(self, trigger: str, when_s: float, parts: Iterable[list[bytes]]) -> Saved:
        """Write a trace as its parts arrive, the whole lead-up first. Old traces go once it is whole."""
        name, written = None, 0
        try:
            name, descriptor = self._create(trigger, when_s)
            with open(descriptor, "wb") as file:
                for part in parts:
                    length = sum(map(len, part))
                    if lack := self.shortage(length):
                        raise OSError(errno.ENOSPC, lack)
                    file.writelines(part)
                    file.flush()
                    written += length
                os.fsync(descriptor)
            os.fsync(self._directory)
            self._rotate(name)
        except OSError as error:
            # A file without its lead-up shows nothing, but would count against --keep and evict a real trace.
            if name and not written:
                with suppress(OSError), file_access_of(self._user):
                    os.unlink(name, dir_fd=self._directory)
                name = None
            path = name and os.path.join(self.path, name)
            return Saved(path=path, bytes=written, error=error.strerror or str(error))
        return Saved(path=os.path.join(self.path, name), bytes=written, error=None)

    def _hold_folder(self) -> None:
        """Open and lock the folder, creating it again if someone has removed or moved it to make room."""
        with suppress(FileExistsError):
            os.mkdir(self.path, 0o700)
        found = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            if self._directory < 0 or not os.path.sameopenfile(found, self._directory):
                fcntl.flock(found, fcntl.LOCK_EX | fcntl.LOCK_NB)
                found, self._directory = self._directory, found
        finally:
            if found >= 0:
                os.close(found)

    def _create(self, trigger: str, when_s: float) -> tuple[str, int]:
        stem = f"ckpttrace-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(when_s))}-{trigger}"
        with file_access_of(self._user):
            self._hold_folder()
            for number in itertools.count(1):
                name = stem + (f".{number}" if number > 1 else "") + ".data"
                with suppress(FileExistsError):
                    return name, os.open(name, NEW_FILE, 0o600, dir_fd=self._directory)
        raise AssertionError("unreachable")

    def _rotate(self, newest: str) -> None:
        with file_access_of(self._user):
            found = []
            for name in filter(_OURS.fullmatch, os.listdir(self._directory)):
                with suppress(FileNotFoundError):
                    file = os.stat(name, dir_fd=self._directory, follow_symlinks=False)
                    if stat.S_ISREG(file.st_mode):
                        found.append((name == newest, file.st_mtime_ns, name, file.st_size))
            total = 0
            for place, (*_, name, length) in enumerate(sorted(found, reverse=True)):
                total += length
                if place and (place >= self._limits.keep or 0 < self._limits.max_size < total):
                    with suppress(FileNotFoundError):
                        os.unlink(name, dir_fd=self._directory)
