"""The temporary DuckDB database that holds the tables of `query` and `export`."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from ckpttrace.export.tables.schema import SCHEMAS

BATCH_ROWS = 10_000
# The schema that holds the rows of the tables that `keep_only` has cut down.
KEPT = "kept"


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


def keep_only(database: duckdb.DuckDBPyConnection, table: str, columns: Collection[str]) -> None:
    """Replace an empty table by a view of one in the schema KEPT, which stores only these columns.

    The view has every column in its place, so that a query means the same. The others are null.
    """
    schema = SCHEMAS[table]
    # A table must have a column, even if its rows are only counted.
    stored = ", ".join(f'"{name}" {schema[name]}' for name in columns) or "counted BOOLEAN"
    shown = (f'"{name}"' if name in columns else f'NULL::{kind} AS "{name}"' for name, kind in schema.items())
    database.execute(f"CREATE SCHEMA IF NOT EXISTS {KEPT}; CREATE TABLE {KEPT}.{table} ({stored})")
    database.execute(
        f"DROP TABLE {table}; CREATE VIEW {table} AS SELECT {', '.join(shown)} FROM {KEPT}.{table}"
    )


def stream_rows(
    database: duckdb.DuckDBPyConnection, relation: duckdb.DuckDBPyRelation
) -> Iterator[tuple[Any, ...]]:
    """The rows, computed as they are read. A relation's own `iter_rows` first holds them all in memory."""
    database.execute(relation.sql_query())
    while batch := database.fetchmany(BATCH_ROWS):
        yield from batch
