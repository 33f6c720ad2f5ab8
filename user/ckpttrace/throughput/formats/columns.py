"""Read the lines of a pgbench log as columns of numbers, a chunk at a time."""

import io
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from ckpttrace.throughput.formats.lines import UnreadLines, text_lines
from ckpttrace.throughput.formats.series import EPOCH_MAX, EPOCH_MIN, Floats

Mask = NDArray[np.bool_]
Check = Callable[[list[Floats]], Mask]

# Both kinds of log put all that is needed here in their first six fields.
FIELDS = 6
SKIPPED = -1
FAILED = -2
_WORDS = {"skipped": SKIPPED, "failed": FAILED, "serialization": FAILED, "deadlock": FAILED}
_SEPARATORS = str.maketrans(',;">|', "     ")
_DATA_LIKE = re.compile(r'[\s>|"]*\d')


def fields(line: str) -> list[float] | None:
    """Every number on a log line, with a code for a word in place of a latency."""
    try:
        values = [float(_WORDS.get(word, word)) for word in line.lower().translate(_SEPARATORS).split()]
    except ValueError:
        return None
    return values if len(values) >= FIELDS else None


def is_transaction(columns: list[Floats]) -> Mask:
    """Which rows can be `client number latency script epoch microseconds`."""
    client, number, latency, script, second, micro = columns[:FIELDS]
    plausible = (second >= EPOCH_MIN) & (second < EPOCH_MAX) & (micro >= 0) & (micro < 1e6)
    plausible &= (client >= 0) & (client < 1e6) & (number >= 0) & (number < 1e15)
    result: Mask = plausible & (latency >= FAILED) & (latency < 1e13) & (script >= 0) & (script < 128)
    return result


def is_aggregate(columns: list[Floats]) -> Mask:
    """Which rows can be `epoch count sum sum_of_squares min max`."""
    second, count, total, squares, low, high = columns[:FIELDS]
    plausible = (second >= EPOCH_MIN) & (second < EPOCH_MAX) & (count >= 0) & (count < 1e12)
    plausible &= (low >= 0) & (high < 1e13) & (squares >= total) & (squares < 1e40)
    with np.errstate(invalid="ignore", over="ignore"):
        result: Mask = plausible & (count * low <= total + 1) & (total <= count * high + 1)
    return result


def read_columns(
    chunks: Iterable[bytes], check: Check, unread: UnreadLines, keep: int = FIELDS
) -> Iterator[list[Floats]]:
    """Up to `keep` columns of the rows that pass `check`. Other lines of numbers go to `unread`."""
    lines_before = 0
    for chunk in chunks:
        columns = _as_written(chunk, keep)
        if columns is None or not check(columns).all():
            columns = _line_by_line(chunk, keep, check, unread, lines_before)
        lines_before += chunk.count(b"\n")
        if len(columns[0]):
            yield columns


def _as_written(chunk: bytes, keep: int) -> list[Floats] | None:
    """The columns of a chunk that is exactly as pgbench wrote it, or None. This is the fast path."""
    if not chunk[:1].isdigit():
        return None
    # Every word has an e and no number does, so a log without words is never copied.
    if b"e" in chunk:
        for word, code in _WORDS.items():
            chunk = chunk.replace(word.encode(), b"%d" % code)
    try:
        table = np.loadtxt(io.BytesIO(chunk), np.int64, comments=None, delimiter=" ", ndmin=2)
    except ValueError:
        return None
    return list(table.T[:keep].astype(np.float64, order="C")) if table.shape[1] >= FIELDS else None


def _line_by_line(
    chunk: bytes, keep: int, check: Check, unread: UnreadLines, lines_before: int
) -> list[Floats]:
    lines = list(text_lines([chunk]))
    padding = [np.nan] * keep
    table = np.array([((fields(line) or []) + padding)[:keep] for line in lines])
    good = check(list(table.T))
    for index in np.flatnonzero(~good).tolist():
        if _DATA_LIKE.match(lines[index]):
            unread.add(lines_before + index + 1, lines[index])
    return list(table[good].T)
