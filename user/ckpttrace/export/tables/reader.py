"""A trace as flat, typed tables: what `query` and `export` offer."""

from collections.abc import Callable, Iterator

import pyarrow as pa  # type: ignore[import-untyped]

from ckpttrace.errors import Problem
from ckpttrace.export.tables import events, facts
from ckpttrace.export.tables.schema import SCHEMAS
from ckpttrace.export.tables.source import Columns, Source

__all__ = ["SCHEMAS", "Source", "batches"]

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
    "throughput": facts.throughput,
    "tasks": facts.tasks,
    "losses": events.losses,
}


def batches(table: str, source: Source) -> Iterator[pa.RecordBatch]:
    """The table's rows, roughly in the order in which their events ended."""
    schema = SCHEMAS[table]
    for columns in _MAKERS[table](source):
        if count := len(columns[schema.names[1]]):
            try:
                yield pa.record_batch(columns | {"trace": pa.repeat(source.name, count)}, schema)
            except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as why:
                message = f"{source.name} is damaged: its {table} cannot be read ({why})"
                raise Problem(message, "leave that table out, or record again") from None
