"""Print to a terminal or a pipe, within its width, colours and encoding."""

import os
import sys
from collections.abc import Iterable
from typing import IO

from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.theme import Theme

PIPE_WIDTH = 80
# Prose is hard to read in longer lines, and tables drift apart.
WIDEST = 120
NARROWEST = 40

# Only colours of the terminal's own palette are used, so that light and dark backgrounds both work.
THEME = Theme({"good": "green", "warn": "yellow", "bad": "bold red", "accent": "cyan", "title": "bold cyan"})

# The ASCII for each sign and drawing character that we print. Each is one cell wide, so columns stay aligned.
# A braille cell becomes a mark at the height of its upper dots (0x1B), its lower dots (0xE4), or both.
_ASCII = str.maketrans("×µ±…→↑↓≥─━│└▁▂▃▄▅▆▇█▏▎▍▌▋▊▉", "xu~~>^v>-=|+_.,-=+*#||||###") | {
    0x2800 + dots: ord(" '.:"[bool(dots & 0x1B) + 2 * bool(dots & 0xE4)]) for dots in range(256)
}


def make_console(
    stderr: bool = False, *, file: IO[str] | None = None, width: int | None = None, colour: bool = True
) -> Console:
    """A console that never reads text as markup. A pipe gets 80 columns unless COLUMNS says otherwise."""
    stream = file or (sys.stderr if stderr else sys.stdout)
    return Console(
        file=file,
        stderr=stderr,
        width=width or max(NARROWEST, min(_columns(stream), WIDEST)),
        height=25,
        theme=THEME,
        markup=False,
        emoji=False,
        highlight=False,
        # rich's own handling of NO_COLOR leaves bold and dim in.
        color_system=None if os.environ.get("NO_COLOR") or not colour else "auto",
    )


def show(console: Console, blocks: Iterable[RenderableType]) -> None:
    """Print each block, with no blanks at the ends of lines and nothing that the stream cannot encode."""
    segments: list[Segment] = []
    for block in blocks:
        for line in console.render_lines(block, pad=False):
            segments += [
                Segment(encodable(part.text, console.encoding), part.style) for part in _trimmed(line)
            ]
            segments.append(Segment.line())
    # We write the text ourselves, because rich turns a closed pipe into exit code 1.
    with console.capture() as capture:
        console.print(Segments(segments), end="", crop=False)
    console.file.write(capture.get())
    console.file.flush()


def encodable(text: str, encoding: str) -> str:
    """`text` for a stream in `encoding`: drawings and signs become ASCII, and other letters escapes."""
    if not encoding.lower().startswith("utf"):
        text = text.replace(" ± ", "+/-").translate(_ASCII)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _trimmed(line: list[Segment]) -> list[Segment]:
    while line and not line[-1].text.strip():
        line = line[:-1]
    return [*line[:-1], Segment(line[-1].text.rstrip(), line[-1].style)] if line else []


def _columns(stream: IO[str]) -> int:
    wanted = os.environ.get("COLUMNS", "")
    if wanted.isdecimal() and int(wanted):
        return int(wanted)
    try:
        return os.get_terminal_size(stream.fileno()).columns or PIPE_WIDTH
    except (OSError, ValueError):
        return PIPE_WIDTH
