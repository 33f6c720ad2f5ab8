"""The result of a query, for the terminal and as JSON."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import IO, Any

import duckdb
from rich.cells import cell_len
from rich.console import Console, RenderableType

from ckpttrace.report.terminal.console import show
from ckpttrace.report.terminal.widgets import facts, note, spaced, table
from ckpttrace.text import printable

MOST_ROWS = 100


@dataclass(frozen=True)
class QueryResult:
    """The names and types of a result's columns, and its rows, which can be read once."""

    columns: list[str]
    types: list[duckdb.sqltypes.DuckDBPyType]
    rows: Iterator[tuple[Any, ...]]


def is_number(kind: duckdb.sqltypes.DuckDBPyType) -> bool:
    return kind.id.endswith(("int", "integer")) or kind.id in ("float", "double", "decimal")


def show_result(console: Console, result: QueryResult) -> None:
    """A table if it fits, and otherwise one block for each row."""
    values = list(islice(result.rows, MOST_ROWS + 1))
    rows = list(zip(*map(_cells, zip(*values[:MOST_ROWS], strict=True)), strict=True))
    names = [printable(name) for name in result.columns]
    width = sum(max(map(cell_len, column)) + 2 for column in zip(names, *rows, strict=True)) - 2
    blocks: list[RenderableType] = []
    if width > console.width:
        blocks = spaced([facts(zip(names, row, strict=True))] for row in rows)
    else:
        align = "".join("r" if is_number(kind) else "l" for kind in result.types)
        blocks = [table(names, rows, align=align)]
    if len(values) > len(rows):
        blocks.append(note(f"Only the first {len(rows)} rows are shown. --csv and --json print them all."))
    show(console, blocks if rows else [note("No rows.")])


def write_json(file: IO[str], result: QueryResult) -> None:
    """An array with one object on each line. A name that repeats gets a number, so no column is lost."""
    keys: list[str] = []
    for index, name in enumerate(result.columns, 1):
        keys.append(f"{name}_{index}" if name in keys else name)
    before = "["
    for row in result.rows:
        file.write(f"{before}\n{json.dumps(dict(zip(keys, map(_plain, row), strict=True)))}")
        before = ","
    file.write("[]\n" if before == "[" else "\n]\n")


def _plain(value: Any) -> Any:
    match value:
        case timedelta():
            return value.total_seconds()
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case float():
            return value if math.isfinite(value) else None
        case date() | time():
            return value.isoformat()
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
    return value if value is None or isinstance(value, int | str) else str(value)


def _cells(column: Sequence[Any]) -> list[str]:
    """One column's values as text. Its floats all get as many decimals, so that their points line up."""
    decimals = max(
        (len(f"{v:.6f}".rstrip("0").partition(".")[2]) for v in column if isinstance(v, float)), default=0
    )

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.2g}" if 0 < abs(value) < 1e-6 else f"{value:.{decimals}f}"
        plain = _plain(value)
        return printable(plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False))

    return list(map(cell, column))
