"""Take the plain files out of a compressed file or an archive, in one pass and within the stated limits."""

import bz2
import gzip
import io
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import chardet

from ckpttrace.decode import encoding_of, whole_lines
from ckpttrace.errors import Problem
from ckpttrace.trace.blocks import zstd

HEAD_BYTES = 64 << 10
# A chunk of this size stays in the processor's cache while it is searched several times.
CHUNK_BYTES = 1 << 20

# Logs shrink 10 to 100 times. A file far past that is damaged, or made to exhaust its reader.
FREE_BYTES = 256 << 20
MAX_RATIO = 500
MAX_LAYERS = 4
MAX_MEMBERS = 10_000

_DAMAGE = (
    EOFError,
    OSError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    tarfile.TarError,
)
_DECOMPRESSORS: dict[str | None, Callable[[Any], Any]] = {
    "application/gzip": gzip.open,
    "application/x-bzip2": bz2.open,
    "application/x-xz": lzma.open,
    "application/zstd": zstd.open,
}
_ZIP, _TAR = "application/zip", "application/x-tar"
# pzstd begins its output with a skippable frame, which chardet does not know.
_SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18"


class Input:
    """One file, whose content can be read once.

    `named` is false if it was found in a folder or an archive. `path` is None unless it is a file on disk.
    """

    def __init__(self, name: str, parts: Iterator[bytes], *, named: bool, path: Path | None = None) -> None:
        self.name = name
        self.named = named
        self.path = path
        self._stream = io.BufferedReader(_PartReader(parts))
        self.raw_head = self._stream.read(HEAD_BYTES)

    @cached_property
    def encoding(self) -> str | None:
        """None if the file is not text."""
        return encoding_of(self.raw_head)

    @cached_property
    def head(self) -> bytes:
        """The first whole lines of `chunks`."""
        text = b"".join(whole_lines(self.name, [self.raw_head], self.encoding or "utf-8"))
        if len(self.raw_head) < HEAD_BYTES:
            return text
        return text[: text.rfind(b"\n", 0, -1) + 1] or text

    def blocks(self) -> Iterator[bytes]:
        """All the bytes, from the start."""
        return chain([self.raw_head], iter(partial(self._stream.read, CHUNK_BYTES), b""))

    def chunks(self) -> Iterator[bytes]:
        """All the text, as UTF-8 in chunks of whole lines."""
        return whole_lines(self.name, self.blocks(), self.encoding or "utf-8")

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """A path that holds the bytes, for a reader that has to seek."""
        if self.path:
            yield self.path
            return
        with tempfile.NamedTemporaryFile(prefix="ckpttrace-") as copy:
            copy.writelines(self.blocks())
            copy.flush()
            yield Path(copy.name)


class _PartReader(io.RawIOBase):
    """Makes a file object of an iterator of bytes."""

    def __init__(self, parts: Iterator[bytes]) -> None:
        self._parts = filter(None, parts)
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._parts, b""))
        count = min(len(buffer), len(self._left))
        buffer[:count], self._left = self._left[:count], self._left[count:]
        return count


@dataclass
class Unpacker:
    """Unpacks the file called `name`, and adds a warning to `warnings` if it is damaged part of the way."""

    name: str
    warnings: list[str]
    # The bytes read so far at each layer of packing. Layer 0 is the file itself.
    _sizes: Counter[int] = field(default_factory=Counter)
    _warned: bool = False

    def files(self, stream: Any, *, named: bool, path: Path | None = None) -> Iterator[Input]:
        """The plain files in `stream`. Each must be read before the next is asked for."""
        try:
            yield from self._unpack(Input(self.name, self._read(stream, 0), named=named, path=path), 0)
        except _DAMAGE as error:
            self._damaged(error, nothing_read=not self._sizes[1])

    def _unpack(self, file: Input, layer: int) -> Iterator[Input]:
        is_pzstd = file.raw_head.startswith(_SKIPPABLE_FRAME)
        kind = "application/zstd" if is_pzstd else chardet.detect(file.raw_head)["mime_type"]
        if kind and "spreadsheet" in kind:
            raise Problem(f"{file.name}: is a spreadsheet workbook", "save the sheet as CSV")
        if kind not in (*_DECOMPRESSORS, _ZIP, _TAR):
            yield file
            return
        if layer == MAX_LAYERS:
            raise Problem(f"{file.name}: packed in more than {MAX_LAYERS} layers", "unpack it first")
        packed = io.BufferedReader(_PartReader(file.blocks()))
        if kind in _DECOMPRESSORS:
            parts = self._read(_DECOMPRESSORS[kind](packed), layer + 1)
            yield from self._unpack(Input(file.name, parts, named=file.named), layer + 1)
            return
        members = self._zip_members(file) if kind == _ZIP else _tar_members(packed)
        for count, (name, stream) in enumerate(members):
            if count == MAX_MEMBERS:
                raise Problem(
                    f"{file.name}: holds more than {MAX_MEMBERS:,} files", "unpack it and name the logs"
                )
            member = Input(f"{file.name}/{name}", self._read(stream, layer + 1), named=False)
            yield from self._unpack(member, layer + 1)

    def _zip_members(self, file: Input) -> Iterator[tuple[str, Any]]:
        with file.as_file() as path, zipfile.ZipFile(path) as archive:
            if file.path:
                self._sizes[0] = path.stat().st_size
            for member in archive.infolist():
                if member.is_dir() or member.filename.startswith("__MACOSX/"):
                    continue
                try:
                    stream = archive.open(member)
                except RuntimeError as error:
                    why = "is encrypted" if member.flag_bits & 1 else "uses an unsupported compression method"
                    raise Problem(f"{file.name}: {member.filename} {why}", "unpack it first") from error
                with stream:
                    yield member.filename, stream

    def _read(self, stream: Any, layer: int) -> Iterator[bytes]:
        """The content of `stream` up to any damage, counted against the limit on unpacked size."""
        try:
            # On meeting damage, read() would discard what it had unpacked. read1() has returned it by then.
            while part := stream.read1(HEAD_BYTES):
                self._sizes[layer] += len(part)
                if self._sizes[layer] > FREE_BYTES + MAX_RATIO * self._sizes[0]:
                    raise Problem(
                        f"{self.name}: unpacks to more than {MAX_RATIO} times its size, which is the limit",
                        "if it really is that large, unpack it yourself and pipe it in: "
                        "... | ckpttrace report -",
                    )
                yield part
        except _DAMAGE as error:
            self._damaged(error, nothing_read=not self._sizes[layer])

    def _damaged(self, error: Exception, *, nothing_read: bool) -> None:
        if nothing_read:
            raise Problem(f"{self.name}: damaged or cut short ({error})", "copy it again") from error
        # One cut shows in every layer around it, and is reported once.
        if not self._warned:
            self._warned = True
            self.warnings.append(
                f"{self.name} is cut short or damaged ({error}); only its first part was read."
            )


def _tar_members(stream: Any) -> Iterator[tuple[str, Any]]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=HEAD_BYTES) as archive:
        for member in archive:
            if member.isfile():
                yield member.name.removeprefix("./"), archive.extractfile(member)
