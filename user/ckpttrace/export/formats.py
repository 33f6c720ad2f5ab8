"""Write the tables of one trace as Parquet, as CSV or for Perfetto."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import duckdb

from ckpttrace.errors import Problem
from ckpttrace.export.csv_output import csv_lines, write_csv
from ckpttrace.export.database import open_database, stream_rows
from ckpttrace.export.perfetto import Row, write_perfetto
from ckpttrace.export.tables.load import load_table
from ckpttrace.export.tables.schema import SCHEMAS
from ckpttrace.export.tables.source import Source

Progress = Callable[[str], object]


def export_folder(folder: Path, form: str, source: Source, progress: Progress) -> None:
    """Create `folder` with a file for each table. `form` is parquet or csv."""
    folder.mkdir()
    for table in SCHEMAS:
        path = folder.absolute() / f"{table}.{form}"
        with _database_with(table, source, progress) as database:
            rows = database.table(table)
            if form == "parquet":
                rows.to_parquet(str(path), compression="zstd")
            else:
                with path.open("wb") as file:
                    write_csv(file, rows.columns, stream_rows(database, csv_lines(rows)))


def export_perfetto(file: BinaryIO, source: Source, progress: Progress) -> None:
    def read(table: str) -> Iterator[Row]:
        with _database_with(table, source, progress) as database:
            rows = database.table(table)
            # Only a checkpoint shows its wall-clock time, which is slow to convert for every call.
            shown = rows if table in ("checkpoints", "tasks") else rows.select("* EXCLUDE (start)")
            names = shown.columns
            yield from (dict(zip(names, row, strict=True)) for row in stream_rows(database, shown))

    write_perfetto(file, read)


@contextmanager
def _database_with(table: str, source: Source, progress: Progress) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database with one table filled. An export only copies it, so a long trace spills to disk."""
    try:
        with open_database() as database:
            database.execute("SET memory_limit = '256MiB'; SET threads = 1")
            load_table(database, table, source, progress)
            progress(f"Writing {table}")
            yield database
    except duckdb.Error as error:
        raise Problem(
            f"cannot export {table}: {error}", "make room, or give -o or TMPDIR another place"
        ) from None
