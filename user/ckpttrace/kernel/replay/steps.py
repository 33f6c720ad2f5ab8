"""The variants of a replay, and the calls that each one makes."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ckpttrace import units
from ckpttrace.errors import UsageProblem
from ckpttrace.kernel.replay.plan import Plan
from ckpttrace.trace.table import Ints, Table

ORDERS = ("recorded", "sorted", "unsorted")
# In pages: none, a small batch and a large one.
_FLUSH_AFTER = (0, 32, 256)


class Step(IntEnum):
    """WAIT lasts until `offset` nanoseconds after the start."""

    WAIT = 0
    WRITE = 1
    RANGE_SYNC = 2
    FSYNC = 3


@dataclass(frozen=True)
class Variant:
    """An order of the writes, with a sync_file_range after every `flush_after` pages."""

    name: str
    order: str
    flush_after: int


def usual_variants(plan: Plan) -> list[Variant]:
    """Each order that the trace allows, and then the recorded one under the other flush_after values."""
    others = [_shown(pages * plan.page_bytes) for pages in _FLUSH_AFTER if pages != plan.flush_after]
    return [
        variant(plan, name)
        for name in (*plan.orders, *(f"recorded:{size}" for size in others if not plan.direct))
    ]


def variant(plan: Plan, name: str) -> Variant:
    """Read ORDER or ORDER:SIZE."""
    order, colon, size = name.partition(":")
    if order not in ORDERS:
        raise UsageProblem(
            f"there is no variant {name!r}", f"write {units.listing(ORDERS, 'or')}, or as in sorted:256kB"
        )
    if order not in plan.orders:
        raise UsageProblem(
            "the trace does not say in which order the pages lay in memory", "leave out unsorted"
        )
    if not colon:
        return Variant(name, order, plan.flush_after)
    amount, most = units.parse_bytes(size), _FLUSH_AFTER[-1] * plan.page_bytes
    if amount is None or amount % plan.page_bytes or amount > most:
        raise UsageProblem(
            f"{size!r} is no size for a batch of sync_file_range calls",
            f"give 0, or whole pages from {_shown(plan.page_bytes)} to {_shown(most)}",
        )
    return Variant(name, order, amount // plan.page_bytes)


def steps(plan: Plan, chosen: Variant) -> Table:
    """The writer's calls in turn, with the columns step, file, offset and bytes."""
    writes, due = plan.writes[np.argsort(plan.orders[chosen.order], kind="stable")], plan.writes.due
    naps, slots = np.flatnonzero(due), np.arange(len(writes))
    parts = [
        _rows(Step.WAIT, naps, 0, due[naps], 0),
        _rows(Step.WRITE, slots, writes.file, writes.offset, writes.bytes),
        _rows(Step.FSYNC, np.full(len(plan.syncs), len(writes)), plan.syncs, 0, 0),
    ]
    if chosen.flush_after and len(batched := slots[plan.batched[writes.file]]):
        parts.append(_range_syncs(writes[batched], batched, chosen.flush_after * plan.page_bytes))
    every = Table.join(parts)
    return every[np.lexsort((every.step, every.slot))].only("step", "file", "offset", "bytes")


def _range_syncs(writes: Table, slots: Ints, batch_bytes: int) -> Table:
    """Sort each batch, and make one call for each run of neighbours."""
    batch = (np.cumsum(writes.bytes) - writes.bytes) // batch_bytes
    writes = writes[np.lexsort((writes.offset, writes.file, batch))]
    ends = writes.offset + writes.bytes
    apart = (np.diff(batch) != 0) | (np.diff(writes.file) != 0) | (writes.offset[1:] > ends[:-1])
    first, last = np.flatnonzero(np.append(True, apart)), np.flatnonzero(np.append(apart, True))
    after = slots[np.searchsorted(batch, batch[first], side="right") - 1]
    offsets = writes.offset[first]
    return _rows(Step.RANGE_SYNC, after, writes.file[first], offsets, ends[last] - offsets)


def _rows(step: Step, slot: Ints, file: Ints | int, offset: Ints | int, size: Ints | int) -> Table:
    columns = {"step": step.value, "slot": slot, "file": file, "offset": offset, "bytes": size}
    return Table({name: np.zeros(len(slot), np.int64) + value for name, value in columns.items()})


def _shown(size: int) -> str:
    return units.size(size).replace(".0 ", " ").replace(" ", "") if size else "0"
