"""The temporary DuckDB database that holds the tables of `query` and `export`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from ckpttrace.export.tables.schema import SCHEMAS

BATCH_ROWS = 10_000


@contextmanager
def open_database() -> Iterator[duckdb.DuckDBPyConnection]:
    """A database with every table, empty. Rows that do not fit in memory go to a temporary folder."""
    with (
        tempfile.TemporaryDirectory(prefix="ckpttrace-") as spill,
        # By default DuckDB would download extensions, and spill into the working directory.
        duckdb.connect(config={"temp_directory": spill, "autoinstall_known_extensions": False}) as database,
    ):
        database.execute("SET TimeZone = 'UTC'; SET python_enable_replacements = false")
        database.execute("SET enable_progress_bar = false")
        for table, schema in SCHEMAS.items():
            columns = ", ".join(f'"{name}" {kind}' for name, kind in schema.items())
            database.execute(f"CREATE TABLE {table} ({columns})")
        try:
            yield database
        except RuntimeError as error:
            # When DuckDB itself notices Ctrl-C, it raises this in place of KeyboardInterrupt.
            if str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise


def stream_rows(
    database: duckdb.DuckDBPyConnection, relation: duckdb.DuckDBPyRelation
) -> Iterator[tuple[Any, ...]]:
    """The rows, computed as they are read. A relation's own `iter_rows` first holds them all in memory."""
    database.execute(relation.sql_query())
    while batch := database.fetchmany(BATCH_ROWS):
        yield from batch
