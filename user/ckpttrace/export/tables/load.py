"""Fill a table of the database with the rows of a trace."""

from collections.abc import Callable, Iterator
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from ckpttrace.errors import Problem
from ckpttrace.export.database import KEPT
from ckpttrace.export.tables import events, facts, waits
from ckpttrace.export.tables.schema import SCHEMAS
from ckpttrace.export.tables.source import Column, Columns, Source

_NUMPY_TYPES = {"BIGINT": np.int64, "DOUBLE": np.float64, "BOOLEAN": np.bool_}
_SELECTED = {"trace": "?", "start": "make_timestamptz(start)"}
_MAKERS: dict[str, Callable[[Source], Iterator[Columns]]] = {
    "traces": facts.traces,
    "settings": facts.settings,
    "checkpoints": facts.checkpoints,
    "phases": facts.phases,
    "calls": events.calls,
    "requests": events.requests,
    "extents": events.extents,
    "writeback": events.writeback,
    "memory": facts.memory,
    "activity": facts.activity,
    "waits": facts.waits,
    "process_waits": waits.process_waits,
    "incidents": waits.incidents,
    "throughput": facts.throughput,
    "tasks": facts.tasks,
    "losses": events.losses,
}


def load_table(
    database: duckdb.DuckDBPyConnection,
    table: str,
    source: Source,
    progress: Callable[[str], object],
    only: list[str] | None = None,
) -> None:
    """Append the rows of `source` to `table`, in batches. `only` are the columns that `keep_only` left."""
    schema = SCHEMAS[table]
    target, names = (table, list(schema)) if only is None else (f"{KEPT}.{table}", only)
    selected = ", ".join(_SELECTED.get(name, f'"{name}"') for name in names) or "NULL"
    rows = 0
    progress(f"Reading {table} from {source.name}")
    for columns in _MAKERS[table](source):
        # If no column is needed, one that is already made stands in for the rows.
        made = [name for name in names if name != "trace"] or [
            next(n for n in columns if not callable(columns[n]))
        ]
        try:
            batch = {name: _array(columns[name], schema[name]) for name in made}
        except (TypeError, ValueError, OverflowError) as why:
            message = f"{source.name} is damaged: its {table} cannot be read ({why})"
            raise Problem(message, "leave that table out, or record again") from None
        if count := len(next(iter(batch.values()))):
            database.register("batch", batch)
            database.execute(
                f"INSERT INTO {target} SELECT {selected} FROM batch", [source.name] * ("trace" in names)
            )
            database.unregister("batch")
            progress(f"Reading {table} from {source.name}: {(rows := rows + count):,} rows")


def _array(values: Column, kind: str) -> NDArray[Any]:
    """A column as DuckDB scans it: a null is a masked number, or None among text."""
    if callable(values):
        return values()
    if not isinstance(values, list):
        return values
    if kind == "VARCHAR":
        return np.array([None if value is None else str(value) for value in values], object)
    numbers: NDArray[Any] = np.fromiter(
        (0 if value is None else value for value in values), _NUMPY_TYPES[kind]
    )
    return np.ma.masked_array(numbers, [value is None for value in values])
