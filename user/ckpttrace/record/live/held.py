"""A part of a trace whose rows are already decoded."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ckpttrace.trace.blocks import Block
from ckpttrace.trace.facts import File
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Table


class HeldTrace(Trace):
    """A trace from the first of `snapshots` to `end`. Like a truncated trace, it has no end block."""

    def __init__(
        self,
        snapshots: Sequence[Block],
        end: int,
        tables: Mapping[Kind, Sequence[Table]],
        files: dict[int, File],
        notes: Mapping[str, dict[str, Any]],
    ) -> None:
        super().__init__(snapshots)
        self.end, self.files = max(end, self.start), files
        self._tables, self._held_notes = tables, notes

    def notes(self, kind: str) -> list[dict[str, Any]]:
        return [self._held_notes[kind]] if kind in self._held_notes else []

    def chunks(
        self, kind: Kind, columns: Collection[str] = (), start: int | None = None, end: int | None = None
    ) -> Iterator[Table]:
        return (part.only(*(columns or part.columns)) for part in self._tables.get(kind, ()))
