"""Disk images, built and filled without mounting anything."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab import programs
from ckpttrace.lab.guest.spec import MB, GuestDisk

BLOCK = 4096


@contextmanager
def image(disk: GuestDisk) -> Iterator[Path]:
    """A path to a fresh image. The file has no name of its own, so not even SIGKILL leaves it behind."""
    with tempfile.TemporaryFile() as file:
        file.truncate(disk.size_mb * MB)
        path = Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")
        if disk.filesystem is not None:
            _make_ext4(disk, path)
        yield path


def _make_ext4(disk: GuestDisk, path: Path) -> None:
    # Lazy initialisation would write in the background of a measurement.
    arguments: list[str | Path] = ["-qF", "-text4", "-Tdefault", f"-b{BLOCK}", "-m0"]
    arguments += ["-Elazy_itable_init=0,lazy_journal_init=0"]
    if disk.contents is not None:
        if not Path(disk.contents).is_dir():
            raise Problem(f"{disk.contents}, the contents of disk {disk.name}, is not a folder")
        arguments += ["-d", Path(disk.contents).absolute()]
    try:
        programs.run(["mke2fs", *arguments, path])
    except Problem as problem:
        raise Problem(
            f"cannot build disk {disk.name}: {problem.message}",
            f"check that {disk.size_mb:,} MB is enough, and that {tempfile.gettempdir()} has room",
        ) from None
    if disk.contents is not None:
        _fill_holes(Path(disk.contents), path)


def _fill_holes(contents: Path, path: Path) -> None:
    """Allocate the blocks of zeros that mke2fs skipped.

    PostgreSQL fills a WAL segment with zeros so that a commit never allocates. With holes, every commit
    would also commit the filesystem's journal.
    """
    commands = []
    for file in contents.rglob("*"):
        name = str(file.relative_to(contents))
        if file.is_file() and not file.is_symlink() and name.isprintable():
            quoted = name.replace('"', '""')
            commands += [f'bmap -a "/{quoted}" {block}\n' for block in _zero_blocks(file)]
    if commands:
        programs.run(["debugfs", "-w", "-f", "-", path], stdin="".join(commands))


def _zero_blocks(file: Path) -> Iterator[int]:
    zeros = bytes(BLOCK)
    with file.open("rb", buffering=MB) as stream:
        for number, block in enumerate(iter(lambda: stream.read(BLOCK), b"")):
            if zeros.startswith(block):
                yield number
