"""Divide the seconds that each stall lost among the things that its clients waited for.

1. Wait events say which kind of wait grew. A wait that usually follows from another, as a row lock does from
   a slow commit, counts with that other wait if the trace shows it. A table lock does so only if its holder
   queued behind the checkpoint or another program.
2. The trace says what the slow calls of that kind were waiting for, instant by instant.
3. Nothing is charged more seconds than it was seen to block a call.
4. A source of I/O is cleared if its load was no heavier than the disk handles without stalls. The disk was
   then slow for reasons that the trace cannot show, as on a shared host.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.facts import Facts, periods_of
from ckpttrace.diagnosis.types import Period
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.disk_usage import DiskUsage, cost
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.stall_details import BlockedTime, ClientIo, StallDetail
from ckpttrace.trace.table import Bools, Floats

# What clients waited for: a source's requests, dirty throttling, a new WAL segment, a call whose disk was
# idle, or a wait event that only SQL shows.
Wait = IoSource | Literal["throttled", "filling", "unsent", "event"]

_EVENTS_OF = {
    ClientIo.COMMIT: wait_events.WAL,
    ClientIo.WRITE: wait_events.WRITES,
    ClientIo.READ: wait_events.READS,
}
_OTHERS = [IoSource.CHECKPOINT, IoSource.FSYNC, IoSource.NEIGHBOUR]
_WHO = {
    ClientIo.COMMIT: "WAL writes and flushes",
    ClientIo.WRITE: "the clients' own writes",
    ClientIo.READ: "the clients' reads",
}

_SOMEONE = 0.3
_MINOR = 0.15
# No storage in use serves a request more slowly than this, or fewer bytes than this in a second.
_SLOWEST_REQUEST_S, _SLOWEST_BYTES_PER_S = 0.05, 500_000


@dataclass(frozen=True, kw_only=True)
class Delay:
    """One thing that clients waited for in one stall, during some `samples` of a recording.

    `lost_s` is its part of the lost progress, and `held_s` is how long it was seen to block them. A source of
    I/O is `heavy` unless rule 4 clears it. `events` are the wait events that grew, in mean numbers of
    clients.
    """

    facts: Facts
    seen: Observed
    detail: StallDetail
    operation: ClientIo | None
    wait: Wait
    samples: Bools
    lost_s: float
    held_s: float
    heavy: bool
    usage: DiskUsage | None
    events: dict[str, float]

    @property
    def periods(self) -> list[Period]:
        return periods_of(self.seen, self.samples)

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return self.facts.during(self.periods)

    @property
    def seconds(self) -> float:
        return float(self.seen.samples.seconds[self.samples].sum())

    @property
    def proven(self) -> bool:
        """Whether traced waits cover at least half of what these samples lost, with nothing missed."""
        covered = self.held_s >= self.seen.stalls.lost[self.samples].sum() / 2
        return bool(covered) and self.seen.sampled and not self.detail.events_lost

    @property
    def disk(self) -> str:
        disks = self.seen.disks[self.operation] if self.operation else []
        return units.listing([disk.name for disk in disks]) or "the disk"

    def behind(self, *sources: IoSource) -> DiskUsage | None:
        """The source's use of the disk, if the wait was for one of `sources` and rule 4 does not clear it."""
        return self.usage if self.heavy and self.wait in sources else None

    def waited(self, what: str) -> str:
        """The sentence that every explanation starts from."""
        who = _WHO[self.operation] if self.operation else "clients"
        held = units.duration(min(self.held_s, self.seconds))
        return f"For {held} of a stall of {units.duration(self.seconds)}, {who} {what}."


def find_delays(facts: Facts, seen: Observed, detail: StallDetail) -> Iterator[Delay]:
    """The delays of one stall, leaving out those that explain only a minor part of it."""
    lost, span = seen.stalls.lost[detail.samples], detail.samples
    usual = seen.usual_events
    grown = [_grown(seen, sample, usual) for sample in range(span.start, span.stop)]
    shares = [_shares(seen, detail, at, events) for at, events in enumerate(grown)]

    def delay(operation: ClientIo | None, wait: Wait, owed: Floats, held: Floats) -> Iterator[Delay]:
        if owed.sum() >= _MINOR * lost.sum() > 0:
            samples = np.zeros(len(seen.samples), np.bool_)
            samples[span] = owed >= _MINOR * owed.max()
            usage = (
                detail.held[operation].usage_by_source.get(wait)
                if operation and isinstance(wait, IoSource)
                else None
            )
            events: dict[str, float] = defaultdict(float)
            for at in np.flatnonzero(samples[span]).tolist():
                for name, backends in grown[at].items():
                    events[name] += backends / int(samples.sum())
            yield Delay(
                facts=facts,
                seen=seen,
                detail=detail,
                operation=operation,
                wait=wait,
                samples=samples,
                lost_s=float(owed.sum()),
                held_s=float(held.sum()),
                heavy=bool(operation and usage and _heavy(seen, operation, IoSource(int(wait)), usage, span)),
                usage=usage,
                events=dict(sorted(events.items(), key=lambda pair: -pair[1])),
            )

    for operation, held in detail.held.items():
        owed = np.minimum(lost * [share.get(operation, 0) for share in shares], held.total)
        for wait, seconds in parts(held).items():
            yield from delay(operation, wait, owed * seconds / np.maximum(held.total, 1e-9), seconds)
    rest = np.array([share.get(None, 0) for share in shares])
    yield from delay(None, "event", lost * rest, seen.samples.seconds[span] * rest)


def parts(held: BlockedTime) -> dict[Wait, Floats]:
    found: dict[Wait, Floats] = {"throttled": held.throttled, "filling": held.filling, "unsent": held.unsent}
    return found | {source: held.behind[:, source] for source in IoSource}


def _grown(seen: Observed, sample: int, usual: dict[str, float]) -> dict[str, float]:
    """The clients in each wait event beyond the number that is usual for the progress made in a sample."""
    done = float(seen.samples.progress[sample]) / (seen.stalls.usual or 1)
    beyond = {name: n - usual.get(name, 0) * done for name, n in seen.samples.events[sample].items()}
    return {name: n for name, n in beyond.items() if n > 0 and (":" in name or name == wait_events.RUNNING)}


def _shares(
    seen: Observed, detail: StallDetail, at: int, events: dict[str, float]
) -> dict[ClientIo | None, float]:
    """How one sample's lost progress divides among kinds of client I/O. The key None is for other waits."""
    seconds = seen.samples.seconds[detail.samples][at]
    covered = {operation: float(held.total[at] / seconds) for operation, held in detail.held.items()}
    weights: dict[ClientIo | None, float] = {}
    for operation, prefixes in _EVENTS_OF.items():
        clients = sum(n for name, n in events.items() if wait_events.is_in(name, prefixes))
        if (clients >= _SOMEONE or not seen.sampled) and covered[operation] >= _MINOR:
            weights[operation] = clients if seen.sampled else covered[operation]
    # A session that rewrites a table keeps storage busy, but it is its lock that stops the others.
    locked_out = sum(n for name, n in events.items() if wait_events.is_in(name, wait_events.TABLE_LOCKS))
    if locked_out > sum(weights.values()) and not any(
        operation and detail.held[operation].behind[at, _OTHERS].sum() >= seconds / 2 for operation in weights
    ):
        return {None: 1.0}
    # A session that waits for storage may hold any lock meanwhile, so lock waits then count with storage.
    # Waits for a standby never do.
    following = any(operation and covered[operation] >= 0.5 for operation in weights)
    weights[None] = sum(
        n
        for name, n in events.items()
        if wait_events.is_in(name, wait_events.OTHER_SESSIONS)
        and not (following and wait_events.is_in(name, wait_events.LOCKS))
    )
    whole = sum(weights.values()) + events.get(wait_events.RUNNING, 0)
    return {key: weight / whole for key, weight in weights.items() if weight}


def _heavy(seen: Observed, operation: ClientIo, source: IoSource, usage: DiskUsage, span: slice) -> bool:
    """Whether a source's load was heavy enough to explain the wait. This is rule 4."""
    load, seconds, calm = seen.loads[operation], seen.samples.seconds, seen.stalls.calm
    # Writes that a cache flush pays for may be done just before the stall, and queued ones just after.
    near = slice(max(span.start - 1, 0), span.stop + 1)
    requests, size = load.requests[:, source] / seconds, load.bytes[:, source] / seconds
    work = cost(requests, size)
    most_requests, most_bytes = (
        max(usage.requests, requests[near].sum()),
        max(usage.bytes, size[near].sum()),
    )
    if usage.device_s > most_requests * _SLOWEST_REQUEST_S + most_bytes / _SLOWEST_BYTES_PER_S:
        return False
    if not calm.any():
        return True
    peak = max(work[near].max(), cost(usage.requests, usage.bytes) / seconds[span].sum())
    # The source is cleared if it worked about as hard in calm samples. Its mean is compared, not its peak,
    # because a steady writer that was held up catches up in a burst.
    if np.sum(work[calm] >= 2 / 3 * work[near].mean()) >= 2 and usage.requests <= 2 * requests[near].sum():
        return False
    # A disk that seeks does less than usual under load, but it keeps completing the source's requests.
    steady = usage.serving_s >= usage.device_s / 2 and usage.requests >= usage.serving_s / _SLOWEST_REQUEST_S
    sent = np.delete(cost(load.requests, load.bytes), IoSource.CACHE_FLUSH, axis=1).sum(axis=1) / seconds
    usual_bytes = np.median((load.bytes.sum(axis=1) / seconds)[calm])
    return bool(steady or peak >= np.median(sent[calm]) / 2 or size[near].max() >= usual_bytes)
