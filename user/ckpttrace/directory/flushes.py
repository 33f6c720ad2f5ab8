"""Divide each file's writes into flushes: the writes up to the sync or the writeback that sent them.

Only the flusher's periodic pass ends a flush, since it sends all that is dirty. A pass at the background
limit stops once enough is clean, so it is a part of the flush in which it falls.
"""

import numpy as np

from ckpttrace.directory.calls import DirectoryCalls
from ckpttrace.directory.names import EVERY_FILE
from ckpttrace.kernel.arrays import firsts
from ckpttrace.trace.kinds import Call, Kind, Reason
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.packed import with_columns
from ckpttrace.trace.table import Bools, Ints, Table
from ckpttrace.units import SECOND

# From this size on, a flush has enough pages for their order to matter.
LARGE_BYTES = 1 << 20
# What ended a flush is the sync's Call, or one of these.
WRITEBACK, UNENDED = Call.NONE, -1
# The periodic passes are 5 s apart by default, so a pause of this length in a file's extents is between two.
_BETWEEN_PASSES = SECOND
_COLUMNS = ["file", "cut", "time", "last", "size", "writes"]


def find_flushes(calls: DirectoryCalls, syncs: Table) -> Table:
    """A row for each flush, in order of its first write.

    `time` and `last` are those of its first and last write. What ended it is the `call` that began at `ended`
    and took `took`.
    """
    unended = Table({"time": np.array([calls.end + 1]), "duration": np.array([0])})
    unended = with_columns(unended, file=np.array([EVERY_FILE]), call=np.array([UNENDED]))
    cuts = Table.join([Table.join([syncs, _periodic_passes(calls)]).in_time_order(), unended])
    cuts.columns["time"] = np.minimum(cuts.time, calls.end + 1)
    of_all = np.flatnonzero(cuts.file == EVERY_FILE)
    # One search finds a file's next cut, by a key made of the file's place and the cut's row.
    keys = np.sort(np.searchsorted(calls.files, cuts.file) * len(cuts) + np.arange(len(cuts)))
    keys = np.append(keys, np.iinfo(np.int64).max)
    parts = [Table.empty(_COLUMNS)]
    for rows in calls.chunks():
        rows = rows[rows.size > 0]
        file, after = np.searchsorted(calls.files, rows.file), np.searchsorted(cuts.time, rows.time)
        own = keys[np.searchsorted(keys, file * len(cuts) + after)] - file * len(cuts)
        cut = np.minimum(own, of_all[np.searchsorted(of_all, after)])
        writes = with_columns(rows, cut=cut, last=rows.time, writes=np.ones(len(rows), np.int64))
        parts.append(_summed(writes.only(*_COLUMNS)))
    found = _summed(Table.join(parts)).in_time_order()
    ends = cuts[found.cut]
    return with_columns(found, ended=ends.time, took=ends.duration, call=ends.call)


def _summed(rows: Table) -> Table:
    rows = rows[ordering(rows.cut, rows.file)]
    at = np.flatnonzero(firsts(rows.cut, rows.file))
    how = {"time": np.minimum, "last": np.maximum, "size": np.add, "writes": np.add}
    return with_columns(rows[at], **{name: by.reduceat(rows.columns[name], at) for name, by in how.items()})


def _periodic_passes(calls: DirectoryCalls) -> Table:
    """Each periodic pass over each file, as a row of the syncs."""
    parts = [Table.empty(["file", "time", "last"])]
    for rows in calls.trace.chunks(Kind.PIECE, ["time", "file", "reason"], calls.start, calls.end):
        own: Bools = (rows.reason == Reason.PERIODIC) & np.isin(rows.file, calls.files)
        parts.append(_passes(rows.file[own], rows.time[own], rows.time[own]))
    every = Table.join(parts)
    found = _passes(every.file, every.time, every.last)
    return with_columns(found, duration=found.last - found.time, call=np.full(len(found), WRITEBACK))


def _passes(file: Ints, time: Ints, last: Ints) -> Table:
    rows = Table({"file": file, "time": time, "last": last})[ordering(file, time)]
    at = np.flatnonzero(firsts(rows.file) | (rows.time - np.roll(rows.last, 1) > _BETWEEN_PASSES))
    return with_columns(rows[at], last=np.maximum.reduceat(rows.last, at))
