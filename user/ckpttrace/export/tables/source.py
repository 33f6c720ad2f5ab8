"""One trace within a window of time, and the conversions that its tables share."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpttrace.kernel.arrays import distinct
from ckpttrace.postgres.checkpoint.bounds import CheckpointBounds, find_checkpoints
from ckpttrace.postgres.measure import Measurer, TraceFigures
from ckpttrace.postgres.relations import FileName, Names
from ckpttrace.postgres.scan import Scan
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Bools, Ints, Table
from ckpttrace.units import SECOND

# A null is masked in an array of numbers, and is None elsewhere. A column that is slow to make comes as a
# function, which is called only if a query reads it.
Column = NDArray[Any] | list[Any] | Callable[[], NDArray[Any]]
Columns = dict[str, Column]


class Source:
    """`since_s` and `until_s` are seconds since 1970. A row that reaches into the window is given whole."""

    def __init__(self, name: str, trace: Trace, since_s: float | None = None, until_s: float | None = None):
        self.name, self.trace = name, trace
        self.window = since_s, until_s
        self.start = trace.start if since_s is None else max(trace.clock(since_s), trace.start)
        self.end = trace.end if until_s is None else min(trace.clock(until_s), trace.end)

    @cached_property
    def report(self) -> TraceFigures:
        scan = Scan(self.trace, *self.window)
        measurer = Measurer(scan, timeline=False)
        scan.run(measurer)
        return measurer.report(detailed=False)

    @cached_property
    def names(self) -> Names:
        return Names(self.trace)

    @cached_property
    def checkpoints(self) -> dict[int, CheckpointBounds]:
        """The checkpoints that overlap the window, by their number in the whole trace."""
        numbered = enumerate(find_checkpoints(self.trace), 1)
        return {number: one for number, one in numbered if one.end >= self.start and one.start <= self.end}

    def parts(self, kind: Kind) -> Iterator[Table]:
        for part in self.trace.chunks(kind, start=self.start, end=self.end):
            yield part.where(overlaps(part, self.start, self.end))

    def holds(self, time: int) -> bool:
        return self.start <= time <= self.end

    def when(self, times: Ints | list[int]) -> Columns:
        """The columns `start`, in microseconds since 1970, and `elapsed_s`, from the trace's clock."""
        elapsed = np.asarray(times, np.int64) - self.trace.start
        return {"start": (elapsed + self.trace.snapshots[0].wall_ns) // 1000, "elapsed_s": elapsed / SECOND}

    def files(self, ids: Ints) -> Columns:
        """The columns that name a file. All are null for I/O outside the cluster's files.

        `relation` is also null for a file that belongs to no relation, such as a WAL segment.
        """

        def named(read: Callable[[FileName], str | None]) -> Column:
            return words(ids, lambda one: read(self.names[one]) if one in self.trace.files else None)

        return {
            "path": named(lambda file: file.path),
            "relation": named(lambda file: file.name if file.tablespace else None),
            "database": named(lambda file: file.database),
        }

    def devices(self, disks: Ints) -> Column:
        return words(disks, dict(enumerate(disk.name for disk in self.trace.snapshots[-1].disks)).get)


def words(codes: Ints, word: Callable[[int], str | None]) -> Column:
    """A column with the `word` for each code. The trace format's word `none` becomes null."""

    def column() -> NDArray[Any]:
        known = distinct(codes)
        texts = [word(code) for code in known.tolist()]
        return np.array([None if text == "none" else text for text in texts], object)[
            known.searchsorted(codes)
        ]

    return column


def where(known: Bools, values: NDArray[Any]) -> NDArray[Any]:
    """A column that has `values` where `known` is true, and null elsewhere."""
    return np.ma.masked_array(values, ~known)
