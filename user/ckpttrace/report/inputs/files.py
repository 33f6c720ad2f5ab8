"""Open what the user named (files, folders, archives, pipes) as streams of text lines."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from ckpttrace.decode import is_binary, whole_lines
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.report.inputs.unpack import DAMAGE, Meter, MeteredFile, Opener, is_packed, unpack

HEAD_BYTES = 64 << 10
# Small enough to stay in the processor's cache while it is searched several times.
CHUNK_BYTES = 1 << 20
MAX_FOLDER_FILES = 20_000


class Input:
    """One plain file, after any unpacking.

    `raw_head` is its first bytes and `head` its first whole lines, as `chunks` gives them. `named` is
    false if it was found in a folder or an archive. `warnings` grows while it is read.
    """

    def __init__(
        self, name: str, opener: Opener, *, named: bool, meter: Meter | None = None, path: Path | None = None
    ) -> None:
        self.name = name
        self.named = named
        self.path = path
        self.warnings: list[str] = []
        self._opener = opener
        self._meter = meter
        self.raw_head = next(self._blocks(HEAD_BYTES), b"")

    @property
    def head(self) -> bytes:
        text = b"".join(whole_lines(self.name, [self.raw_head], self.raw_head))
        if len(self.raw_head) < HEAD_BYTES:
            return text
        return text[: text.rfind(b"\n", 0, -1) + 1] or text

    @property
    def is_binary(self) -> bool:
        """Whether its start is too full of control characters to be text in any encoding."""
        return is_binary(self.raw_head)

    def chunks(self) -> Iterator[bytes]:
        """All the text, from the start: UTF-8, whole lines, each ending in LF. A pipe gives it once."""
        return whole_lines(self.name, self._blocks(CHUNK_BYTES), self.raw_head)

    def stream(self) -> BinaryIO:
        """The same text as `chunks`, for a reader that wants a file."""
        return as_stream(self.chunks())

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """A path that holds the unpacked bytes, for a reader that has to seek."""
        if self.path:
            yield self.path
            return
        with tempfile.NamedTemporaryFile(prefix="ckpttrace-") as copy:
            copy.writelines(self._blocks(CHUNK_BYTES))
            copy.flush()
            yield Path(copy.name)

    def _blocks(self, size: int) -> Iterator[bytes]:
        with self._opener() as stream:
            parts: list[bytes] = []
            wanted = size
            try:
                # read1, because read would discard what it had unpacked on meeting damage.
                while part := stream.read1(wanted):
                    if self._meter:
                        self._meter.add(len(part))
                    parts.append(part)
                    wanted -= len(part)
                    if not wanted:
                        yield b"".join(parts)
                        parts, wanted = [], size
            except DAMAGE as error:
                warning = f"{self.name} is cut short or damaged ({error}); only its first part was read."
                if warning not in self.warnings:
                    self.warnings.append(warning)
            if parts:
                yield b"".join(parts)


def as_stream(chunks: Iterator[bytes]) -> BinaryIO:
    """`chunks` as one file."""
    return io.BufferedReader(_ChunkReader(chunks))


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._left:
            chunk = next(self._chunks, None)
            if chunk is None:
                return 0
            self._left = memoryview(chunk)
        count = min(len(buffer), len(self._left))
        buffer[:count], self._left = self._left[:count], self._left[count:]
        return count


class _Pipe(Input):
    """A stream that cannot be opened twice, and whose first bytes have been taken already."""

    def __init__(self, name: str, stream: io.BufferedIOBase, start: bytes) -> None:
        self._start = start
        super().__init__(name, lambda: nullcontext(stream), named=True)

    def _blocks(self, size: int) -> Iterator[bytes]:
        return chain([self._start], super()._blocks(size))


@contextmanager
def open_inputs(paths: Sequence[str | Path]) -> Iterator[tuple[list[Input], list[str]]]:
    """The files at `paths` ("-" is standard input), and "name: reason" for each one passed over."""
    inputs: list[Input] = []
    skipped: list[str] = []
    seen: set[tuple[int, int]] = set()

    def is_new(path: str) -> bool:
        status = os.stat(path)
        before = len(seen)
        seen.add((status.st_dev, status.st_ino))
        return len(seen) > before

    names = [str(path) for path in paths]
    if names.count("-") > 1:
        raise UsageProblem("standard input (-) can be read only once")
    with ExitStack() as keep:
        for name in names:
            if name == "-":
                inputs += _open_pipe("standard input", sys.stdin.buffer, keep)  # type: ignore[arg-type]
            elif os.path.isdir(name):
                for found in _walk(name, skipped):
                    try:
                        inputs += _open_file(found, found, keep, named=False) if is_new(found) else []
                    except Problem as problem:
                        skipped.append(problem.message)
            elif os.path.isfile(name):
                inputs += _open_file(name, name, keep, named=True) if is_new(name) else []
            elif os.path.exists(name):
                inputs += _open_pipe(name, keep.enter_context(open(name, "rb")), keep)
            else:
                raise _missing(name)
        yield inputs, skipped


def _missing(name: str) -> Problem:
    try:
        os.stat(name)
    except PermissionError:
        return _forbidden(name)
    except OSError:
        pass
    return Problem(f"{name}: no such file or folder", "name a trace, a server log or benchmark output")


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


def _open_file(name: str, path: str, keep: ExitStack, *, named: bool) -> list[Input]:
    meter = Meter(name)

    def opener() -> io.BufferedIOBase:
        return io.BufferedReader(MeteredFile(path, meter))

    try:
        with open(path, "rb") as stream:
            packed = is_packed(stream.read(512))
        if not packed:
            return [Input(name, lambda: open(path, "rb"), named=named, path=Path(path))]
        return [
            Input(inner, open_inner, named=named and not member, meter=meter)
            for inner, open_inner, member in unpack(name, opener, meter, keep)
        ]
    except PermissionError as error:
        raise _forbidden(name) from error
    except DAMAGE as error:
        raise Problem(f"{name}: damaged or cut short ({error})", "copy it again") from error


def _open_pipe(name: str, stream: io.BufferedIOBase, keep: ExitStack) -> list[Input]:
    start = stream.read(HEAD_BYTES)
    if not is_packed(start):
        return [_Pipe(name, stream, start)]
    copy = keep.enter_context(tempfile.NamedTemporaryFile(prefix="ckpttrace-"))  # noqa: SIM115
    copy.write(start)
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return _open_file(name, copy.name, keep, named=True)
