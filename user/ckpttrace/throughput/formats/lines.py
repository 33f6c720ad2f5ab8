"""Cut text into lines, and undo what terminals, mail and web pages add to them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ckpttrace.errors import Problem

MAX_LINE_BYTES = 1 << 20

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ELLIPSIS = re.compile(r"[\s>|#*/\[(<-]*(?:(?:\. ?){2,}|snip\b|\d+ (?:more )?lines\b)", re.IGNORECASE)


def limited(name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same chunks, unless a line is too long. Only a chunk's first line can be longer than one read."""
    for chunk in chunks:
        if chunk.find(b"\n") > MAX_LINE_BYTES:
            raise Problem(
                f"{name}: a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB",
                "no benchmark prints such a line; check that the file is not damaged",
            )
        yield chunk


def text_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """Every line of the chunks, tidied."""
    for chunk in chunks:
        yield from map(tidy, chunk.decode().removesuffix("\n").split("\n"))


def tidy(line: str) -> str:
    """`line` without colours, and with plain spaces and digits."""
    line = _COLOUR.sub("", line)
    if not line.isascii():
        line = unicodedata.normalize("NFKC", line).replace("\u200b", "")
    return line


def is_ellipsis(line: str) -> bool:
    """Whether someone marked a cut here, as with `...` or `[snip]`."""
    return _ELLIPSIS.match(line) is not None


def excerpt(text: str) -> str:
    """The start of `text`, quoted for a message."""
    text = text.strip()
    return f'"{text[:60]}..."' if len(text) > 63 else f'"{text}"'


@dataclass
class UnreadLines:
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
