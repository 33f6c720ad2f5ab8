"""Run SQL over the tables of any number of traces."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import duckdb

from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.export.csv_output import csv_lines
from ckpttrace.export.database import BATCH_ROWS, keep_only, open_database, stream_rows
from ckpttrace.export.needs import columns_read, tables_named
from ckpttrace.export.result import QueryResult
from ckpttrace.export.tables.load import load_table
from ckpttrace.export.tables.schema import SCHEMAS
from ckpttrace.export.tables.source import Source

_HINT = f"the tables are {', '.join(SCHEMAS)}; `DESCRIBE calls` lists a table's columns"


@contextmanager
def run_query(
    sql: str, sources: Sequence[Source], progress: Callable[[str], object], as_csv: bool
) -> Iterator[QueryResult | None]:
    """The result of the last statement, or None if it has none. Only what `sql` reads is filled in.

    With `as_csv`, each row has one value: its line of CSV.
    DuckDB computes rows as they are read, so an error in the query can also come from within the block.
    """
    with open_database() as database:
        try:
            if not database.extract_statements(sql):
                raise UsageProblem("the query is empty", "try: ckpttrace query 'FROM checkpoints'")
            for table, columns in _prepare(database, sql).items():
                for source in sources:
                    load_table(database, table, source, progress, columns)
            relation = _interruptible(database, lambda: database.sql(sql))
            if relation is None:
                yield None
                return
            names, types = relation.columns, relation.types
            rows = stream_rows(database, csv_lines(relation) if as_csv else relation)
            batches = iter(lambda: _interruptible(database, lambda: list(islice(rows, BATCH_ROWS))), [])
            # The first batch is fetched now, so that most errors come before any output.
            first: list[tuple[Any, ...]] = next(batches, [])
            yield QueryResult(names, types, chain(first, chain.from_iterable(batches)))
        except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
            raise UsageProblem(str(error).strip(), _HINT) from None
        except duckdb.Error as error:
            raise Problem(f"the query failed: {str(error).strip()}") from None


def _prepare(database: duckdb.DuckDBPyConnection, sql: str) -> Mapping[str, list[str] | None]:
    """The tables to fill, each with the columns that it was cut down to, or None if it is whole."""
    if (read := columns_read(database, sql)) is not None:
        database.execute("BEGIN")
        for table, columns in read.items():
            keep_only(database, table, columns)
        # A query that names `rowid` needs real tables, and can no longer be planned.
        fits = columns_read(database, sql) is not None
        database.execute("COMMIT" if fits else "ROLLBACK")
        if fits:
            return read
    return dict.fromkeys(tables_named(sql))


def _interruptible(database: duckdb.DuckDBPyConnection, work: Callable[[], Any]) -> Any:
    """Do `work` in another thread, since Python sees Ctrl-C only on its main thread and outside DuckDB."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        try:
            return running.result()
        except KeyboardInterrupt:
            # DuckDB forgets an interrupt that comes between two statements, so it is repeated.
            while wait([running], timeout=0.05).not_done:
                database.interrupt()
            raise
