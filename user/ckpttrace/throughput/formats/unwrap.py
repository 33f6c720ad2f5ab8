"""Give each progress report a line of its own again, after a paste wrapped them or ran them together."""

import re
from collections.abc import Iterable, Iterator

_OPENING = re.compile(r"(?=progress:\s+\d|\[\s*\d+s\s*\] (?:thds|threads):)", re.IGNORECASE)
_WORD = r"(?:\d[\d.]*|s|tps|lat|ms|stddev|failed|lag|skipped|retried|retries|-?nan),?"
_REST = re.compile(rf"[\s>|]*({_WORD}(?:\s+{_WORD})*)\s*", re.IGNORECASE)
_LONGEST_REST = 150
_CSV_THEN_WORDS = re.compile(r"(\d+,\d+(?:,\d+\.\d\d){8})( *[A-Za-z].*)", re.ASCII)


def separated(line: str) -> tuple[str, ...]:
    """The line, or its two parts if a line of sysbench's summary follows a CSV report.

    sysbench prints such a report and its newline separately, while another thread may print the summary.
    """
    found = _CSV_THEN_WORDS.fullmatch(line)
    return found.groups() if found else (line,)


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
            yield from ((number, part) for part in separated(line))
            continue
        reports[0] = before + reports[0]
        yield from ((number, report) for report in reports[:-1])
        held = number, reports[-1]
    if held:
        yield held


def _rest(line: str) -> str | None:
    found = _REST.fullmatch(line) if len(line) < _LONGEST_REST else None
    return found[1] if found else None
