"""Undo compression and open archives, recognised by their first bytes and never by their names."""

import bz2
import gzip
import io
import lzma
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from ckpttrace.errors import Problem

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Opener = Callable[[], AbstractContextManager[io.BufferedIOBase]]

# Logs shrink 10 to 100 times. Far past that, a file is damaged or made to exhaust its reader.
FREE_BYTES = 256 << 20
MAX_RATIO = 500
MAX_LAYERS = 4
MAX_MEMBERS = 10_000

# What the decompressors and archive readers raise for a damaged file.
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)

_CODECS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\0",): lzma.open,
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): zstd.open,
}


@dataclass
class Meter:
    """Bytes read from one file on disk, and bytes unpacked from them."""

    name: str
    packed: int = 0
    unpacked: int = 0

    def add(self, count: int) -> None:
        self.unpacked += count
        if self.unpacked > FREE_BYTES + MAX_RATIO * self.packed:
            raise Problem(
                f"{self.name}: unpacks to more than {MAX_RATIO} times its size, which is the limit",
                "if it really is that large, unpack it yourself and pipe it in: ... | ckpttrace report -",
            )


class MeteredFile(io.FileIO):
    """A file that tells its meter how much was read through a BufferedReader."""

    def __init__(self, path: str, meter: Meter) -> None:
        super().__init__(path)
        self._meter = meter

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self._meter.packed += count
        return count


def is_packed(start: bytes) -> bool:
    """Whether a file whose first 512 bytes are `start` is compressed or an archive."""
    return _is_zip(start) or _is_tar(start) or any(start.startswith(magic) for magic in _CODECS)


def unpack(
    name: str, opener: Opener, meter: Meter, keep: ExitStack, layers: int = 0
) -> Iterator[tuple[str, Opener, bool]]:
    """Each plain file inside, as (name, opener, is an archive's member). `keep` holds archives open."""
    with opener() as stream:
        start = stream.read(512)
    if not is_packed(start):
        yield name, opener, False
        return
    if layers == MAX_LAYERS:
        raise Problem(f"{name}: packed in more than {MAX_LAYERS} layers", "unpack it first")
    for magic, codec in _CODECS.items():
        if start.startswith(magic):
            yield from unpack(name, partial(_decompressed, opener, codec), meter, keep, layers + 1)
            return
    archive = keep.enter_context(opener())
    members = _zip_members(name, archive) if _is_zip(start) else _tar_members(archive, meter)
    for count, (member, open_member) in enumerate(members):
        if count == MAX_MEMBERS:
            raise Problem(f"{name}: holds more than {MAX_MEMBERS:,} files", "unpack it and name the logs")
        for inner, open_inner, _ in unpack(f"{name}/{member}", open_member, meter, keep, layers + 1):
            yield inner, open_inner, True


def _is_zip(start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04")


def _is_tar(start: bytes) -> bool:
    return start[257:263] in (b"ustar\0", b"ustar ") and b"\0" in start[:257]


@contextmanager
def _decompressed(opener: Opener, codec: Callable[[Any], Any]) -> Iterator[io.BufferedIOBase]:
    with opener() as packed, codec(packed) as plain:
        yield plain


def _zip_members(name: str, stream: Any) -> Iterator[tuple[str, Opener]]:
    archive = zipfile.ZipFile(stream)
    if "xl/workbook.xml" in archive.namelist():
        raise Problem(f"{name}: is a spreadsheet workbook", "save the sheet as CSV")
    for member in archive.infolist():
        if member.is_dir() or member.filename.startswith("__MACOSX/"):
            continue
        try:
            archive.open(member).close()
        except RuntimeError as error:
            reason = "is encrypted" if member.flag_bits & 1 else "uses an unsupported compression method"
            raise Problem(f"{name}: {member.filename} {reason}", "unpack it first") from error
        yield member.filename, cast(Opener, partial(archive.open, member))


def _tar_members(stream: Any, meter: Meter) -> Iterator[tuple[str, Opener]]:
    archive = tarfile.TarFile(fileobj=stream)
    for member in archive:
        if member.isfile():
            yield member.name.removeprefix("./"), cast(Opener, partial(archive.extractfile, member))
            # Reaching the next header unpacks this member, so it has to pass the meter in steps.
            end = member.offset_data + member.size
            for position in range(stream.tell(), end, 1 << 24):
                step = min(1 << 24, end - position)
                stream.seek(position + step)
                meter.add(step)
