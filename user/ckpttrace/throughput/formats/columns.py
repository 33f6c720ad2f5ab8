"""Read the lines of a pgbench log as columns of numbers, a block at a time."""

import re
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from ckpttrace.throughput.formats.lines import Unread, blocks, tidy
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
# Loading Arrow takes longer than reading this much by hand.
_SMALL_BYTES = 256 << 10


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
    name: str, stream: BinaryIO, check: Check, unread: Unread, keep: int = FIELDS
) -> Iterator[list[Floats]]:
    """Up to `keep` columns of the rows that pass `check`. Other lines of numbers go to `unread`."""
    lines_before = 0
    for block in blocks(name, stream):
        columns = _by_arrow(block, keep) if len(block) > _SMALL_BYTES else None
        if columns is not None and check(columns).all():
            lines_before += len(columns[0])
        else:
            columns = _by_hand(block, keep, check, unread, lines_before)
            lines_before += block.count(b"\n")
        if len(columns[0]):
            yield columns


def _by_arrow(block: bytes, keep: int) -> list[Floats] | None:
    """The columns of a block that is exactly as pgbench wrote it, or None."""
    import pyarrow  # type: ignore[import-untyped]
    from pyarrow import csv

    width = block[: block.find(b"\n")].count(b" ") + 1
    if width < FIELDS:
        return None
    # Every word has an e and no number does, so a log without words is never copied.
    if b"e" in block:
        for word, code in _WORDS.items():
            block = block.replace(word.encode(), b"%d" % code)
    names = [str(index) for index in range(width)]
    try:
        table = csv.read_csv(
            pyarrow.BufferReader(block),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            csv.ParseOptions(delimiter=" ", quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pyarrow.int64()),
                include_columns=names[:keep],
                null_values=[],
            ),
        )
    except pyarrow.ArrowInvalid:
        return None
    return [column.to_numpy().astype(np.float64) for column in table.columns]


def _by_hand(block: bytes, keep: int, check: Check, unread: Unread, lines_before: int) -> list[Floats]:
    lines = [tidy(line) for line in block.decode(errors="replace").split("\n")]
    padding = [np.nan] * keep
    table = np.array([((fields(line) or []) + padding)[:keep] for line in lines])
    good = check(list(table.T))
    for index in np.flatnonzero(~good).tolist():
        if _DATA_LIKE.match(lines[index]):
            unread.add(lines_before + index + 1, lines[index])
    return list(table[good].T)
