"""Divide a stall's lost time among those who held the clients up. Naming causes is left to diagnosis/."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ckpttrace.kernel import sleeps
from ckpttrace.kernel.stalls import Stall
from ckpttrace.kernel.usage import NOBODY, stolen, used
from ckpttrace.postgres.waits.chains import End, WaitChain, follow
from ckpttrace.postgres.waits.context import Context
from ckpttrace.postgres.waits.disk_waits import DiskWait, disk_waits
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.rounds import Process, WaitSource
from ckpttrace.postgres.waits.users import User, users
from ckpttrace.trace.kinds import Role, Status
from ckpttrace.units import SECOND

# These bound the time and memory that one stall takes. A longer one is judged by its middle.
_MOST_INSTANTS = 60
LONGEST_WINDOW = 20 * SECOND
# A holder with under this share of a stall is the queueing that follows any, and counts with the largest.
_MINOR = 0.2
# So does a wait for a disk with no heavy load, if someone held the clients up for this share of the stall.
_ENOUGH = 1 / 3
# Someone caused a shortage of CPU if their use grew by this share of all that was used.
_CPU_SHARE = 0.25
_OTHERS_WRITES = (IoSource.CHECKPOINT, IoSource.FSYNC, IoSource.NEIGHBOUR)


@dataclass(frozen=True, kw_only=True, eq=False)
class Hold:
    """The `chains` of one stall that have the same `kind` of end, and the same `user` behind it.

    The user holds the lock, froze the filesystem, or used the CPUs, the memory or the disk. `queued_s` is
    the part of the lost time that went to the queueing which followed.
    """

    kind: End
    start: int
    end: int
    lost_s: float
    chains: list[WaitChain] = field(default_factory=list)
    user: User | None = None
    disk: DiskWait | None = None
    failures: int = 0
    queued_s: float = 0

    @property
    def observed(self) -> bool:
        """Whether no link was inferred, in most of the chains, and they have most of the lost time."""
        inferred = _lost([chain for chain in self.chains if not chain.observed])
        return 2 * inferred < _lost(self.chains) and 2 * self.queued_s <= self.lost_s


class Examiner:
    """Examines the stalls of one recording. `calm` is a stretch with no stall, which shows what is usual."""

    def __init__(self, context: Context, source: WaitSource, calm: Stall | None) -> None:
        self._context, self._source, self._calm = context, source, calm
        self._usual: dict[End, float] = defaultdict(float)
        self._usual_cpu: dict[int, float] = {}
        # What holds clients up even then.
        self.standing = self.examine(calm) if calm else []
        if calm:
            chains = self._chains(calm)
            whole = _lost(chains)
            for chain in chains:
                self._usual[chain.end] += chain.lost_s / whole
            self._usual_cpu = {user.who.label: user.amount for user in self._cpu_users(*_window(calm))}

    def examine(self, stall: Stall) -> list[Hold]:
        """The holds, the largest first. Waiting for the work that one has asked for oneself is none."""
        chains, whole = self._chains(stall), Hold(kind="unknown", start=stall.start, end=stall.end, lost_s=0)
        by_end: dict[End, list[WaitChain]] = defaultdict(list)
        for chain in _without_holders(chains):
            by_end[chain.end].append(chain)
        holds = [
            hold
            for end, own in by_end.items()
            for found in self._holds(replace(whole, kind=end, lost_s=_lost(own), chains=own), stall)
            for hold in _by_table_holder(found)
        ]
        seen = {chain.victim.who.label for chain in chains}
        for who, victim in stall.victims.items():
            if failing := victim.failures and not victim.held_s:
                failed = Process(0, self._context.trace.labels.get(who, NOBODY), "error", 0, 0, True)
                chain = WaitChain(stall.start, [failed], True, victim.lost_s, victim.lost_s)
                holds.append(replace(whole, kind="failing", lost_s=victim.lost_s, chains=[chain]))
            holds += [replace(whole, lost_s=victim.lost_s)] * (who not in seen and not failing)
        holds = _merged([kept for hold in holds if (kept := _without_own(hold))], stall.lost_s)
        # Many sessions that connect or leave together make a short queue of their own, which nobody causes.
        if stall.end - stall.start < SECOND and holds and holds[0].kind == "turn":
            return []
        failures = sum(victim.failures for victim in stall.victims.values())
        return [replace(hold, failures=failures) for hold in holds]

    def _chains(self, stall: Stall) -> list[WaitChain]:
        """The victims' chains. Each victim's loss goes to the kinds of end that grew beyond the usual."""
        instants = self._source.processes(*_window(stall), _MOST_INSTANTS)
        every, found = [chain for pair in instants.items() for chain in follow(*pair)], []
        for who, victim in stall.victims.items():
            own = [chain for chain in every if chain.victim.who.label == who]
            inside = victim.times.hold(np.array([chain.time - 1 for chain in own], np.int64))
            own = [chain for chain, keep in zip(own, inside.tolist(), strict=True) if keep and chain.seconds]
            if not (victim.held_s and own):
                continue
            waited: dict[End, float] = defaultdict(float)
            scale = victim.held_s / sum(chain.seconds for chain in own)
            for chain in own:
                chain.seconds *= scale
                waited[chain.end] += chain.seconds
            grown = {end: max(s - victim.usual_s * self._usual[end], s / 1000) for end, s in waited.items()}
            for chain in own:
                chain.lost_s = (
                    victim.lost_s * chain.seconds / waited[chain.end] * grown[chain.end] / sum(grown.values())
                )
            found += [chain for chain in own if chain.lost_s]
        return found

    def _holds(self, hold: Hold, stall: Stall) -> Iterator[Hold]:
        trace, chains, window = self._context.trace, hold.chains, _window(stall)
        main_victim = max(stall.victims, key=lambda who: stall.victims[who].held_s)
        if hold.kind == "disk":
            for own, share, wait in disk_waits(
                self._context, chains, window, main_victim, stall is self._calm
            ):
                part = [replace(c, lost_s=c.lost_s * share, seconds=c.seconds * share) for c in own]
                found = replace(hold, lost_s=_lost(part), chains=part, user=wait.user, disk=wait)
                # The kernel's own threads carry requests too, as for dm-crypt, a loop device or a journal.
                delays = (
                    us for who, _, us in used(trace, "run_delay_us", *window) if who.role == Role.KERNEL
                )
                starved = not wait.heavy and sum(delays) / 1e6 >= found.lost_s / 2
                hog = self._cpu_hog(window, main_victim) if starved else None
                yield replace(found, kind="cpu", user=hog, disk=None) if hog else found
        elif hold.kind == "cpu":
            over_quota = _lost([chain for chain in chains if chain.last.kernel == sleeps.QUOTA])
            user = self._cpu_hog(window, main_victim)
            yield replace(hold, kind="cpu" if user or over_quota > hold.lost_s / 2 else "turn", user=user)
        elif hold.kind == "memory":
            largest = users(used(trace, "resident", *window))
            yield replace(hold, user=next((user for user in largest if user.share > 0.5), None))
        elif hold.kind == "frozen":
            # The program that thaws a filesystem wakes one sleeper, and each of those the next.
            wakers = users((c.last.waker[1], c.last.waker[0], c.lost_s) for c in chains if c.last.waker)
            yield replace(hold, user=next((user for user in wakers if user.who.role == Role.NEIGHBOUR), None))
        elif hold.kind in ("unknown", "turn"):
            yield hold
        else:
            yield from _by_last(hold)

    def _cpu_users(self, start: int, end: int) -> list[User]:
        """Their amounts are in CPUs."""
        trace = self._context.trace
        uses = [*used(trace, "cpu_us", start, end), *stolen(trace, start, end)]
        return users((who, pid, microseconds * 1000 / (end - start)) for who, pid, microseconds in uses)

    def _cpu_hog(self, window: tuple[int, int], main_victim: int) -> User | None:
        """The program or session whose use of the CPUs grew most. Its share is that of the growth."""
        grown = [
            replace(user, share=user.share * (1 - self._usual_cpu.get(user.who.label, 0) / user.amount))
            for user in self._cpu_users(*window)
            if (user.is_session or user.who.role == Role.NEIGHBOUR)
            and (user.who.label != main_victim or user.pid)
        ]
        return max((user for user in grown if user.share >= _CPU_SHARE), key=lambda u: u.share, default=None)


def _window(stall: Stall) -> tuple[int, int]:
    margin = max(stall.end - stall.start - LONGEST_WINDOW, 0) // 2
    return stall.start + margin, stall.end - margin


def _lost(chains: list[WaitChain]) -> float:
    return sum(chain.lost_s for chain in chains)


def _by_last(hold: Hold) -> Iterator[Hold]:
    """Divide a hold by the application at the end of its chains, which is unknown if that is the waiter."""
    groups: dict[int | None, list[WaitChain]] = defaultdict(list)
    for chain in hold.chains:
        known = len(chain.links) > 1 or chain.last.status == Status.STOPPED
        groups[chain.last.who.label if known else None].append(chain)
    for who, own in groups.items():
        named = users((chain.last.who, chain.last.pid, chain.lost_s) for chain in own if who)
        yield replace(hold, lost_s=_lost(own), chains=own, user=next(iter(named), None))


def _by_table_holder(hold: Hold) -> Iterator[Hold]:
    """A session that locks a table is the holder whatever work it does, unless someone else holds it up."""
    others = hold.disk and hold.disk.heavy and hold.disk.source in _OTHERS_WRITES
    if others or hold.kind not in ("disk", "unknown", "cpu", "turn"):
        yield hold
        return
    locked = [c for c in hold.chains if c.table_holder]
    cut = [replace(c, links=c.links[: c.links.index(c.table_holder or c.last) + 1]) for c in locked]
    yield from _by_last(replace(hold, kind="session", chains=cut, disk=None))
    if rest := [chain for chain in hold.chains if not chain.table_holder]:
        yield replace(hold, lost_s=_lost(rest), chains=rest)


def _without_holders(chains: list[WaitChain]) -> list[WaitChain]:
    """Leave out an application whose one waiting session holds up another. Its wait is in their chains."""
    holders = {link.pid for chain in chains for link in chain.links[1:] if link.who is not chain.victim.who}
    victims = {chain.victim.who.label for chain in chains if chain.victim.pid not in holders}
    return [chain for chain in chains if chain.victim.who.label in victims] or chains


def _without_own(hold: Hold) -> Hold | None:
    if not (user := hold.user) or hold.kind not in ("disk", "cpu"):
        return hold
    others = [c for c in hold.chains if c.victim.who is not user.who or user.pid not in (None, c.victim.pid)]
    return replace(hold, lost_s=_lost(others), chains=others) if others else None


def _merged(holds: list[Hold], most_s: float) -> list[Hold]:
    """Join the holds of one holder, add the minor ones to the largest, and keep the sum within `most_s`."""
    joined: dict[object, Hold] = {}
    # What a program does to the CPUs is a part of what it does to the disk.
    for hold in sorted(holds, key=lambda hold: (hold.kind != "disk", -hold.lost_s)):
        disk = hold.disk and (hold.disk.source if hold.disk.heavy else None, hold.disk.throttled)
        key = hold.user.name if hold.user and hold.kind != "checkpoint" else (hold.kind, disk)
        known = joined.get(key)
        joined[key] = (
            replace(known, lost_s=known.lost_s + hold.lost_s, chains=known.chains + hold.chains)
            if known
            else hold
        )
    ranked, whole = sorted(joined.values(), key=lambda hold: -hold.lost_s), sum(hold.lost_s for hold in holds)
    major = [hold for hold in ranked if hold.lost_s >= _MINOR * whole > 0] or ranked[: whole > 0]
    # Clients that are held up then queue behind each other, and for the disk, until they have caught up.
    named = [
        hold
        for hold in major
        if hold.kind != "turn" and (not hold.disk or hold.disk.heavy or hold.disk.throttled)
    ]
    if named:
        enough = named[0].lost_s >= _ENOUGH * whole
        major = named if enough else [hold for hold in major if hold.kind != "turn"]
    seen_s, lost_s = sum(hold.lost_s for hold in major), min(most_s, whole)
    return [
        replace(
            hold,
            lost_s=hold.lost_s * lost_s / seen_s,
            queued_s=hold.lost_s * lost_s * (1 / seen_s - 1 / whole),
        )
        for hold in major
    ]
