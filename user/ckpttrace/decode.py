"""Turn bytes in any encoding, with any line ends, into UTF-8 chunks of whole lines."""

import codecs
import re
from collections.abc import Iterable, Iterator

from ckpttrace.errors import Problem

MAX_LINE_BYTES = 64 << 20

# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NO_BREAK_SPACE = "\xa0".encode()
_NUL_RUNS = re.compile(rb"\0+")
_CONTROLS = bytes([*range(1, 8), *range(14, 27), *range(28, 32)])


def whole_lines(name: str, blocks: Iterable[bytes], start: bytes) -> Iterator[bytes]:
    """Valid UTF-8 in chunks that end in LF, with no CR, NUL, no-break space or byte-order mark.

    `start` is the beginning of the same bytes. NULs are what a crash or a log rotation leaves.
    """
    if encoding := _wide_encoding(start):
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))
    rest = b""
    after_cr = False
    for block in blocks:
        if after_cr:
            block = block.lstrip(b"\r").removeprefix(b"\n")
        after_cr = block.endswith(b"\r")
        if b"\r" in block:
            block = block.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if b"\0" in block:
            block = block.translate(None, b"\0")
        end = block.rfind(b"\n") + 1
        if len(rest) + (block.find(b"\n") if end else len(block)) > MAX_LINE_BYTES:
            raise Problem(
                f"{name}: has a line longer than {MAX_LINE_BYTES >> 20} MiB, which is the limit",
                "pipe it in through `cut -b 1-100000`, or through `jq -c '.[]'` if it is one JSON array",
            )
        if end:
            yield as_utf8(rest + memoryview(block)[:end])
            rest = block[end:]
        else:
            rest += block
    if rest:
        yield as_utf8(rest + b"\n")


def is_binary(start: bytes) -> bool:
    """Whether a file that begins so is no text. A log may hold a few runs of NULs and few controls."""
    if _wide_encoding(start):
        return False
    if len(_NUL_RUNS.findall(start)) > 8:
        return True
    return len(start) - len(start.translate(None, _CONTROLS)) > len(start.translate(None, b"\0")) / 20


def as_utf8(lines: bytes) -> bytes:
    """`lines`, with each line that is not UTF-8 read as Windows-1252.

    One log can mix the encodings of several databases, so the choice is made line by line. Any other
    legacy encoding comes out with wrong letters, but always the same ones, and with its digits intact.
    """
    if lines.isascii():
        return lines
    try:
        lines.decode()
    except UnicodeDecodeError:
        lines = b"\n".join(line if line.isascii() else _line_as_utf8(line) for line in lines.split(b"\n"))
    for odd, plain in ((codecs.BOM_UTF8, b""), (_NO_BREAK_SPACE, b" ")):
        # Looking for one byte is many times quicker than for several.
        if odd[0] in lines:
            lines = lines.replace(odd, plain)
    return lines


def _line_as_utf8(line: bytes) -> bytes:
    try:
        line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace").encode()
    return line


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # Without a mark, mostly-ASCII text in UTF-16 has a NUL in every other byte.
    even, odd = start[0:4096:2], start[1:4096:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) * 0.4 and low.count(0) < len(low) * 0.05:
            return encoding
    return None
