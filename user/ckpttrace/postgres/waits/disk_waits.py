"""Continue the chains that end at a disk: whose load was it, and was that heavy enough to be the reason?"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel import sleeps
from ckpttrace.kernel.arrays import among
from ckpttrace.kernel.calls import is_write
from ckpttrace.kernel.disk_usage import (
    DIRTIED_WITHIN,
    FLUSHED_WITHIN,
    OVERTAKING,
    DiskUsage,
    cost,
    hung,
    measure_usage,
)
from ckpttrace.kernel.usage import dirtiers, used
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.waits.chains import WaitChain
from ckpttrace.postgres.waits.context import Context
from ckpttrace.postgres.waits.io_sources import ClientIo, IoSource
from ckpttrace.postgres.waits.users import User, by_task, users
from ckpttrace.trace.kinds import Kind, Owner, Role, Span
from ckpttrace.trace.table import Bools, Table
from ckpttrace.units import SECOND

# Heavy loads explain the waiting if they have this share of it. The rest is the waiters' own requests.
_ENOUGH = 1 / 3
_OF_WAL = (IoSource.WAL, IoSource.SEGMENTS)


@dataclass(frozen=True, kw_only=True)
class DiskWait:
    """A wait for the disks of one `operation`, behind the requests of a `source`, or of none.

    The source is `heavy` if its load explains the wait, and `only_then` if calm seconds had next to none of
    it. `user` is the one program or session that made most of that load. The kernel may have `throttled` the
    waiter at its dirty limit.
    """

    operation: ClientIo
    throttled: bool
    usage: DiskUsage | None = None
    heavy: bool = False
    only_then: bool = False
    user: User | None = None

    @property
    def source(self) -> IoSource | None:
        return IoSource(self.usage.source) if self.usage else None

    @property
    def slow_disk(self) -> bool:
        """Whether the disk itself was slow. Behind someone else's load, that takes more than a long wait."""
        own = (IoSource.WAL, IoSource.JOURNAL, IoSource.CACHE_FLUSH)
        return bool(self.usage and not self.usage.ceiling and (self.source in own or hung(self.usage.rows)))


def disk_waits(
    context: Context, chains: list[WaitChain], window: tuple[int, int], victim: int, calm: bool
) -> Iterator[tuple[list[WaitChain], float, DiskWait]]:
    """Groups of chains, a share of their time, and what that went to.

    `victim` is the label of the application that waited most. A `calm` window has none to compare with.
    """
    groups: dict[tuple[ClientIo, bool], list[WaitChain]] = defaultdict(list)
    for chain in chains:
        groups[_operation(chain.last.event), chain.last.kernel == sleeps.THROTTLED].append(chain)
    requests = context.requests(window[0] - FLUSHED_WITHIN, window[1])
    for (operation, throttled), own in groups.items():
        times, which = np.unique([chain.time for chain in own], return_inverse=True)
        weights = np.bincount(which, [chain.lost_s for chain in own]).astype(np.float64)
        too_fast = _typical_call(context, operation, window) / OVERTAKING
        on_disks = requests[among(requests.disk, context.disks[operation])]
        usages = {
            IoSource(n): u for n, u in measure_usage(on_disks, times, weights, window, too_fast).items()
        }
        heavy = {s: u for s, u in usages.items() if _heavy(context, operation, s, usages, window, calm)}
        if sum(usage.share for usage in heavy.values()) < _ENOUGH:
            busy = sum(usage.share for usage in usages.values()) >= _ENOUGH
            largest = max(usages.values(), key=lambda usage: usage.share) if busy else None
            yield own, 1, DiskWait(operation=operation, throttled=throttled, usage=largest)
            continue
        # The journal only records what the others do.
        heavy = {source: usage for source, usage in heavy.items() if source != IoSource.JOURNAL} or heavy
        for source, usage in heavy.items():
            level = np.mean(context.work(operation, source)[context.calm]) if context.calm.any() else np.inf
            wait = DiskWait(
                operation=operation,
                throttled=throttled,
                usage=usage,
                heavy=True,
                only_then=bool(level < context.work_during(operation, usage, window) / OVERTAKING),
                user=_user(context, source, usage, window, victim),
            )
            yield own, usage.share / sum(each.share for each in heavy.values()), wait


def _operation(event: str) -> ClientIo:
    if wait_events.is_in(event, (*wait_events.WAL_WRITES, *wait_events.WAL_LOCKS)):
        return ClientIo.COMMIT
    return ClientIo.READ if wait_events.is_in(event, wait_events.READS) else ClientIo.WRITE


def _typical_call(context: Context, operation: ClientIo, window: tuple[int, int]) -> float:
    """The length of the clients' call that was under way at a typical instant. Reads are not traced."""
    calls = context.calls(*window)
    on_wal = calls.owner == Owner.WAL
    chosen = on_wal if operation is ClientIo.COMMIT else ~on_wal & (operation is ClientIo.WRITE)
    lengths = np.sort(calls.duration[chosen & (calls.role != Role.CHECKPOINTER)]).clip(0)
    return float(lengths[np.searchsorted(lengths.cumsum(), lengths.sum() / 2)]) if len(lengths) else 0


def _heavy(
    context: Context,
    operation: ClientIo,
    source: IoSource,
    usages: dict[IoSource, DiskUsage],
    window: tuple[int, int],
    calm: bool,
) -> bool:
    """Whether a load explains a wait. If none does, the disk was slow for reasons that no trace shows."""
    usage, seconds = usages[source], (window[1] - window[0]) / SECOND
    if usage.too_slow:
        return False
    if calm or not context.calm.any():
        return source != IoSource.WAL
    work, during = context.work(operation, source), context.work_during(operation, usage, window)
    # Clients always write WAL, so it is no load unless they wrote twice as much as in calm seconds.
    if source == IoSource.WAL and during / 2 <= np.median(work[context.calm]):
        return False
    # A source is cleared if the seconds in which it worked about as hard were mostly calm.
    as_hard = work >= during / 2
    if (as_hard & context.calm).sum() > max((as_hard & context.stalled).sum(), 1):
        return False
    # So is any if the disk did under half of its usual work, both in requests and in bytes.
    load, lengths = context.loads[operation], context.sample_seconds[context.calm]
    usual = [
        np.delete(each[context.calm], IoSource.CACHE_FLUSH, 1).sum() / lengths.sum()
        for each in (load.requests, load.bytes)
    ]
    done = [sum(each.requests for each in usages.values()), sum(each.bytes for each in usages.values())]
    return any(amount / seconds >= level / 2 for amount, level in zip(done, usual, strict=True))


def _user(
    context: Context, source: IoSource, usage: DiskUsage, window: tuple[int, int], victim: int
) -> User | None:
    """The program behind a neighbour's load, or the server process that made most of any other."""
    trace, rows, lately = context.trace, usage.rows, (window[0] - DIRTIED_WITHIN, window[1])
    if source == IoSource.NEIGHBOUR:
        spans = context.spans(*lately)
        tids = np.where(
            rows.role == Role.NEIGHBOUR, rows.tid, dirtiers(spans[spans.what == Span.DIRTIED], rows)
        )
        programs = users(by_task(trace, tids, cost(1, rows.bytes), *window))
        return next((user for user in programs if user.who.role == Role.NEIGHBOUR), None)
    if source in _OF_WAL:
        found = users(used(trace, "wal", window[0] - SECOND, window[1]))
    elif source in (IoSource.READS, IoSource.BACKENDS):
        found = users(by_task(trace, rows.tid, rows.bytes, *window))
    elif source == IoSource.FLUSHER:

        def wrote(calls: Table) -> Bools:
            return is_write(calls) & np.isin(calls.file, rows.file)

        calls = trace.table(Kind.CALL, ["tid", "call", "file", "result"], *lately, where=wrote)
        found = users(by_task(trace, calls.tid, calls.result, *lately))
    else:
        return None
    # The load is theirs only if they made a good part of what was sent, and are not simply all the clients.
    return next(
        (
            user
            for user in found[:1]
            if user.share > 0.5 and user.amount >= usage.bytes * _ENOUGH
            if user.who.role == Role.CHECKPOINTER
            or (user.is_session and (user.pid or user.who.label != victim))
        ),
        None,
    )
