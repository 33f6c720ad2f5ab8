"""Decode and encode the columns that blocks store.

A quiet server's blocks have few rows, so each column is decoded for many blocks at once.
"""

import struct
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ckpttrace.trace.blocks import Block, Damaged
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.table import SMALL, Ints, Table

# The range of each column whose field in the recorder is narrower than the format allows.
_RANGES = dict.fromkeys(SMALL, (0, 255)) | {
    "bytes": (0, 2**32 - 1),
    **dict.fromkeys(["tid", "pid", "blocker", "waker", "event"], (0, 2**32 - 1)),
    **dict.fromkeys(["cpu_us", "run_delay_us", "images", "steps", "failures", "sessions"], (0, 2**32 - 1)),
    "result": (-(2**31), 2**31 - 1),
    "buffer": (-1, 2**31 - 1),
    "count": (0, 2**48),
    "flags": (0, 2**32 - 1),
    **dict.fromkeys(
        ["bios", "back_merges", "front_merges", "request_merges", "splits", "requeues"], (0, 65535)
    ),
}
# The kernel's clock can differ a little between two CPUs, so a duration can be this far below 0.
SKEW = 1_000_000
_COLUMN_HEADER = struct.Struct("<16sBBB5xqq")
_NAME_BYTES = 16

# One column of one block: its width, shift, whether it holds differences, base and first value, then the
# block's content and the column's offset in it.
_Stored = tuple[int, int, int, int, int, memoryview, int]


def decode(blocks: Sequence[Block], names: Collection[str]) -> Table:
    """Decode the named columns of some blocks of one kind. Other columns are skipped, known or not."""
    padded = {name.encode().ljust(_NAME_BYTES, b"\0"): name for name in names}
    stored = [found for block in blocks if (found := _find(block, padded)) and block.count]
    blocks = [block for block in blocks if block.count]
    if not blocks:
        return Table.empty(names)
    counts = [block.count for block in blocks]
    columns = {name: _values([found[name] for found in stored], counts, name in SMALL) for name in names}
    _check(blocks, columns)
    return Table(
        {name: c.astype(np.int16, copy=False) if name in SMALL else c for name, c in columns.items()}
    )


def encode(rows: Table) -> bytes:
    """The content of a block of these rows, with every column at full width."""
    return b"".join(
        _COLUMN_HEADER.pack(name.encode(), 8, 0, 0, 0, 0)
        + column.astype("<i8").view(np.uint8).reshape(-1, 8).T.tobytes()
        for name, column in rows.columns.items()
    )


def _find(block: Block, padded: Mapping[bytes, str]) -> dict[str, _Stored]:
    """Locate the wanted columns in a block. `padded` maps their names as stored to their plain names."""
    content, rows = memoryview(block.content()), block.count
    at, size, header, unpack = 0, len(content), _COLUMN_HEADER.size, _COLUMN_HEADER.unpack_from
    found = {}
    while at + header <= size:
        name, width, shift, delta, base, first = unpack(content, at)
        start = at + header
        at = start + width * (rows - 1 if delta else rows)
        if width > 8 or shift > 63 or at > size or (delta and not rows):
            raise Damaged("a column runs past its block")
        if name in padded:
            found[padded[name]] = (width, shift, delta, base, first, content, start)
    if len(found) < len(padded):
        missing = min(set(padded.values()) - set(found))
        raise Damaged(f"a block of {Kind.word(block.kind)} rows lacks the column {missing}")
    return found


def _values(stored: list[_Stored], counts: list[int], small: bool) -> Any:
    """One column of many blocks: as int16 if it is `small` and every value must fit, and else as int64."""
    widths, shifts, deltas, bases, firsts, _, _ = zip(*stored, strict=True)
    widest = max(widths)
    narrow = small and not any(deltas) and min(bases) >= 0
    narrow = narrow and max(bases) + ((1 << 8 * widest) - 1 << max(shifts)) < 1 << 15
    kind = np.dtype("<i2" if narrow else "<i8")
    if widest:
        column = _plane(stored, counts, 0).astype(kind)
        for index in range(1, widest):
            column.view(np.uint8)[index :: kind.itemsize] = _plane(stored, counts, index)
        if any(shifts):
            column <<= _each_row(shifts, counts, kind)
        if any(bases):
            column += _each_row(bases, counts, kind)
    else:
        column = np.array(bases, kind).repeat(counts)
    if any(deltas):
        at = 0
        for delta, first, count in zip(deltas, firsts, counts, strict=True):
            if delta:
                column[at] = first
                own = column[at : at + count]
                np.add.accumulate(own, out=own)
            at += count
    return column


def _plane(stored: list[_Stored], counts: list[int], index: int) -> Any:
    """Byte number `index` of every row's value.

    In a column of differences a block's first row is not stored. It gets a junk byte, which `_values`
    overwrites.
    """
    parts: list[bytes | memoryview] = []
    for (width, _, delta, _, _, content, start), count in zip(stored, counts, strict=True):
        if index < width:
            end = start + (index + 1) * (count - 1 if delta else count)
            parts.append(content[end - count : end])
        else:
            parts.append(bytes(count))
    return np.frombuffer(b"".join(parts), np.uint8)


def _each_row(values: Sequence[int], counts: list[int], kind: np.dtype[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else np.array(values, kind).repeat(counts)


def _check(blocks: Sequence[Block], columns: Mapping[str, Ints]) -> None:
    """Raise Damaged for any value that the recorder cannot have written."""
    counts, first, last = np.array([(block.count, block.first, block.last) for block in blocks]).T
    starts, word = np.cumsum(counts) - counts, Kind.word(blocks[0].kind)
    times = {
        "time": (first, last + SKEW),
        "duration": (-SKEW, last - first),
        "queued": (0, last - first + SKEW),
    }
    for name, values in columns.items():
        if name in times:
            low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
            wrong = bool(((low < times[name][0]) | (high > times[name][1])).any())
        else:
            limits = _RANGES.get(name)
            wrong = limits is not None and (int(values.min()) < limits[0] or int(values.max()) > limits[1])
        if wrong:
            raise Damaged(f"a {word} row has an impossible {name}")
    if "time" in columns and "duration" in columns:
        ends = np.maximum.reduceat(columns["time"] + columns["duration"], starts)
        if (ends > last).any():
            raise Damaged(f"a {word} row ends after its block")
