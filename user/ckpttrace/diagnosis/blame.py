"""Share out the seconds that each stall lost among the things that its clients waited for.

1. Wait events say what kind of wait grew. One that usually follows from another, as a row lock does
   from a slow commit, counts with that other if the trace shows it. A table lock does only if its
   holder queued behind the checkpoint or another program.
2. The trace says what the slow calls of that kind were waiting for, instant by instant.
3. Nothing is blamed for more seconds than it was seen to hold a call up.
4. A party is cleared if its load was no heavier than what the disk takes in its stride. The disk was
   then slow for reasons that the trace cannot show, as on a shared host.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.case import Case, periods_of
from ckpttrace.diagnosis.types import Period
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.holdups import Held, Holdup, Victim
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.queues import Party
from ckpttrace.postgres.waits.strain import Strain, cost
from ckpttrace.trace.table import Bools, Floats

# Not I/O of any party's: the kernel's sleep, a new WAL segment, an idle disk, and what only SQL shows.
Wait = Party | Literal["throttled", "filling", "unsent", "event"]

_VICTIMS = {Victim.COMMIT: wait_events.WAL, Victim.WRITE: wait_events.WRITES, Victim.READ: wait_events.READS}
_OTHERS = [Party.CHECKPOINT, Party.FSYNC, Party.NEIGHBOUR]
_WHO = {
    Victim.COMMIT: "WAL writes and flushes",
    Victim.WRITE: "the clients' own writes",
    Victim.READ: "the clients' reads",
}

_SOMEONE = 0.3
_MINOR = 0.15
# No storage in use serves a request more slowly than this, or fewer bytes than this in a second.
_SLOWEST_REQUEST_S, _SLOWEST_BYTES_PER_S = 0.05, 500_000


@dataclass(frozen=True, kw_only=True)
class Blame:
    """One thing that clients waited for in one stall, during the `ticks` of a recording.

    `held_s` is for how long it was seen to hold them up. A party is `heavy` unless rule 4 clears it.
    `events` are the wait events that grew, in mean numbers of clients.
    """

    case: Case
    seen: Observed
    holdup: Holdup
    victim: Victim | None
    wait: Wait
    ticks: Bools
    lost_s: float
    held_s: float
    heavy: bool
    strain: Strain | None
    events: dict[str, float]

    @property
    def periods(self) -> list[Period]:
        return periods_of(self.seen, self.ticks)

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return self.case.during(self.periods)

    @property
    def seconds(self) -> float:
        return float(self.seen.ticks.seconds[self.ticks].sum())

    @property
    def proven(self) -> bool:
        """Whether traced waits cover most of what these ticks lost."""
        covered = self.held_s >= self.seen.stalls.lost[self.ticks].sum() / 2
        return bool(covered) and self.seen.sampled and not self.holdup.events_lost

    @property
    def disk(self) -> str:
        disks = self.seen.disks[self.victim] if self.victim else []
        return units.listing([disk.name for disk in disks]) or "the disk"

    def behind(self, *parties: Party) -> Strain | None:
        """The load, if the wait was for one of `parties` and nothing clears it."""
        return self.strain if self.heavy and self.wait in parties else None

    def waited(self, what: str) -> str:
        """The sentence that every explanation starts from."""
        who = _WHO[self.victim] if self.victim else "clients"
        held = units.duration(min(self.held_s, self.seconds))
        return f"For {held} of a stall of {units.duration(self.seconds)}, {who} {what}."


def blames(case: Case, seen: Observed, holdup: Holdup) -> Iterator[Blame]:
    """Leaves out whatever explains only a minor part of the stall."""
    lost, span = seen.stalls.lost[holdup.ticks], holdup.ticks
    usual = seen.usual_events
    grown = [_grown(seen, tick, usual) for tick in range(span.start, span.stop)]
    shares = [_shares(seen, holdup, at, events) for at, events in enumerate(grown)]

    def blame(victim: Victim | None, wait: Wait, owed: Floats, held: Floats) -> Iterator[Blame]:
        if owed.sum() >= _MINOR * lost.sum() > 0:
            ticks = np.zeros(len(seen.ticks), np.bool_)
            ticks[span] = owed >= _MINOR * owed.max()
            strain = holdup.held[victim].strains.get(wait) if victim and isinstance(wait, Party) else None
            events: dict[str, float] = defaultdict(float)
            for at in np.flatnonzero(ticks[span]).tolist():
                for name, backends in grown[at].items():
                    events[name] += backends / int(ticks.sum())
            yield Blame(
                case=case,
                seen=seen,
                holdup=holdup,
                victim=victim,
                wait=wait,
                ticks=ticks,
                lost_s=float(owed.sum()),
                held_s=float(held.sum()),
                heavy=bool(victim and strain and _heavy(seen, victim, Party(int(wait)), strain, span)),
                strain=strain,
                events=dict(sorted(events.items(), key=lambda pair: -pair[1])),
            )

    for victim, held in holdup.held.items():
        owed = np.minimum(lost * [share.get(victim, 0) for share in shares], held.total)
        for wait, seconds in parts(held).items():
            yield from blame(victim, wait, owed * seconds / np.maximum(held.total, 1e-9), seconds)
    rest = np.array([share.get(None, 0) for share in shares])
    yield from blame(None, "event", lost * rest, seen.ticks.seconds[span] * rest)


def parts(held: Held) -> dict[Wait, Floats]:
    found: dict[Wait, Floats] = {"throttled": held.throttled, "filling": held.filling, "unsent": held.unsent}
    return found | {party: held.behind[:, party] for party in Party}


def _grown(seen: Observed, tick: int, usual: dict[str, float]) -> dict[str, float]:
    """The clients in each wait beyond those whom the little work that was done accounts for."""
    done = float(seen.ticks.progress[tick]) / (seen.stalls.usual or 1)
    beyond = {name: n - usual.get(name, 0) * done for name, n in seen.ticks.events[tick].items()}
    return {name: n for name, n in beyond.items() if n > 0 and (":" in name or name == wait_events.RUNNING)}


def _shares(seen: Observed, holdup: Holdup, at: int, events: dict[str, float]) -> dict[Victim | None, float]:
    """How one tick's loss divides. None stands for waits that have nothing to do with storage."""
    seconds = seen.ticks.seconds[holdup.ticks][at]
    covered = {victim: float(held.total[at] / seconds) for victim, held in holdup.held.items()}
    weights: dict[Victim | None, float] = {}
    for victim, prefixes in _VICTIMS.items():
        clients = sum(n for name, n in events.items() if wait_events.is_in(name, prefixes))
        if (clients >= _SOMEONE or not seen.sampled) and covered[victim] >= _MINOR:
            weights[victim] = clients if seen.sampled else covered[victim]
    # Whoever rewrites a table keeps storage busy, but it is the lock that stops the others.
    locked_out = sum(n for name, n in events.items() if wait_events.is_in(name, wait_events.TABLE_LOCKS))
    if locked_out > sum(weights.values()) and not any(
        victim and holdup.held[victim].behind[at, _OTHERS].sum() >= seconds / 2 for victim in weights
    ):
        return {None: 1.0}
    # Whoever waits for storage may hold any lock meanwhile. Waiting for a standby follows from nothing here.
    following = any(victim and covered[victim] >= 0.5 for victim in weights)
    weights[None] = sum(
        n
        for name, n in events.items()
        if wait_events.is_in(name, wait_events.OTHER_SESSIONS)
        and not (following and wait_events.is_in(name, wait_events.LOCKS))
    )
    whole = sum(weights.values()) + events.get(wait_events.RUNNING, 0)
    return {key: weight / whole for key, weight in weights.items() if weight}


def _heavy(seen: Observed, victim: Victim, party: Party, strain: Strain, span: slice) -> bool:
    load, seconds, calm = seen.loads[victim], seen.ticks.seconds, seen.stalls.calm
    # Writes that a cache flush pays for may be done just before the stall, and queued ones just after.
    near = slice(max(span.start - 1, 0), span.stop + 1)
    requests, size = load.requests[:, party] / seconds, load.bytes[:, party] / seconds
    work = cost(requests, size)
    most_requests, most_bytes = (
        max(strain.requests, requests[near].sum()),
        max(strain.bytes, size[near].sum()),
    )
    if strain.device_s > most_requests * _SLOWEST_REQUEST_S + most_bytes / _SLOWEST_BYTES_PER_S:
        return False
    if not calm.any():
        return True
    peak = max(work[near].max(), cost(strain.requests, strain.bytes) / seconds[span].sum())
    # The mean, since whatever held a steady writer up also makes it catch up afterwards.
    if np.sum(work[calm] >= 2 / 3 * work[near].mean()) >= 2 and strain.requests <= 2 * requests[near].sum():
        return False
    # A disk that seeks does less than usual under load, but it keeps completing the party's requests.
    steady = (
        strain.serving_s >= strain.device_s / 2 and strain.requests >= strain.serving_s / _SLOWEST_REQUEST_S
    )
    sent = np.delete(cost(load.requests, load.bytes), Party.CACHE_FLUSH, axis=1).sum(axis=1) / seconds
    usual_bytes = np.median((load.bytes.sum(axis=1) / seconds)[calm])
    return bool(steady or peak >= np.median(sent[calm]) / 2 or size[near].max() >= usual_bytes)
