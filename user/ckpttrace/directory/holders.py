"""Follow a waiter's stall to whoever held it up. Naming causes is left to diagnosis/."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ckpttrace.directory.calls import DirectoryCalls
from ckpttrace.directory.disk_load import DiskLoad, DiskLoads, Program
from ckpttrace.directory.names import path_of, pid_of
from ckpttrace.directory.waits import Wait, Waiter, Waiters, waits_beside_calls, waits_in_calls
from ckpttrace.kernel import sleeps
from ckpttrace.kernel.calls import call_name
from ckpttrace.kernel.intervals import Intervals
from ckpttrace.kernel.stalls import Victim, split_stalls, stall_of
from ckpttrace.kernel.usage import NOBODY, Use, stolen, used
from ckpttrace.trace.kinds import Kind, Role
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND

# These bound the time that a long recording takes. A longer stall is judged by its middle, and past the limit
# the smallest are left unexplained.
_LONGEST_WINDOW, _MOST_EXAMINED = 20 * SECOND, 200
_CALM_WINDOW = 5 * SECOND
# Someone caused a shortage of CPU if their use grew by this share of all that was used.
_CPU_SHARE = 0.25

Span = tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class Hold:
    """One waiter's part in one stall. `threads` waited for `waited_s` in all, mostly in one `call` on `path`.

    `kernel` is the commonest reason of their sleeps, which had this `stack`. `user` froze the filesystem or
    took the CPUs or the memory. `load` is what the disk had before it, if that is what they waited for.
    """

    kind: Literal["frozen", "cpu", "quota", "memory", "disk", "unexamined"]
    waiter: Waiter
    start: int
    end: int
    lost_s: float
    waited_s: float
    threads: int = 0
    pid: int | None = None
    call: str | None = None
    path: str | None = None
    longest_s: float | None = None
    kernel: str | None = None
    stack: tuple[str, ...] = ()
    user: Program | None = None
    load: DiskLoad | None = None
    lossy: bool = False


def find_holds(calls: DirectoryCalls, waiters: Waiters, stalled: Table, writer: Ints) -> list[Hold]:
    """The holds in the rows of `Waiters.stalls`, in order of time. `writer` is as in FileSums."""
    stalls = [stall_of(rows) for rows in split_stalls(stalled)]
    victims = sorted((pair for stall in stalls for pair in stall.victims.items()), key=lambda p: -p[1].lost_s)
    every = Intervals.from_pairs((stall.start, stall.end) for stall in stalls)
    loads, holds = DiskLoads(calls, writer), []
    for rank, (who, victim) in enumerate(victims):
        start, end = (
            max(int(victim.times.starts.min()), calls.start),
            min(int(victim.times.ends.max()), calls.end),
        )
        hold = Hold(
            kind="unexamined",
            waiter=waiters.named[who],
            start=start,
            end=end,
            lost_s=min(victim.lost_s, (end - start) / SECOND),
            waited_s=victim.held_s,
        )
        if rank >= _MOST_EXAMINED:
            holds.append(hold)
        elif examined := _examine(calls, waiters, loads, hold, victim, _calm_beside(calls, every, start)):
            holds.append(examined)
    return sorted(holds, key=lambda hold: hold.start)


def _calm_beside(calls: DirectoryCalls, stalls: Intervals, time: int) -> Span | None:
    """The nearest second or more with no stall, the one before `time` first."""
    gaps = zip([calls.start, *stalls.ends.tolist()], [*stalls.starts.tolist(), calls.end], strict=True)
    calm = [(start, end) for start, end in gaps if end - start >= SECOND]
    before = [(max(start, end - _CALM_WINDOW), end) for start, end in calm if end <= time]
    return before[-1] if before else next(((s, min(e, s + _CALM_WINDOW)) for s, e in calm), None)


def _examine(
    calls: DirectoryCalls, waiters: Waiters, loads: DiskLoads, hold: Hold, victim: Victim, calm: Span | None
) -> Hold | None:
    """None if the threads only queued for a CPU behind each other, or were no writers."""
    trace, margin = calls.trace, max(hold.end - hold.start - _LONGEST_WINDOW, 0) // 2
    window = start, end = hold.start + margin, hold.end - margin
    in_calls = [*map(waits_in_calls, calls.chunks(start, end)), waits_in_calls(calls.unreturned)]
    waits = Table.join([waits_beside_calls(trace, start, end), *(rows[rows.waited > 0] for rows in in_calls)])
    who = waiters.of(trace, waits)
    waits = waits[(who == waiters.named.index(hold.waiter)) & (waits.end > start) & (waits.time < end)]
    if not len(waits):
        return hold
    samples = trace.table(Kind.WAIT, start=start, end=end, where=lambda rows: np.isin(rows.pid, waits.tid))
    samples = samples[Intervals.of(waits).hold(samples.end - 1)]
    stacks = Counter(
        (status, trace.labels.get(s, NOBODY).stack) for status, s in samples.rows("status", "stack")
    )
    reasons = Counter(sleeps.reason(*pair) for pair in stacks.elements())
    kernel, count = next(iter(reasons.most_common(1)), (None, 0))
    worst = waits[waits.waited.argmax(keepdims=True)]
    call, pids = int(worst.call[0]), {pid_of(trace, tid) for tid in np.unique(waits.tid).tolist()}
    hold = replace(
        hold,
        threads=len(np.unique(waits.tid)),
        pid=min(pids) if len(pids) == 1 else None,
        call=call_name(call) if call else None,
        path=path_of(trace, int(worst.file[0])) if call else None,
        longest_s=int(worst.duration[0]) / SECOND if call else None,
        kernel=sleeps.THROTTLED if hold.waiter.wait == Wait.THROTTLED else kernel,
        stack=next((pair[1] for pair, _ in stacks.most_common() if sleeps.reason(*pair) == kernel), ()),
        lossy=len(trace.table(Kind.LOSS, start=start, end=end)) > 0,
    )
    mostly = kernel if 2 * count > len(samples) else None
    if mostly == sleeps.FROZEN:
        # The program that thaws a filesystem wakes one sleeper, and each of those the next.
        wakes = trace.table(Kind.WAKE, start=start, end=hold.end)
        wakers = (
            (trace.labels.get(w, NOBODY), pid, n) for w, pid, n in wakes.rows("who", "waker", "duration")
        )
        return replace(hold, kind="frozen", user=_largest([u for u in wakers if u[0].role == Role.NEIGHBOUR]))
    if mostly in (sleeps.RECLAIM, sleeps.SWAP):
        user = _largest(used(trace, "resident", start, end))
        return replace(hold, kind="memory", user=user if user and user.share > 0.5 else None)
    if mostly == sleeps.QUOTA:
        return replace(hold, kind="quota")
    if 2 * waits.delay.sum() > waits.waited.sum():
        hog = _cpu_hog(calls, window, calm, pids)
        return hog and replace(hold, kind="cpu", user=hog)
    load = loads.behind(waits, victim, pids, window, calm, streaming=hold.kernel == sleeps.THROTTLED)
    # A program that wrote nothing here is traced for its sync alone, which also waits for other files.
    caller = trace.tasks.get(int(worst.tid[0]))
    if caller and caller.role == Role.NEIGHBOUR and not (load.heavy and load.path):
        return None
    return replace(hold, kind="disk", load=load)


def _cpu_hog(calls: DirectoryCalls, window: Span, calm: Span | None, own: set[int]) -> Program | None:
    """The other program whose use of the CPUs grew most. Its share is that of the growth."""

    def cpus(start: int, end: int) -> list[Use]:
        uses = [*used(calls.trace, "cpu_us", start, end), *stolen(calls.trace, start, end)]
        return [(who, pid, microseconds * 1000 / (end - start)) for who, pid, microseconds in uses]

    during = cpus(*window)
    changes = [*during, *((who, pid, -amount) for who, pid, amount in (cpus(*calm) if calm else ()))]
    others = [use for use in changes if use[1] not in own and use[0].role != Role.KERNEL]
    hog = _largest(others, sum(amount for _, _, amount in during))
    return hog if hog and hog.share >= _CPU_SHARE else None


def _largest(uses: list[Use], whole: float | None = None) -> Program | None:
    """The program that used most, with its pid if one process used most of that."""
    by_name, by_pid = Counter[str](), Counter[tuple[str, int]]()
    for who, pid, amount in uses:
        by_name.update({who.name or "unknown": amount})
        by_pid.update({(who.name or "unknown", pid): amount})
    name, amount = next(iter(by_name.most_common(1)), ("", 0))
    if amount <= 0:
        return None
    pid = next((pid for (own, pid), part in by_pid.items() if own == name and part > amount / 2), 0)
    return Program(name, pid or None, share=amount / (whole or by_name.total()))
