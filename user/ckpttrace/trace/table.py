"""The table that holds a trace's rows, as columns of integers, and the columns of each kind of row."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpttrace.trace.kinds import Kind

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]

_CALL = "time duration tid role call owner file offset bytes result buffer flags"
COLUMNS: Mapping[int, Sequence[str]] = {
    kind: names.split()
    for kind, names in {
        Kind.CALL: _CALL,
        Kind.PENDING: _CALL,
        Kind.REQUEST: "serial time duration queued disk op flags sector bytes owner file tid role call "
        "reason bios back_merges front_merges request_merges splits requeues",
        Kind.PIECE: "request time file offset bytes disk sector starts_bio tid role call reason folio_shift",
        Kind.SPAN: "time duration what tid role reason amount root",
        Kind.LOSS: "time duration kind count",
        Kind.STATS: "time tid start_us write_us sync_us sync_end_us end_us buffers count0 count1 count2 "
        "count3 count4 longest_us sync_sum_us",
        Kind.MARK: "time what tid cpu a b sequence",
        Kind.WAIT: "time duration pid who status event stuck stack query blocker database relation",
        Kind.WAKE: "time duration pid waker who",
        Kind.USAGE: "time duration pid who cpu_us resident wal images run_delay_us",
        Kind.WORK: "time duration who cpu_us steps failures sessions",
    }.items()
}
# These are held as int16 to save memory, so widen them before multiplying. The rest are int64.
SMALL = frozenset(
    {"role", "call", "owner", "flags", "disk", "op", "reason", "what", "root", "kind", "starts_bio"}
    | {"status", "stuck"}
    | {"bios", "back_merges", "front_merges", "request_merges", "splits", "requeues", "folio_shift"}
)


class Table:
    """Columns of equal length, read as attributes. Indexing with a mask, positions or a slice picks rows."""

    def __init__(self, columns: Mapping[str, Ints]) -> None:
        self.columns = dict(columns)

    def __getattr__(self, name: str) -> Ints:
        try:
            column: Ints = self.__dict__["columns"][name]
        except KeyError:
            raise AttributeError(name) from None
        return column

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: NDArray[Any] | slice) -> "Table":
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)
        return Table({name: column[rows] for name, column in self.columns.items()})

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def end(self) -> Ints:
        return self.time + self.duration

    def in_time_order(self) -> "Table":
        ordered = bool(np.all(self.time[1:] >= self.time[:-1]))
        return self if ordered else self[np.argsort(self.time, kind="stable")]

    def where(self, chosen: Bools) -> "Table":
        """Like indexing with the mask, but without a copy if the mask picks every row."""
        return self if chosen.all() else self[chosen]

    def rows(self, *names: str) -> Iterator[tuple[int, ...]]:
        """Each row's values in the named columns, or in all of them. It is slow, so use it for few rows."""
        return zip(*(self.columns[name].tolist() for name in names or self.columns), strict=True)

    def only(self, *names: str) -> "Table":
        return Table({name: self.columns[name] for name in names})

    @staticmethod
    def empty(names: Collection[str]) -> "Table":
        return Table({name: np.zeros(0, np.int16 if name in SMALL else np.int64) for name in names})

    @staticmethod
    def join(parts: Sequence["Table"]) -> "Table":
        """The rows of one or more tables with the same columns, one after another."""
        return Table({name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns})
