"""Open what the user named: files, folders, pipes and standard input."""

import os
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.report.inputs.unpack import Input, Unpacker

MAX_FOLDER_FILES = 20_000


@dataclass
class Omissions:
    """What was not read: `skipped` names whole files, and `damage` warns of files that were read in part."""

    skipped: list[str] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)


@contextmanager
def open_inputs(paths: Sequence[str | Path]) -> Iterator[tuple[Iterator[Input], Omissions]]:
    """The plain files at `paths`, where "-" is standard input. Read each before asking for the next."""
    names = [str(path) for path in paths]
    if names.count("-") > 1:
        raise UsageProblem("standard input (-) can be read only once")
    omissions = Omissions()
    # Finding the files first reports a mistyped name before a large log is read.
    found = [each for name in names for each in _find(name, omissions.skipped)]
    with closing(_open_each(found, omissions)) as files:
        yield files, omissions


def _find(name: str, skipped: list[str]) -> list[tuple[str, bool]]:
    """The files at `name`, each with whether the user named that file itself."""
    if name == "-":
        return [(name, True)]
    try:
        os.stat(name)
    except PermissionError as error:
        raise _forbidden(name) from error
    except OSError as error:
        raise Problem(
            f"{name}: no such file or folder", "name a trace, a server log or benchmark output"
        ) from error
    return [(path, False) for path in _walk(name, skipped)] if os.path.isdir(name) else [(name, True)]


def _open_each(found: list[tuple[str, bool]], omissions: Omissions) -> Generator[Input, None, None]:
    seen: set[tuple[int, int]] = set()
    for name, named in found:
        if name == "-":
            yield from Unpacker("standard input", omissions.damage).files(sys.stdin.buffer, named=True)
            continue
        try:
            with _open(name) as stream:
                status = os.fstat(stream.fileno())
                if (status.st_dev, status.st_ino) not in seen:
                    seen.add((status.st_dev, status.st_ino))
                    path = Path(name) if os.path.isfile(name) else None
                    yield from Unpacker(name, omissions.damage).files(stream, named=named, path=path)
        except Problem as problem:
            if named:
                raise
            omissions.skipped.append(problem.message)


def _open(name: str) -> BinaryIO:
    try:
        return open(name, "rb")
    except PermissionError as error:
        raise _forbidden(name) from error
    except OSError as error:
        raise Problem(f"{name}: {str(error.strerror).lower()}", "check that it is a readable file") from error


def _forbidden(name: str) -> Problem:
    return Problem(
        f"{name}: permission denied", "run as its owner, or pipe it in: sudo cat FILE | ckpttrace report -"
    )


def _walk(folder: str, skipped: list[str]) -> list[str]:
    files = []
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: skipped.append(f"{error.filename}: {str(error.strerror).lower()}")
    ):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = os.path.join(parent, name)
            if os.path.isfile(path):
                files.append(path)
            else:
                skipped.append(f"{path}: not a regular file")
        if len(files) > MAX_FOLDER_FILES:
            raise Problem(
                f"{folder}: holds more than {MAX_FOLDER_FILES:,} files", "name the log folder itself"
            )
    return files
