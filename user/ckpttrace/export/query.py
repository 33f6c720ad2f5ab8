"""Run SQL over the tables of any number of traces."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa  # type: ignore[import-untyped]

from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.export.tables.reader import SCHEMAS, batches
from ckpttrace.export.tables.source import Source

_BATCH_ROWS = 10_000
_HINT = f"the tables are {', '.join(SCHEMAS)}; `DESCRIBE calls` lists a table's columns"


@contextmanager
def run_query(
    sql: str, sources: Sequence[Source], loading: Callable[[str], object] = str
) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]] | None]:
    """The result of the last statement, if it has one. `loading` hears of each table in turn."""
    with (
        tempfile.TemporaryDirectory(prefix="ckpttrace-") as spill,
        # Left alone, DuckDB would download extensions, and spill into the working directory.
        duckdb.connect(config={"temp_directory": spill, "autoinstall_known_extensions": False}) as database,
    ):
        database.execute("SET TimeZone = 'UTC'; SET python_enable_replacements = false")
        database.execute("SET enable_progress_bar = false")
        try:
            if not database.extract_statements(sql):
                raise UsageProblem("the query is empty", "try: ckpttrace query 'FROM checkpoints'")
            _load(database, set(re.findall(r"\w+", sql.lower())), sources, loading)
            result = _interruptible(database, lambda: database.sql(sql))
            if result is None:
                yield None
            else:
                reader = _interruptible(database, lambda: result.to_arrow_reader(_BATCH_ROWS))
                yield reader.schema, _rows(database, reader)
        except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
            raise UsageProblem(str(error).strip(), _HINT) from None
        except duckdb.Error as error:
            raise Problem(f"the query failed: {str(error).strip()}") from None


def _rows(database: duckdb.DuckDBPyConnection, reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """An error in a late row comes through Arrow, as one of its own."""
    try:
        while (batch := _interruptible(database, lambda: next(reader, None))) is not None:
            yield batch
    except (OSError, pa.ArrowException) as error:
        raise Problem(f"the query failed: {str(error).strip()}") from None


def _interruptible(database: duckdb.DuckDBPyConnection, work: Callable[[], Any]) -> Any:
    """Python sees Ctrl-C only on its main thread and outside DuckDB, so the work goes to another."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        try:
            return running.result()
        except KeyboardInterrupt:
            # An interrupt that comes between two statements is forgotten.
            while wait([running], timeout=0.05).not_done:
                database.interrupt()
            raise


def _load(
    database: duckdb.DuckDBPyConnection,
    mentioned: set[str],
    sources: Sequence[Source],
    loading: Callable[[str], object],
) -> None:
    """Only the tables that the query mentions are filled."""
    for table, schema in SCHEMAS.items():
        database.from_arrow(schema.empty_table()).create(table)
        for source in sources if table in mentioned else []:
            loading(f"Reading {table} from {source.name}")
            for batch in batches(table, source):
                database.from_arrow(batch).insert_into(table)
