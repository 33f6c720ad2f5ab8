"""Short rounds of time, and how much each application waited and worked in each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import firsts, positions
from ckpttrace.trace.table import Floats, Ints, Table
from ckpttrace.units import SECOND

SUMS = ("held", "stuck", "active", "work", "steps", "failures", "sessions")


@dataclass(frozen=True)
class Rounds:
    """The rounds, which do not overlap, and what each application did in them.

    An application is any group of sessions or threads. `sums` has rows of `time` (a round's
    end), `who` and the SUMS, any number for each pair. `held`, `stuck` and `active` are nanoseconds summed
    over sessions. `work` is their CPU time, or else their progress. `spare_work` a second is too little to
    make anyone queue.
    """

    starts: Ints
    ends: Ints
    sums: Table
    spare_work: float = 0

    @property
    def seconds(self) -> Floats:
        return (self.ends - self.starts) / SECOND

    def total(self, name: str) -> Floats:
        """One of the SUMS in each round, over all applications."""
        at = positions(self.sums.time, self.ends)
        return np.bincount(at + 1, self.sums.columns[name], len(self.ends) + 1).astype(np.float64)[1:]

    def applications(self) -> Iterator[tuple[int, slice, dict[str, Floats]]]:
        """Each application's label, the rounds from its first to its last, and its SUMS in those."""
        at = positions(self.sums.time, self.ends)
        order = np.flatnonzero(at >= 0)
        order = order[np.argsort(self.sums.who[order], kind="stable")]
        for rows in np.split(order, np.flatnonzero(firsts(self.sums.who[order])))[1:]:
            first = int(at[rows].min())
            sums = {name: np.bincount(at[rows] - first, self.sums.columns[name][rows]) for name in SUMS}
            yield int(self.sums.who[rows[0]]), slice(first, first + len(sums["held"])), sums  # type: ignore[misc]
