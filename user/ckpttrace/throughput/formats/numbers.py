"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable

_LIMIT = 1e19


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+"
    return re.compile(rf"\+?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d{{1,3}})?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_UNIT = re.compile(r"(?<=[\d ])(?:tps|ms|[uμ]s|s|sec|min|k)$", re.IGNORECASE)


def parse_number(cell: str, mark: str) -> float | None:
    """The cell's value with `mark` as the decimal mark; None unless it is a number of at least 0."""
    cell = cell.strip()
    if not _PATTERNS[mark].fullmatch(cell):
        return None
    value = float(cell.translate(_TO_PLAIN[mark]))
    return value if value < _LIMIT else None


def split_unit(cell: str) -> tuple[str, str | None]:
    """`12.5 ms` as its number and its unit."""
    found = _UNIT.search(cell) if cell[-1:].isalpha() else None
    return (cell[: found.start()].strip(), found[0].lower()) if found else (cell, None)


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    cell = split_unit(cell)[0]
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def proven_marks(cells: Iterable[str]) -> dict[str, str]:
    """Each decimal mark that some cell can only be read with, and one such cell."""
    proof: dict[str, str] = {}
    for cell in cells:
        if not cell.isdigit():
            cell = split_unit(cell)[0]
            marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                proof.setdefault(marks[0], cell)
    return proof


def known_total(counts: Iterable[int | None]) -> int | None:
    """The sum of those that are known, or None if none is."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
