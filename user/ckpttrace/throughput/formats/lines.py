"""Cut a stream into lines, and undo what terminals, mail and web pages add to them."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from ckpttrace.errors import Problem

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 1 << 20

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ELLIPSIS = re.compile(r"[\s>|#*/\[(<-]*(?:(?:\. ?){2,}|snip\b|\d+ (?:more )?lines\b)", re.IGNORECASE)


def blocks(name: str, stream: BinaryIO) -> Iterator[bytes]:
    """Runs of whole lines that end in LF, except perhaps the last."""
    held = b""
    first = True
    while more := stream.read(BLOCK_BYTES):
        data = held + (more.removeprefix(b"\xef\xbb\xbf") if first else more)
        first = False
        # A CR at the very end may be half of a CRLF.
        cut = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        held = data[cut:]
        if len(held) > MAX_LINE_BYTES:
            raise Problem(
                f"{name}: a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB",
                "no benchmark prints such a line; check that the file is not damaged",
            )
        if cut:
            yield _unix(data[:cut])
    if held:
        yield _unix(held)


def text_lines(name: str, stream: BinaryIO) -> Iterator[str]:
    """Every line, tidied."""
    for block in blocks(name, stream):
        yield from map(tidy, block.decode(errors="replace").removesuffix("\n").split("\n"))


def tidy(line: str) -> str:
    """`line` without colours, and with plain spaces and digits."""
    if "\x1b" in line or "\0" in line:
        line = _COLOUR.sub("", line).replace("\0", "")
    if not line.isascii():
        line = unicodedata.normalize("NFKC", line).replace("\ufeff", "").replace("\u200b", "")
    return line


def is_ellipsis(line: str) -> bool:
    """Whether someone marked a cut here, as with `...` or `[snip]`."""
    return _ELLIPSIS.match(line) is not None


def excerpt(text: str) -> str:
    """The start of `text`, quoted for a message."""
    text = text.strip()
    return f'"{text[:60]}..."' if len(text) > 63 else f'"{text}"'


@dataclass
class Unread:
    """Counts the lines that looked like data and could not be read, and keeps the first."""

    count: int = 0
    first: str = ""

    def add(self, number: int, line: str) -> None:
        self.count += 1
        self.first = self.first or f"line {number}: {excerpt(line)}"

    def notes(self, name: str) -> tuple[str, ...]:
        if self.count == 1:
            return (f"{name}: one line could not be read and is left out ({self.first}).",)
        if self.count:
            return (f"{name}: {self.count:,} lines could not be read and are left out (first {self.first}).",)
        return ()


def _unix(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
