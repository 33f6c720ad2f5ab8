"""A trace is a stream of checksummed, compressed blocks. This module reads and makes them."""

import os
import struct
import sys
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import msgspec

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

MAGIC = b"CKTB"
VERSION = 2
# The recorder writes out its rows once a second. This many nanoseconds after an event, its row has arrived.
SETTLED = 1_100_000_000
_HEADER = struct.Struct("<4sHHIIIIQQ")
_CRC = slice(20, 24)
# These limits are several times what the recorder writes. They bound what one damaged block can make a reader
# allocate.
_MAX_BYTES = 16 << 20
_MAX_ROWS = 1 << 16
_MAX_TIME = 1 << 62
# A real recording unpacks to 10 or 20 times its size. A file that unpacks to far more is cut short, so that a
# small file cannot exhaust a reader's memory.
_ROW_BYTES = 100
_MAX_GROWTH = 200
_ALWAYS_ALLOWED_BYTES = 32 << 20


class Damaged(Exception):
    """The bytes are not what the format promises. The message says how."""


class TooNew(Exception):
    """The block has a later format version, which is the argument."""


@dataclass(frozen=True, slots=True)
class Block:
    """A block of `count` rows or lines that cover the times `first` to `last`.

    `read` returns the block as it is stored, header included, which is `size` bytes.
    """

    kind: int
    count: int
    first: int
    last: int
    size: int
    read: Callable[[], bytes]

    def header(self) -> bytes:
        return self.read()[: _HEADER.size]

    def content(self) -> bytes:
        whole = self.read()
        try:
            promised, stored = _HEADER.unpack_from(whole)[4], whole[_HEADER.size :]
            if zstd.get_frame_info(stored).decompressed_size != promised:
                raise Damaged("a block's size is not the one in its header")
            # A frame can hold more than it says. The extra byte lets an honest one reach its end.
            decompressor = zstd.ZstdDecompressor()
            content = decompressor.decompress(stored, max_length=promised + 1)
        except (struct.error, zstd.ZstdError):
            raise Damaged("a block cannot be decompressed") from None
        if not decompressor.eof:
            raise Damaged("a block cannot be decompressed")
        return content


class _OpenFile:
    """Keeps a file open for as long as any of its blocks is in use."""

    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def read(self, size: int, offset: int) -> bytes:
        return os.pread(self._descriptor, size, offset)


def is_trace(first_bytes: bytes) -> bool:
    return first_bytes.startswith(MAGIC)


def read_blocks(stream: IO[bytes]) -> Iterator[Block]:
    """Each block of a buffered stream as it arrives, held in memory. Raises at the first bad one."""
    while header := stream.read(_HEADER.size):
        if len(header) < _HEADER.size:
            raise Damaged("it ends inside a block")
        magic, version, kind, count, raw_size, stored_size, crc, first, last = _HEADER.unpack(header)
        if magic != MAGIC:
            raise Damaged("a block does not start where one should")
        if max(raw_size, stored_size) > _MAX_BYTES or count > _MAX_ROWS or max(first, last) > _MAX_TIME:
            raise Damaged("a block's header is impossible")
        whole = header + stream.read(stored_size)
        if len(whole) < _HEADER.size + stored_size:
            raise Damaged("it ends inside a block")
        if _checksum(whole) != crc:
            raise Damaged("a block fails its checksum")
        if version > VERSION:
            raise TooNew(version)
        yield Block(kind, count, first, last, len(whole), partial(bytes, whole))


def index_blocks(file: IO[bytes]) -> Iterator[Block]:
    """Like `read_blocks`, but each block reads its bytes from the file again when they are needed."""
    read, offset, unpacked = _OpenFile(file).read, 0, 0
    for block in read_blocks(file):
        unpacked += _HEADER.unpack_from(block.read())[4] + _ROW_BYTES * block.count
        if unpacked > _ALWAYS_ALLOWED_BYTES + _MAX_GROWTH * (offset + block.size):
            raise Damaged("it unpacks to far more than any recording of its size")
        yield Block(
            block.kind, block.count, block.first, block.last, block.size, partial(read, block.size, offset)
        )
        offset += block.size


def make_block(kind: int, content: bytes, count: int, first: int, last: int) -> Block:
    stored = zstd.compress(content)
    whole = bytearray(_HEADER.pack(MAGIC, VERSION, kind, count, len(content), len(stored), 0, first, last))
    whole += stored
    whole[_CRC] = _checksum(whole).to_bytes(4, "little")
    return Block(kind, count, first, last, len(whole), partial(bytes, bytes(whole)))


def make_json_block(kind: int, lines: Iterable[tuple[int, Any]]) -> Block:
    """A block of one or more (time, object) lines."""
    pairs = list(lines)
    content = b"".join(b"%d %s\n" % (time, msgspec.json.encode(value)) for time, value in pairs)
    times = [time for time, _ in pairs]
    return make_block(kind, content, len(pairs), min(times), max(times))


def json_lines(block: Block) -> Iterator[tuple[int, str]]:
    """The time and JSON text of each line. Names come from the kernel, and may be in any encoding."""
    content = block.content()
    if content.count(b"\n") != block.count:
        raise Damaged("a block does not hold as many lines as it says")
    for line in content.decode(errors="replace").split("\n")[:-1]:
        time, _, text = line.partition(" ")
        if not (time.isascii() and time.isdigit() and len(time) < 20 and int(time) <= _MAX_TIME):
            raise Damaged("a line has no time")
        yield int(time), text


def _checksum(whole: bytes | bytearray) -> int:
    return zlib.crc32(memoryview(whole)[_CRC.stop :], zlib.crc32(whole[: _CRC.start] + bytes(4)))
