"""Write rows as Parquet or CSV."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa  # type: ignore[import-untyped]
from pyarrow import csv, parquet

from ckpttrace.errors import Problem
from ckpttrace.text import printable

# A setting such as -1 is text, and no formula.
_FORMULA = re.compile(r"(?!-[0-9]+(?:\.[0-9]+)?$)\s*[-=+@]")


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with path.open("wb") as file, parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def write_csv(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Null is an empty cell. No text can act as a spreadsheet's formula or a terminal's escape."""
    file.write(_csv([_cells(pa.array([], field.type)) for field in schema], schema.names, header=True))
    for batch in batches:
        file.write(_csv([_cells(column) for column in batch.columns], schema.names, header=False))


def python_values(column: pa.Array) -> list[Any]:
    """SQL has times that Python has not: infinite ones, those after the year 9999, and nanoseconds."""
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):
        raise Problem(
            f"the result has a value of type {column.type} that is too large or too fine to print",
            "cast it to text, as in: start::varchar",
        ) from None


def _csv(columns: list[pa.Array], names: list[str], header: bool) -> bytes:
    sink = pa.BufferOutputStream()
    table = pa.table(columns, names=[_inert(name) for name in names])
    csv.write_csv(table, sink, csv.WriteOptions(include_header=header))
    return bytes(sink.getvalue())


def _cells(column: pa.Array) -> pa.Array:
    plain = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if any(test(column.type) for test in (*plain, pa.types.is_timestamp, pa.types.is_date)):
        return column
    if pa.types.is_string(column.type):
        coded = column.dictionary_encode()
        return pa.array(map(_inert, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
    return pa.array(
        (None if value is None else _inert(str(value)) for value in python_values(column)), pa.string()
    )


def _inert(text: str) -> str:
    text = printable(text)
    return f"'{text}" if _FORMULA.match(text) else text
