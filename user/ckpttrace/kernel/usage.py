"""What the host's tasks used, and who dirtied the files that the flusher sent."""

import numpy as np

from ckpttrace.kernel.arrays import positions
from ckpttrace.trace.facts import Label
from ckpttrace.trace.kinds import FILE_OWNER_BITS, Kind, Role
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Ints, Table

NOBODY = Label(label=0)
HYPERVISOR = Label(label=-1, role=Role.NEIGHBOUR, name="the hypervisor")

# A process or an application by its label and pid, and how much of something it used.
Use = tuple[Label, int, float]


def used(trace: Trace, column: str, start: int, end: int) -> list[Use]:
    """A column of the table of usage, for the part of each row that lies from `start` to `end`."""
    rows = trace.table(Kind.USAGE, ["pid", "who", column], start, end)
    inside = (np.minimum(rows.end, end) - np.maximum(rows.time, start)).clip(0)
    # Resident memory is a level, which is averaged. The others are amounts.
    shares = inside / np.maximum(end - start if column == "resident" else rows.duration, 1)
    amounts = (rows.columns[column] * shares).tolist()
    return [
        (trace.labels.get(w, NOBODY), p, n)
        for (w, p), n in zip(rows.rows("who", "pid"), amounts, strict=True)
    ]


def stolen(trace: Trace, start: int, end: int) -> list[Use]:
    """The microseconds of CPU time that the hypervisor took, by the readings around `start` and `end`."""
    known = np.array([(s.time, s.stolen_cpu) for s in trace.samples if s.stolen_cpu is not None], np.float64)
    if not len(known):
        return []
    return [(HYPERVISOR, 0, float(np.diff(np.interp([start, end], known[:, 0], known[:, 1]))[0]) / 1000)]


def dirtiers(dirtied: Table, requests: Table) -> Ints:
    """The task that last dirtied each request's file, or -1."""
    latest = dirtied[np.argsort(-dirtied.time, kind="stable")]
    # A file that has no name yet has no owner either, so ids are compared without it.
    files, first = np.unique(latest.amount >> FILE_OWNER_BITS, return_index=True)
    return np.append(latest.tid[first], -1)[positions(requests.file >> FILE_OWNER_BITS, files)]
