"""Write rows as Parquet or CSV."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa  # type: ignore[import-untyped]
from pyarrow import csv, parquet

from ckpttrace.text import printable


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with path.open("wb") as file, parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def write_csv(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Null is an empty cell. No text can act as a spreadsheet's formula or a terminal's escape."""
    file.write(_csv([_cells(pa.array([], field.type)) for field in schema], schema.names, header=True))
    for batch in batches:
        file.write(_csv([_cells(column) for column in batch.columns], schema.names, header=False))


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
        (None if value is None else _inert(str(value)) for value in column.to_pylist()), pa.string()
    )


def _inert(text: str) -> str:
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
