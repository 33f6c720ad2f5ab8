"""Turn the bytes of a text file into UTF-8 chunks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

import chardet

from ckpttrace.errors import Problem

MAX_LINE_BYTES = 64 << 20

# A log may have a few NULs from crashes. A table's data file has many, and may hold a copy of log lines.
_MOST_NUL_RUNS = 8


def encoding_of(head: bytes) -> str | None:
    """The encoding of a file that begins with `head`, or None if it is not text."""
    # Colour codes, and the NULs that logrotate's copytruncate leaves, would make chardet call a log binary.
    encoding = chardet.detect(head.replace(b"\x1b", b" ").replace(b"\0" * 4, b""))["encoding"]
    if encoding and not _is_wide(encoding) and len(re.findall(rb"\0+", head)) > _MOST_NUL_RUNS:
        return None
    return encoding


def _is_wide(encoding: str) -> bool:
    return encoding.lower().startswith(("utf-16", "utf-32"))


def whole_lines(name: str, blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """The text as valid UTF-8, in chunks that end in LF, without NULs, no-break spaces or byte-order marks.

    `encoding` matters only if it is UTF-16 or UTF-32. `as_utf8` takes all other text line by line.
    """
    if _is_wide(encoding):
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))
    # Latin-1 maps every byte to itself, so only the line ends change here.
    line_ends = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("latin-1")(), translate=True)
    rest = b""
    for raw in blocks:
        block = line_ends.decode(raw.replace(b"\0", b"")).encode("latin-1")
        end = block.rfind(b"\n") + 1
        if len(rest) + (block.find(b"\n") if end else len(block)) > MAX_LINE_BYTES:
            raise Problem(
                f"{name}: has a line longer than {MAX_LINE_BYTES >> 20} MiB, which is the limit",
                "pipe it in through `cut -b 1-100000`, or through `jq -c '.[]'` if it is one JSON array",
            )
        if end:
            yield as_utf8(rest + memoryview(block)[:end])
            rest = b""
        rest += block[end:]
    if rest:
        yield as_utf8(rest + b"\n")


def as_utf8(lines: bytes) -> bytes:
    """`lines` as UTF-8, reading each line that is not UTF-8 already as Windows-1252.

    PostgreSQL writes each message in the encoding of its own database, so one log can mix several, and one
    line is too short for a detector. Text in another code page keeps its digits and always gets the same
    wrong letters, which postgres/log/wording.py relies on.
    """
    if lines.isascii():
        return lines
    try:
        text = lines.decode()
    except UnicodeDecodeError:
        if b"\n" in lines:
            return b"\n".join(map(as_utf8, lines.split(b"\n")))
        text = lines.decode("cp1252", "replace")
    return text.replace("\ufeff", "").replace("\xa0", " ").encode()
