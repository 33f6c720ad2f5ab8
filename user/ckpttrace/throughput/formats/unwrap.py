"""Give each progress report a line of its own again, after a paste wrapped them or ran them together."""

import re
from collections.abc import Iterable, Iterator

_OPENING = re.compile(r"(?=progress:\s+\d|\[\s*\d+s\s*\] (?:thds|threads):)", re.IGNORECASE)
_WORD = r"(?:\d[\d.]*|s|tps|lat|ms|stddev|failed|lag|skipped|retried|retries|-?nan),?"
_REST = re.compile(rf"[\s>|]*({_WORD}(?:\s+{_WORD})*)\s*", re.IGNORECASE)
_LONGEST_REST = 150


def unwrapped(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each line with its number from 1. Whatever stands before a line's first report stays with it."""
    held: tuple[int, str] | None = None
    for number, line in enumerate(lines, 1):
        if held:
            if len(held[1]) + len(line) < 3 * _LONGEST_REST and (rest := _rest(line)):
                held = held[0], f"{held[1].rstrip()} {rest}"
                continue
            yield held
            held = None
        before, *reports = _OPENING.split(line)
        if not reports:
            yield number, line
            continue
        reports[0] = before + reports[0]
        yield from ((number, report) for report in reports[:-1])
        held = number, reports[-1]
    if held:
        yield held


def _rest(line: str) -> str | None:
    found = _REST.fullmatch(line) if len(line) < _LONGEST_REST else None
    return found[1] if found else None
