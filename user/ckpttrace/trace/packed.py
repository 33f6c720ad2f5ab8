"""Tables that are too large to hold as they are, such as the rows of a checkpoint of 100 GB.

They are held compressed, in parts, at about a tenth of their size. Reading a column unpacks it anew each
time, so read it outside any loop, or go through the table with `parts`. A small table stays a plain one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpttrace.trace.blocks import zstd
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.table import Bools, Ints, Table

# The columns of a part stay in the processor's cache while they are worked on.
PART_ROWS = 1 << 16
# A table of up to this many parts is not worth packing. It is also as much as is sorted at once.
PLAIN_PARTS = 8
_SAMPLES_IN_A_PART = 64
# A step that does not fit takes 16 bytes, so past this share of them a wider type is smaller.
_MOST_WIDE = 1 / 24
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True, slots=True)
class _Piece:
    """One column of one part, as the steps from each value to the next, without their low `shift` bits.

    `stored` has them in the narrowest type that holds most. The others are `wide`, at the places `wide_at`.
    """

    first: int
    shift: int = 0
    kind: type = np.int64
    stored: bytes = b""
    wide_at: Ints = field(default_factory=lambda: _NONE)
    wide: Ints = field(default_factory=lambda: _NONE)

    @classmethod
    def of(cls, values: NDArray[Any]) -> "_Piece":
        steps = np.subtract(values[1:], values[:-1], dtype=np.int64)
        if not (bits := int(np.bitwise_or.reduce(steps))):
            return cls(int(values[0]))
        shift = (bits & -bits).bit_length() - 1
        steps >>= shift
        for kind in (np.int8, np.int16, np.int32, np.int64):
            wide = (narrow := steps.astype(kind)) != steps
            if np.count_nonzero(wide) <= _MOST_WIDE * len(steps):
                break
        wide_at = np.flatnonzero(wide)
        return cls(int(values[0]), shift, kind, zstd.compress(narrow.data, 1), wide_at, steps[wide_at])

    def unpack(self, into: NDArray[Any]) -> None:
        if not self.stored:
            into[:] = self.first
            return
        values = into if into.dtype == np.int64 else np.empty(len(into), np.int64)
        values[0], values[1:] = self.first, np.frombuffer(zstd.decompress(self.stored), self.kind)
        values[1:][self.wide_at] = self.wide
        if self.shift:
            values[1:] <<= self.shift
        np.cumsum(values, out=values)
        if values is not into:
            into[:] = values


_Part = tuple[int, dict[str, _Piece]]


class PackedTable(Table):
    """A table that cannot be changed. `kinds` are its columns' types, and each part has its count of rows."""

    def __init__(self, kinds: dict[str, np.dtype[Any]], pieces: list[_Part]) -> None:
        self.kinds, self.pieces = kinds, pieces

    def __getattr__(self, name: str) -> Any:
        if name == "columns":
            return {name: getattr(self, name) for name in self.kinds}
        if name not in self.__dict__.get("kinds", ()):
            raise AttributeError(name)
        column, at = np.empty(len(self), self.kinds[name]), 0
        for count, pieces in self.pieces:
            pieces[name].unpack(column[at : at + count])
            at += count
        return column

    def __len__(self) -> int:
        return sum(count for count, _ in self.pieces)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Table:
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            return packed(part.where(rows[own]) for own, part in parts(self))
        return Table({name: getattr(self, name)[rows] for name in self.kinds})

    @property
    def names(self) -> list[str]:
        return list(self.kinds)

    def in_time_order(self) -> Table:
        return self if _ascends(self.time) else packed(sorted_parts(self, "time"))

    def only(self, *names: str) -> Table:
        kept = [(count, {name: pieces[name] for name in names}) for count, pieces in self.pieces]
        return PackedTable({name: self.kinds[name] for name in names}, kept)


class Packer:
    """Collects rows into a table, which is packed if it grows large. Rows added together stay in one part."""

    def __init__(self, like: Table, plain_parts: int | None = None) -> None:
        self._empty = Table({name: column[:0].copy() for name, column in like.columns.items()})
        self._plain_rows = PART_ROWS * (PLAIN_PARTS if plain_parts is None else plain_parts)
        self._waiting: list[Table] = []
        self._waiting_rows = 0
        self._pieces: list[_Part] = []

    def add(self, rows: Table) -> None:
        if isinstance(rows, PackedTable):
            self._pack()
            self._pieces += rows.pieces
        elif len(rows):
            self._waiting.append(rows)
            self._waiting_rows += len(rows)
            if self._waiting_rows >= (PART_ROWS // 2 if self._pieces else self._plain_rows):
                self._pack()

    def table(self) -> Table:
        if not self._pieces:
            return _joined(self._waiting or [self._empty])
        self._pack()
        return PackedTable({name: column.dtype for name, column in self._empty.columns.items()}, self._pieces)

    def _pack(self) -> None:
        group, count = [], 0
        for rows in self._waiting:
            group.append(rows)
            count += len(rows)
            if count >= PART_ROWS // 2 or rows is self._waiting[-1]:
                columns = _joined(group).columns
                self._pieces.append((count, {name: _Piece.of(column) for name, column in columns.items()}))
                group, count = [], 0
        self._waiting, self._waiting_rows = [], 0


class PackedField:
    """A dataclass's field for a column, which is packed if it is large. It also takes a table of one."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> NDArray[Any]:
        if instance is None:
            raise AttributeError(self._name)
        held = vars(instance)[self._name]
        column: NDArray[Any] = getattr(held, held.names[0]) if isinstance(held, PackedTable) else held
        return column

    def __set__(self, instance: object, values: Any) -> None:
        table = values if isinstance(values, Table) else stored(values)
        vars(instance)[self._name] = (
            table if isinstance(table, PackedTable) else getattr(table, table.names[0])
        )


def packed(tables: Iterable[Table]) -> Table:
    """The rows of one or more plain tables of bounded size, one after another."""
    rest = iter(tables)
    packer = Packer(first := next(rest))
    packer.add(first)
    for rows in rest:
        packer.add(rows)
    return packer.table()


def stored(values: NDArray[Any]) -> Table:
    """A table of one column, for a PackedField."""
    table = Table({"values": values})
    return table if len(values) < PART_ROWS * PLAIN_PARTS else packed(part for _, part in parts(table))


def with_columns(table: Table, **columns: NDArray[Any]) -> Table:
    """The table with more columns, which are packed if it is."""
    if not isinstance(table, PackedTable):
        return Table(table.columns | columns)
    more, at = [], 0
    for count, pieces in table.pieces:
        more.append((count, pieces | {name: _Piece.of(c[at : at + count]) for name, c in columns.items()}))
        at += count
    return PackedTable(table.kinds | {name: column.dtype for name, column in columns.items()}, more)


def slices(count: int) -> Iterator[slice]:
    """Divide so many rows into parts. There is always at least one."""
    return (slice(at, min(at + PART_ROWS, count)) for at in range(0, max(count, 1), PART_ROWS))


def group_slices(opens: Bools) -> Iterator[slice]:
    """Like `slices`, but no group of rows is divided. `opens` marks the first row of each."""
    start = 0
    while (at := start + PART_ROWS) < len(opens) and opens[end := at + int(opens[at:].argmax())]:
        yield slice(start, end)
        start = end
    yield slice(start, len(opens))


def parts(table: Table) -> Iterator[tuple[slice, Table]]:
    """Any table as one or more plain ones of bounded size, each with the rows that it has."""
    if not isinstance(table, PackedTable):
        yield from ((rows, table[rows]) for rows in slices(len(table)))
        return
    at = 0
    for part in table.pieces:
        yield slice(at, at + part[0]), Table(PackedTable(table.kinds, [part]).columns)
        at += part[0]


def sorted_parts(table: Table, *keys: str) -> Iterator[Table]:
    """The rows in one or more plain tables, stably sorted. Rows with the same first key are in one table."""
    for bucket in _buckets(table, keys[0]) if isinstance(table, PackedTable) else [table]:
        rows = Table(bucket.columns)
        yield rows[ordering(*(rows.columns[key] for key in keys))]


def _buckets(table: PackedTable, key: str) -> list[Table]:
    """Divide the rows by ascending ranges of a column, which a sample shows to hold about as many each."""
    step = max(PART_ROWS // _SAMPLES_IN_A_PART, 1)
    sample = np.sort(np.concatenate([part.columns[key][::step].copy() for _, part in parts(table.only(key))]))
    every = PART_ROWS * PLAIN_PARTS // step
    cuts = np.unique(sample[every::every])
    like = Table(PackedTable(table.kinds, []).columns)
    packers = [Packer(like, plain_parts=1) for _ in range(len(cuts) + 1)]
    for pieces in table.pieces:
        part = PackedTable(table.kinds, [pieces])
        values = getattr(part, key)
        first, last = np.searchsorted(cuts, [values.min(), values.max()], "right")
        if first == last:
            packers[first].add(part)
            continue
        bucket = np.searchsorted(cuts, values, "right")
        order, rows = ordering(bucket), Table(part.columns)
        for packer, own in zip(packers, np.split(order, np.cumsum(np.bincount(bucket))[:-1]), strict=False):
            packer.add(rows[own])
    return [bucket for packer in packers if len(bucket := packer.table())]


def _ascends(values: Ints) -> bool:
    return bool(np.all(values[1:] >= values[:-1]))


def _joined(tables: list[Table]) -> Table:
    return tables[0] if len(tables) == 1 else Table.join(tables)
