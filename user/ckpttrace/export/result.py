"""The result of a query, for a reader and as JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from datetime import date, time
from decimal import Decimal
from itertools import islice
from typing import IO, Any

import pyarrow as pa  # type: ignore[import-untyped]
from rich.cells import cell_len
from rich.console import Console, RenderableType

from ckpttrace.export.tabular import python_values
from ckpttrace.report.terminal.console import show
from ckpttrace.report.terminal.widgets import facts, note, spaced, table
from ckpttrace.text import printable

MOST_ROWS = 100


def show_result(console: Console, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """A table if it fits, and otherwise one block for each row."""
    values = list(islice((row for batch in batches for row in _rows(batch[: MOST_ROWS + 1])), MOST_ROWS + 1))
    rows = list(zip(*map(_cells, zip(*values[:MOST_ROWS], strict=True)), strict=True))
    names = [printable(name) for name in schema.names]
    width = sum(max(map(cell_len, column)) + 2 for column in zip(names, *rows, strict=True)) - 2
    blocks: list[RenderableType] = []
    if width > console.width:
        blocks = spaced([facts(zip(names, row, strict=True))] for row in rows)
    else:
        numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        align = "".join("r" if any(test(field.type) for test in numeric) else "l" for field in schema)
        blocks = [table(names, rows, align=align)]
    if len(values) > len(rows):
        blocks.append(note(f"Only the first {len(rows)} rows are shown. --csv and --json print them all."))
    show(console, blocks if rows else [note("No rows.")])


def write_json(file: IO[str], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """An array with one object on each line. A name that repeats gets a number, so no column is lost."""
    keys: list[str] = []
    for index, name in enumerate(schema.names, 1):
        keys.append(f"{name}_{index}" if name in keys else name)
    before = "["
    for batch in batches:
        for row in _rows(batch):
            file.write(f"{before}\n{json.dumps(dict(zip(keys, map(_plain, row), strict=True)))}")
            before = ","
    file.write("[]\n" if before == "[" else "\n]\n")


def _rows(batch: pa.RecordBatch) -> Iterable[tuple[Any, ...]]:
    return zip(*map(python_values, batch.columns), strict=True)


def _plain(value: Any) -> Any:
    match value:
        case pa.MonthDayNano(months=months, days=days, nanoseconds=nanoseconds):
            return (30 * months + days) * 86400 + nanoseconds / 1e9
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
    """The fractions in one column get equally many decimals, so that their points line up."""
    decimals = max(
        (len(f"{v:.6f}".rstrip("0").partition(".")[2]) for v in column if isinstance(v, float)), default=0
    )

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.2g}" if 0 < abs(value) < 1e-6 else f"{value:.{decimals}f}"
        plain = _plain(value)
        return printable(plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False))

    return list(map(cell, column))
