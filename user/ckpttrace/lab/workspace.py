"""Scratch directories that a later run can recognise and remove if their owner was killed."""

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ckpttrace.lab import disks
from ckpttrace.lab.signals import uninterrupted

DEFAULT_PARENT = Path("/var/tmp")  # /tmp is often memory, and images are large
_PREFIX = "ckpttrace-scratch-"
_MARK = "in-use"


@contextlib.contextmanager
def workspace(parent: Path = DEFAULT_PARENT) -> Iterator[Path]:
    """A new directory that other users may pass through. It is removed after the block, with its disks.

    The kernel holds a lock on it for as long as this process lives, so `sweep` leaves it alone.
    """
    path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).resolve()
    lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (path / _MARK).touch()  # only now, so that no sweep sees it marked but unlocked
        path.chmod(0o711)
        yield path
    finally:
        with uninterrupted():
            try:
                _remove(path)
            finally:
                os.close(lock)


def sweep(parent: Path = DEFAULT_PARENT) -> list[Path]:
    """Remove our own workspaces under `parent` whose process is dead, and return them."""
    removed = []
    for path in sorted(parent.resolve().glob(f"{_PREFIX}*")):
        try:
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            continue
        try:
            status = os.fstat(lock)
            # Anyone can create such a name in /var/tmp, and its contents decide what root unmounts. So only a
            # directory that we own, and that nobody else can write to, is removed.
            ours = status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            if ours and (path / _MARK).exists():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(path)
                removed.append(path)
        except BlockingIOError:
            pass
        finally:
            os.close(lock)
    return removed


def _remove(path: Path) -> None:
    disks.release_all(path)
    shutil.rmtree(path, ignore_errors=True)
