"""Columns of whole numbers, and how a block stores them."""

import struct
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpttrace.sources.trace.blocks import Block, Damaged
from ckpttrace.sources.trace.kinds import Kind

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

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
    }.items()
}
# These are held as int16 to save memory, so widen them before multiplying. The rest are int64.
_SMALL = frozenset(
    {"role", "call", "owner", "flags", "disk", "op", "reason", "what", "root", "kind", "starts_bio"}
    | {"bios", "back_merges", "front_merges", "request_merges", "splits", "requeues", "folio_shift"}
)
# 0 means unknown in these, so a block may leave them out.
_OPTIONAL = frozenset({"folio_shift", "sequence"})
# What the recorder's own fields can hold, where that is less than the format can.
_RANGES = dict.fromkeys(_SMALL, (0, 255)) | {
    "bytes": (0, 2**32 - 1),
    "tid": (0, 2**32 - 1),
    "result": (-(2**31), 2**31 - 1),
    "buffer": (-1, 2**31 - 1),
    "count": (0, 2**48),
    "flags": (0, 2**32 - 1),
    **dict.fromkeys(
        ["bios", "back_merges", "front_merges", "request_merges", "splits", "requeues"], (0, 65535)
    ),
}
# The kernel's clock can differ a little between two CPUs, and a duration then be below 0.
_SKEW = 1_000_000
_COLUMN_HEADER = struct.Struct("<16sBBB5xqq")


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
    def end(self) -> Ints:
        return self.time + self.duration

    def in_time_order(self) -> "Table":
        ordered = bool(np.all(self.time[1:] >= self.time[:-1]))
        return self if ordered else self[np.argsort(self.time, kind="stable")]

    def only(self, *names: str) -> "Table":
        return Table({name: self.columns[name] for name in names})

    @staticmethod
    def empty(names: Collection[str]) -> "Table":
        return Table({name: np.zeros(0, np.int16 if name in _SMALL else np.int64) for name in names})

    @staticmethod
    def join(parts: Sequence["Table"]) -> "Table":
        """The rows of one or more tables with the same columns, one after another."""
        return Table({name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns})


def decode(block: Block, names: Collection[str]) -> Table:
    """The named columns of a block. Those that a later release adds are passed over."""
    content, at = block.content(), 0
    found: dict[str, Any] = {}
    while at + _COLUMN_HEADER.size <= len(content):
        padded, width, shift, delta, base, first = _COLUMN_HEADER.unpack_from(content, at)
        name, stored = padded.rstrip(b"\0").decode(errors="replace"), block.count - bool(delta)
        at += _COLUMN_HEADER.size
        if width > 8 or shift > 63 or stored < 0 or at + width * stored > len(content):
            raise Damaged("a column runs past its block")
        if name in names:
            planes = np.frombuffer(content, np.uint8, width * stored, at).reshape(width, stored)
            column = _values(planes, shift, base, first if delta else None)
            _check(block, name, column if width or delta else column[:1])
            found[name] = column.astype(np.int16) if name in _SMALL else column
        at += width * stored
    found |= {name: np.zeros(block.count, np.int16) for name in _OPTIONAL & (set(names) - set(found))}
    if missing := set(names) - set(found):
        raise Damaged(f"a block of {Kind.word(block.kind)} rows lacks the column {min(missing)}")
    table = Table(found)
    if {"time", "duration"} <= set(found) and table.end.max(initial=0) > block.last:
        raise Damaged(f"a {Kind.word(block.kind)} row ends after its block")
    return table


def _check(block: Block, name: str, values: Ints) -> None:
    span = block.last - block.first
    times = {
        "time": (block.first, block.last + _SKEW),
        "duration": (-_SKEW, span),
        "queued": (0, span + _SKEW),
    }
    limits = times.get(name) or _RANGES.get(name)
    if limits and len(values) and not limits[0] <= int(values.min()) <= int(values.max()) <= limits[1]:
        raise Damaged(f"a {Kind.word(block.kind)} row has an impossible {name}")


def _values(planes: NDArray[np.uint8], shift: int, base: int, first: int | None) -> Ints:
    width, stored = planes.shape
    column = np.zeros(stored + (first is not None), "<i8")
    values = column[len(column) - stored :]
    as_bytes = values.view(np.uint8).reshape(stored, 8)
    for index in range(width):
        as_bytes[:, index] = planes[index]
    if shift:
        values <<= shift
    if base:
        values += base
    if first is not None:
        column[0] = first
        np.cumsum(column, out=column)
    return column
