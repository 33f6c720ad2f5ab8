"""Signs that clients were held up where no sample shows them: before connecting, or in their own process."""

import numpy as np

from ckpttrace.kernel.intervals import totals_between
from ckpttrace.kernel.rounds import Rounds
from ckpttrace.trace.kinds import Kind, Role, Status
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Ints
from ckpttrace.units import SECOND


def postmaster_blocked_s(trace: Trace, start: int, end: int) -> float | None:
    """Its longest time stopped or in uninterruptible sleep."""
    if not trace.rows(Kind.WORK):
        return None
    pids = [each.server.postmaster or 0 for each in trace.snapshots]
    rows = trace.table(Kind.WAIT, ["pid", "status"], start, end, where=lambda rows: np.isin(rows.pid, pids))
    rows = rows[np.isin(rows.status, [Status.STOPPED, Status.BLOCKED])]
    stretch = np.cumsum(rows.time > np.append(0, rows.end)[:-1])
    return float(np.bincount(stretch, rows.duration).max(initial=0)) / SECOND


def crowded_out_s(trace: Trace, rounds: Rounds, edges: Ints) -> float | None:
    """The time in which the server did under half its usual work while other programs had most of the CPUs.

    A client on the same host then sends less, which the server cannot tell from less demand.
    """
    cpus = trace.snapshots[-1].limits.get("cpus")
    if not (cpus and trace.rows(Kind.WORK) and len(edges) > 1):
        return None
    programs = [label for label, who in trace.labels.items() if who.role == Role.NEIGHBOUR]
    lengths, taken = np.diff(edges), np.zeros(len(edges) - 1)
    for rows in trace.chunks(
        Kind.USAGE, ["time", "duration", "who", "cpu_us"], int(edges[0]), int(edges[-1])
    ):
        taken += totals_between(edges, rows.end - 1, rows.cpu_us * 1000 * np.isin(rows.who, programs))
    work = totals_between(edges, rounds.ends - 1, rounds.total("work")) / lengths
    crowded = (work > 0) & (work < np.median(work) / 2) & (taken / lengths > cpus / 2)
    return int(lengths[crowded].sum()) / SECOND
