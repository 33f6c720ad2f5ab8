"""Find stalls: the times in which an application waited far more for its work than it otherwise does.

Work is CPU time or progress, so larger requests and less demand leave the ratio of waiting to work as it was.
The usual ratio comes from the better of the seconds in which the application did as much work, with as many
sessions. More demand has no such seconds, and is no stall either. report, top and watch all use this.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ckpttrace.kernel.intervals import Intervals
from ckpttrace.kernel.rounds import Rounds
from ckpttrace.trace.table import Bools, Floats, Ints, Table
from ckpttrace.units import SECOND

# A stall has this many times the usual waiting for its work, as when half of the throughput is gone.
_SLOWER = 2
# And it has this many more clients waiting.
_SOMEONE = 0.5
# The usual ratio is the one under which this share of the work was done.
_BETTER = 0.25
# Seconds are alike if their work, or their sessions, are within this factor.
_ALIKE = 1.25
# Under this fraction of the spare work, which is a thousandth of a CPU, an application is doing none.
_NO_WORK = 250
# A pause is a standstill that loses this much. That is over two rounds, so no single late one is a pause.
_PAUSE_S, _STANDSTILL = 0.125, _SLOWER**2
# A slowdown loses about a second, with no calm this long in it. Unless its clients were stuck, it must also
# show in more rounds than chance would give.
_SLOWDOWN_S, _CALM_GAP, _FEWEST_ROUNDS = 1 - _PAUSE_S, 300_000_000, 10
# Work is failing if one statement in ten does, for a statement is about ten steps. A few are a typing slip.
_STEPS_A_FAILURE, _FEWEST_FAILURES = 100, 10


@dataclass(frozen=True)
class Victim:
    """An application that stalled at some `times`. It waited for `held_s`, where `usual_s` would be usual."""

    times: Intervals
    lost_s: float
    held_s: float
    usual_s: float
    failures: int


@dataclass(frozen=True)
class Stall:
    """`lost_s` is the time for which the worst hit of the `victims`, which are by label, got nothing done."""

    start: int
    end: int
    lost_s: float
    victims: dict[int, Victim]


def find_stalls(rounds: Rounds, slowest_usual: Mapping[int, float] | None = None) -> Table:
    """A row for each round in which an application stalled, in order of time.

    The columns are time, duration, who, failures, and in nanoseconds lost, held and usual. `slowest_usual`
    has, for some applications, the most waiting for a unit of work that can count as usual.
    """
    parts = [Table.empty(["time", "duration", "who", "lost", "held", "usual", "failures"])]
    for who, at, sums in rounds.applications():
        if sums["held"].sum() < _PAUSE_S * SECOND and sums["failures"].sum() < _FEWEST_FAILURES:
            continue
        starts, ends = rounds.starts[at], rounds.ends[at]
        second = (ends - ends[0] + int(ends[0] - starts[0]) // 2) // SECOND
        failing = _failing(second, sums)
        ratios = _usual_ratios(second, ends - starts, sums, failing, rounds.spare_work)
        usual = sums["work"] * np.minimum(ratios, (slowest_usual or {}).get(who, np.inf))[second]
        lost = np.minimum(sums["held"], ends - starts) * np.clip(
            1 - usual / np.maximum(sums["held"], 1), 0, 1
        )
        waiting = _waiting(starts, ends, sums, usual, lost)
        failing &= ~waiting
        columns = {"time": starts, "duration": ends - starts, "who": np.full(len(ends), who), "usual": usual}
        columns |= {"lost": np.where(failing, ends - starts, lost), "held": sums["held"] * waiting}
        columns["failures"] = sums["failures"] * (waiting | failing)
        parts.append(Table({k: v.astype(np.int64) for k, v in columns.items()})[waiting | failing])
    return Table.join(parts).in_time_order()


def split_stalls(rows: Table) -> list[Table]:
    """The rows of `find_stalls`, split wherever calm comes between them."""
    return [rows[run] for run in _joined(rows.time, np.maximum.accumulate(rows.end))]


def stall_of(rows: Table) -> Stall:
    """The stall that some rows of `find_stalls` make."""
    victims = {}
    for who in np.unique(rows.who).tolist():
        own = rows[rows.who == who]
        lost, held, usual = (int(own.columns[name].sum()) / SECOND for name in ("lost", "held", "usual"))
        victims[who] = Victim(Intervals.of(own), lost, held, usual, int(own.failures.sum()))
    _, first = np.unique(rows.time, return_index=True)
    lost_s = int(np.maximum.reduceat(rows.lost, first).sum()) / SECOND
    return Stall(int(rows.time[0]), int(rows.end.max()), lost_s, victims)


def runs(chosen: Bools) -> list[slice]:
    """The runs of consecutive true values."""
    borders = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return [slice(first, last) for first, last in zip(borders[::2], borders[1::2], strict=True)]


def _usual_ratios(
    second: Ints, durations: Ints, sums: dict[str, Floats], failing: Bools, spare: float
) -> Floats:
    """The usual waiting for a unit of work in each second. It is 0 if no work to speak of was ever done."""
    length = np.maximum(np.bincount(second, durations), 1)
    held, work = (np.bincount(second, sums[name]) / length * SECOND for name in ("held", "work"))
    sessions = np.maximum(np.bincount(second, sums["sessions"] * durations) / length, 1)
    order = np.flatnonzero((work > spare / _NO_WORK) & (np.bincount(second, failing) == 0))
    order = order[np.argsort(held[order] / work[order])]
    # Seconds that are alike get the same answer, so that a long recording takes no more passes.
    levels = np.floor(np.log([work + spare + 1, sessions]) / np.log(_ALIKE) * 2) / 2
    kinds, kind = np.unique(levels, axis=1, return_inverse=True)
    ratios = np.zeros(kinds.shape[1])
    for index, (its_work, its_sessions) in enumerate((_ALIKE**kinds - [[spare], [0]]).T):
        as_busy = (work[order] + spare) * _ALIKE >= its_work + spare
        # Sessions pile up in a stall, so seconds with fewer count too if they did far more work.
        crowded = (sessions[order] * _ALIKE >= its_sessions) | (work[order] >= _SLOWER * its_work)
        if len(alike := order[as_busy & crowded]):
            done = np.cumsum((work * length)[alike])
            better = alike[np.searchsorted(done, _BETTER * done[-1])]
            ratios[index] = held[better] / work[better]
    return ratios[kind.ravel()]


def _waiting(starts: Ints, ends: Ints, sums: dict[str, Floats], usual: Floats, lost: Floats) -> Bools:
    """The rounds of pauses and of slowdowns."""
    beyond, stuck = sums["held"] - _SOMEONE * (ends - starts), sums["stuck"] > 0
    found = np.zeros(len(ends), np.bool_)
    for run in runs(beyond > _STANDSTILL * usual):
        found[run] = lost[run].sum() >= _PAUSE_S * SECOND and stuck[run].any()
    excess = np.minimum(beyond - usual, sums["held"] - _SLOWER * usual)
    so_far, middles = np.append(0, np.cumsum(excess * ~found)), (starts + ends) // 2
    low, high = (np.searchsorted(middles, middles + side) for side in (-SECOND // 2, SECOND // 2))
    slow = np.flatnonzero(found | ((excess > 0) & (so_far[high] > so_far[low])))
    for own in (slow[run] for run in _joined(starts[slow], ends[slow])):
        whole = np.arange(own[0], own[-1] + 1)
        counted = whole if len(own) >= _FEWEST_ROUNDS else own[stuck[own]]
        found[whole] |= lost[counted].sum() >= _SLOWDOWN_S * SECOND
    return found


def _failing(second: Ints, sums: dict[str, Floats]) -> Bools:
    failures, steps = (np.bincount(second, sums[name]) for name in ("failures", "steps"))
    found = np.zeros(len(second), np.bool_)
    for run in runs((failures > 1) & (failures * _STEPS_A_FAILURE >= steps)):
        if failures[run].sum() >= _FEWEST_FAILURES:
            failed = np.flatnonzero((second >= run.start) & (second < run.stop) & (sums["failures"] > 0))
            found[failed[0] : failed[-1] + 1] = True
    return found


def _joined(starts: Ints, ends: Ints) -> list[slice]:
    """Runs of intervals, which are in order, that no calm separates."""
    borders = [0, *(np.flatnonzero(starts[1:] - ends[:-1] >= _CALM_GAP) + 1).tolist(), len(starts)]
    return [slice(*pair) for pair in pairwise(borders) if len(starts)]
