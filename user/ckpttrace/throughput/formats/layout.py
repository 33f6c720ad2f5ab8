"""Find the table in a text: its separator, its header and what the columns are called."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ckpttrace.throughput.formats.numbers import is_number

# How many lines show the separator and hold the header.
_SAMPLE = 200
_RULE = re.compile(r"[\s|+:=-]*|\s*(?:```|~~~).*|\(\d+ rows?\)\s*|\"?sep=.\"?\s*|.*\(every [\d.]+s\)\s*")
_TIME_LIKE = re.compile(r"\d:\d\d|\d[-/.]\d+[-/.]\d")
_DATE_THEN_TIME = re.compile(r"(?<=\d{4}-\d\d-\d\d) (?=\d\d:)")
_RATE = re.compile(
    r"\btps\b|\bthroughput\b"
    r"|\b(?:transactions?|trans|txns?|tx|trx|xacts?|commits?) (?:per )?(?:s|sec|second)\b"
)
_COUNT = re.compile(r"(?:(?:num|n|number of) )?(?:transactions|txns?|xacts|commits|xact commit)")
_OTHER_UNIT = re.compile(r"\b(?:[kmg]i?b|[kmg]bps|bytes|iops|k?qps|tpm|per min\w*|k|ktps|thousands?|1000)\b")
# iostat and sar have a tps too, which counts a disk's transfers.
_DISK = re.compile(r"\b(?:rtps|rkb|[km]b read|blk read|rd sec)\b")


@dataclass(frozen=True)
class TextTable:
    """`rows` are the lines below the header, each with its line number. Without a header `names` is empty."""

    separator: str
    names: list[str]
    rows: list[tuple[int, list[str]]]

    @property
    def width(self) -> int:
        return (
            Counter(len(cells) for _, cells in self.rows[:_SAMPLE]).most_common(1)[0][0] if self.rows else 0
        )

    def misfit(self) -> tuple[int, list[str]] | None:
        """A row whose cells cannot be matched with the header's names, if there is one."""
        named = len(self.names)
        if not named:
            return None
        if self.separator == " " and self.width < named:
            return next(row for row in self.rows if len(row[1]) == self.width)
        return next((row for row in self.rows if len(row[1]) > named and is_number(row[1][named])), None)

    def column(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]


def words(name: str) -> str:
    """A column's name as lower-case words, whatever joined them."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower()))


def names_rate(name: str) -> bool:
    return bool(_RATE.search(words(name))) and not _OTHER_UNIT.search(words(name))


def names_count(name: str) -> bool:
    return _COUNT.fullmatch(words(name)) is not None


def is_disk_statistics(table: TextTable) -> bool:
    return any(_DISK.search(words(name)) for name in table.names)


def find_table(lines: Sequence[str]) -> TextTable | None:
    """The table under the separator that splits its first lines best, or None if none gives numbers."""
    numbered = [(number, line) for number, line in enumerate(lines, 1) if not _RULE.fullmatch(line)]
    # A title above the header says nothing about the separator.
    top = numbered[: min(_SAMPLE, len(numbered)) // 2]
    header_at = next((at for at, (_, line) in enumerate(top) if names_rate(line)), 0)
    # Semicolons and tabs go first: beside them, commas and spaces are parts of numbers and dates.
    separator = max(";\t|, ", key=lambda sep: _score(_split(numbered[header_at:_SAMPLE], sep), sep))
    rows = _split(numbered, separator)
    first = next((index for index in range(min(len(rows), _SAMPLE)) if _starts_data(rows, index)), None)
    if first is None:
        header = next((cells for _, cells in rows[:_SAMPLE] if any(map(names_rate, cells))), None)
        if header and len(rows) < 4 and len(header) > 1 and separator != " ":
            return TextTable(separator, header, [])
        return None
    table = TextTable(separator, [], rows[first:])
    above = [cells for _, cells in rows[:first]]
    if separator == " ":
        above = [_header_cells(cells, lines[number - 1], table.width) for number, cells in rows[:first]]
    return TextTable(separator, _header(above, table), table.rows)


def _header_cells(cells: list[str], line: str, width: int) -> list[str]:
    """Split a header at blanks into `width` names, though a name such as `latency (ms)` may hold a blank."""
    line = line.lstrip("> #").rstrip()
    readings = (
        cells,
        re.split(r"\s{2,}|\t", line),
        re.split(r"\s+(?![\s(\[])", line),
        [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)],
    )
    return next((names for names in readings if len(names) == width), cells)


def _split(lines: Iterable[tuple[int, str]], separator: str) -> list[tuple[int, list[str]]]:
    rows = []
    for number, line in lines:
        line = line.lstrip("> ").removeprefix("#")
        if separator == " ":
            cells = [cell.strip('"') for cell in _DATE_THEN_TIME.sub("T", line).split()]
        elif '"' in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            cells = (line.removeprefix("|") if separator == "|" else line).split(separator)
        cells = [cell.strip() for cell in cells]
        if any(cells):
            rows.append((number, cells))
    return rows


def is_value(cell: str) -> bool:
    return is_number(cell) or (len(cell) < 40 and cell[:1].isdigit() and _TIME_LIKE.search(cell) is not None)


def _is_data(cells: list[str]) -> bool:
    return any(map(is_number, cells)) and not any(map(names_rate, (c for c in cells if not is_number(c))))


def _score(rows: list[tuple[int, list[str]]], separator: str) -> float:
    """The share of lines that split into equally many cells with a number among them.

    A general CSV sniffer does not know that the header names a rate, so it splits at the blanks in a date or
    at decimal commas.
    """
    widths = Counter(len(cells) for _, cells in rows if _is_data(cells))
    if not widths:
        return 0.01 * any(len(cells) > 1 and any(map(names_rate, cells)) for _, cells in rows)
    width, count = widths.most_common(1)[0]
    # If the header does not split at this comma or blank, it is part of the numbers and not a separator.
    header = [cells for _, cells in rows[:3] if any(map(names_rate, cells)) and not _is_data(cells)]
    lone = separator in ", " and header and len(header[-1]) == 1 < width
    return 0 if lone else count / len(rows) * (1 if width > 1 else 0.5)


def _starts_data(rows: list[tuple[int, list[str]]], index: int) -> bool:
    """Whether the data begins at this row: it has values where the next rows do, unlike a title or a date."""
    cells = rows[index][1]
    later = [row for _, row in rows[index + 1 : index + 12] if _is_data(row)]
    if not any(map(is_value, cells)) or any(names_rate(cell) for cell in cells if not is_number(cell)):
        return False
    if any(
        any(map(names_rate, row)) and not any(map(is_value, row)) for _, row in rows[index + 1 : index + 12]
    ):
        return index > 0 and any(map(names_rate, rows[index - 1][1]))
    if not later:
        return _is_data(cells)
    model = later[len(later) // 2]
    begins_alike = is_value(cells[0]) or not is_value(model[0])
    enough_values = 2 * sum(map(is_value, cells)) >= sum(map(is_value, model))
    return begins_alike and enough_values and len(cells) >= len(model) - 1


def _header(above: list[list[str]], table: TextTable) -> list[str]:
    """The column names: the nearest row above the data that names a rate, or else the nearest row.

    A row of units below the names is joined to them.
    """
    fitting = [cells for cells in above if len(cells) >= table.width - (table.separator != " ")][-3:]
    units = re.compile(
        r"[(\[]?(?:|-|s|sec|ms|[uμ]s|tps|1?/s|%|\w+/s(?:ec)?|units?|text|date|utc)[)\]]?", re.I
    )
    if len(fitting) > 1 and all(map(units.fullmatch, fitting[-1])) and any(map(names_rate, fitting[-2])):
        return [f"{name} {unit}".strip() for name, unit in zip_longest(*fitting[-2:], fillvalue="")]
    named = [cells for cells in fitting if any(names_rate(cell) or names_count(cell) for cell in cells)]
    too_short = [cells for cells in above[-1:] if len(cells) > 1 and any(map(names_rate, cells))]
    return (named or fitting or too_short or [[]])[-1]
