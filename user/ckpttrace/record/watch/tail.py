"""Keep the last minutes of a trace in memory, with the names and remarks that came before them."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from ckpttrace.trace.blocks import Block, json_lines, make_json_block
from ckpttrace.trace.catalog import Catalog
from ckpttrace.trace.kinds import Kind

# What Python spends on a block besides its bytes. On a quiet server that is most of the cost.
_BLOCK_OVERHEAD = 500
_NAMES_A_BLOCK = 2000
_MAX_REMARKS = 20


def cost(block: Block) -> int:
    return block.size + _BLOCK_OVERHEAD


class Tail:
    """Runs of blocks that each begin with a snapshot: enough to cover `length` ns, within `max_bytes`."""

    def __init__(self, length: int, max_bytes: int) -> None:
        self._length, self._max_bytes = length, max_bytes
        self._runs: deque[list[Block]] = deque()
        self._bytes = 0
        self._catalog = Catalog()
        self._remarks: deque[tuple[int, float, str]] = deque(maxlen=_MAX_REMARKS)

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add(self, block: Block) -> None:
        """Take the next block of a stream that began with a snapshot."""
        if block.kind == Kind.SNAPSHOT:
            self._runs.append([])
        elif block.kind == Kind.NOTE:
            self._remember(block)
        self._runs[-1].append(block)
        self._bytes += cost(block)
        while len(self._runs) > 1 and (
            self._bytes > self._max_bytes or self._runs[1][0].first <= block.last - self._length
        ):
            self._bytes -= sum(map(cost, self._runs.popleft()))

    def lead_up(self) -> Iterator[Block]:
        """A trace of what is held now, lacking only its end. It may be read later, in any thread."""
        first, *rest = (block for run in self._runs for block in run)
        remarks = [
            f"From {time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime(wall))} UTC, before this trace: {text}"
            for at, wall, text in self._remarks
            if at < first.first
        ]
        return _with_notes(first, remarks, dict(self._catalog.relations), rest)

    def _remember(self, block: Block) -> None:
        for at, line in json_lines(block):
            with suppress(msgspec.DecodeError):
                match msgspec.json.decode(line):
                    case {"type": "relations"} as note:
                        self._catalog.add(note)
                    case {"type": "remark", "text": str(text)}:
                        self._remarks.append((at, time.time(), text))


def remark_block(at: int, text: str) -> Block:
    return make_json_block(Kind.NOTE, [(at, {"type": "remark", "text": text})])


def _with_notes(
    first: Block, remarks: list[str], names: dict[str, Any], rest: list[Block]
) -> Iterator[Block]:
    yield first
    yield from (remark_block(first.first, text) for text in remarks)
    entries = iter(names.items())
    while part := dict(islice(entries, _NAMES_A_BLOCK)):
        yield make_json_block(Kind.NOTE, [(first.first, {"type": "relations", "relations": part})])
    yield from rest
