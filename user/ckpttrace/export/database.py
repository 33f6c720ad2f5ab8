"""The temporary DuckDB database that holds the tables of `query` and `export`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from ckpttrace.export.tables.schema import SCHEMAS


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
