"""The stall is real, and something other than a checkpoint caused it.

It takes a wait that says what. A stall without one, as when the host is short of CPU, gets no finding.
"""

from collections.abc import Iterator

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.blame import Blame
from ckpttrace.diagnosis.case import (
    NOTICEABLE_S,
    Case,
    Chain,
    Claim,
    Conditions,
    numbers,
    periods_of,
)
from ckpttrace.diagnosis.types import Confidence
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.waits.holdups import Victim
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.queues import Party
from ckpttrace.postgres.waits.stalls import HALT, clients_in, mean_events
from ckpttrace.postgres.waits.strain import cost
from ckpttrace.postgres.waits.summary import mean

_LONG_HALT_S = 2 * NOTICEABLE_S
# Times the usual rate of WAL.
_BURST = 4


def explain(blame: Blame) -> Claim | None:
    seen = blame.seen
    halted = blame.ticks & (seen.ticks.progress <= HALT * (seen.stalls.usual or 0))
    if blame.wait == "event":
        return _event(blame, bool(halted.any()))
    if burst := _wal_burst(blame):
        return burst
    if seen.quotas or (blame.strain and blame.strain.ceiling) or not _checkpoints_cleared(blame):
        return None
    warm = bool(np.any(seen.stalls.calm[: blame.holdup.ticks.start]))
    if warm and blame.lost_s >= _LONG_HALT_S and (strain := blame.behind(Party.READS)):
        said = blame.waited(f"queued behind {units.size(strain.bytes)} of the server's own reads")
        return _claim("Reads from the disk stalled the clients.", [said, _coincidence(blame)], "reads")
    idle = blame.wait in ("unsent", Party.CACHE_FLUSH, Party.UNKNOWN) or (
        blame.wait is Party.WAL and not blame.heavy
    )
    if idle and min(seen.ticks.seconds[halted].sum(), blame.held_s) >= _LONG_HALT_S:
        said = blame.waited(f"hung, though {blame.disk} had no load to speak of")
        return _claim("Storage stopped answering.", [said, _coincidence(blame)], "storage")
    return None


def notice(case: Case) -> Iterator[Chain]:
    for seen in case.observed:
        yield from _blocked_throughout(case, seen)
    yield from _from_benchmark(case)


def _from_benchmark(case: Case) -> Iterator[Chain]:
    """With a log and a benchmark: the stalled seconds lie between the checkpoints."""
    throughput, outside = case.report.throughput, case.benchmark_in("outside")
    if case.observed or not (throughput and outside and case.logged and throughput.stalled_s):
        return
    seconds = outside.measured_s * (outside.stalled_percent or 0) / 100
    brisk = (throughput.median_tps or 0) >= 10 * throughput.stall_tps
    if brisk and seconds >= max(_LONG_HALT_S, 0.8 * throughput.stalled_s):
        said = (
            f"{units.duration(seconds)} of the {units.duration(throughput.stalled_s)} stalled lay outside "
            "any."
        )
        claim = _claim("The benchmark stalled while no checkpoint was running.", [said], "outside")
        yield Chain(claims=[claim], confidence="possible", lost_s=seconds)


def advise(conditions: Conditions, claim: Claim) -> str:
    steps = {
        "lock": "Find the holder with log_lock_waits or pg_blocking_pids(), and shorten its transaction. "
        "lock_timeout makes a waiter fail instead of holding up those behind it.",
        "standby": "Look at the synchronous standby: its disk, its restartpoints and the network to it.",
        "reads": "Find the query that reads so much, with pg_stat_statements or log_min_duration_statement.",
        "wal": "Find what writes so much WAL at once, with pg_stat_statements or pg_waldump --stats: a bulk "
        "change, or the segment switch of a backup or of archive_timeout. Smaller batches take longer.",
        "storage": "Look at the kernel's log, and at snapshots, freezes and other tenants of the storage.",
    }
    step = next((text for kind, text in steps.items() if kind in claim.figures), None)
    return (
        f"Checkpoint settings will not help. {step or 'Record the next stall to see what clients wait for.'}"
    )


def _checkpoints_cleared(blame: Blame) -> bool:
    """A paced checkpoint runs most of the time. It is cleared if it was a small part of the disk's work."""
    if not blame.checkpoints:
        return True
    if not blame.victim or not blame.seen.disks[blame.victim] or blame.holdup.events_lost:
        return False
    if blame.wait is Party.READS:
        load = blame.seen.loads[blame.victim]
        work = cost(load.requests, load.bytes)[blame.ticks].sum(axis=0)
        return bool(work[Party.CHECKPOINT : Party.FLUSHER + 1].sum() < work[Party.READS] / 4)
    # A limit above the disk, which need not be visible, lets a trickle through. A freeze lets nothing.
    silent = blame.ticks & (blame.seen.loads[blame.victim].requests.sum(axis=1) == 0)
    return blame.wait == "unsent" and bool(silent.any())


def _coincidence(blame: Blame) -> str:
    if not blame.checkpoints:
        return "No checkpoint was running."
    first = blame.checkpoints[0]
    return f"{first.kind.capitalize()} {first.number} only ran at the same time."


def _blocked_throughout(case: Case, seen: Observed) -> Iterator[Chain]:
    """A recording that is started during a stall may have no usual rate to compare with."""
    ticks = seen.ticks
    if seen.stalls.lost.any() or not len(ticks):
        return
    blocked = clients_in(ticks, wait_events.BLOCKED)
    # Behind a commit that hangs, the locks are an effect.
    stuck = (blocked >= 2) & (ticks.waiting - blocked < 0.5) & (ticks.transactions == 0)
    seconds = float(ticks.seconds[stuck].sum())
    if seconds < max(_LONG_HALT_S, ticks.seconds[seen.stalls.busy].sum() / 2):
        return
    event, backends = next(
        pair for pair in mean_events(ticks, stuck).items() if wait_events.is_in(pair[0], wait_events.BLOCKED)
    )
    said = (
        f"For {units.duration(seconds)}, {units.factor(backends)} clients on average waited in {event}, "
        "and no writing transaction finished."
    )
    periods = periods_of(seen, stuck)
    yield Chain(
        claims=[_waited_in(event, [said])],
        confidence="likely",
        weight_s=seconds,
        checkpoints=numbers(case.during(periods)),
        periods=periods,
    )


def _wal_burst(blame: Blame) -> Claim | None:
    """Commits queued behind far more WAL than usual, too little of which can have been page images."""
    seen, ticks, strain = blame.seen, blame.seen.ticks, blame.behind(Party.WAL)
    usual = mean(ticks.wal_bytes, ticks.seconds * seen.stalls.calm)
    if not strain or blame.victim is not Victim.COMMIT or usual is None:
        return None
    # WAL is made before it is flushed, and the server publishes its count of images late.
    near = np.convolve(blame.ticks, np.ones(5))[2:-2] > 0
    made, images = (
        float((rate * ticks.seconds)[near].sum()) for rate in (ticks.wal_bytes, ticks.page_images)
    )
    extra = made - usual * float(ticks.seconds[near].sum())
    if not (
        min(extra, strain.bytes) >= _BURST * usual * blame.seconds and images * seen.page_bytes < extra / 2
    ):
        return None
    evidence = [
        blame.waited(f"were busy with {units.size(strain.bytes)} of WAL"),
        f"The server usually writes {units.size(usual)}/s of it. Page images were at most "
        f"{units.percent(images * seen.page_bytes / extra)} of the excess.",
    ]
    return _claim("A burst of WAL that no checkpoint caused held up the commits.", evidence, "wal")


def _event(blame: Blame, halted: bool) -> Claim | None:
    """A wait that is always there grows whenever its holder gets no CPU, so it must be new or total."""
    seen = blame.seen
    usual = seen.usual_events
    event = next(name for name in blame.events if wait_events.is_in(name, wait_events.OTHER_SESSIONS))
    during = mean_events(seen.ticks, blame.ticks)
    backends = during[event]
    if not halted and usual.get(event, 0) > backends / 10:
        return None
    idle = during.get(wait_events.IDLE_IN_TRANSACTION, 0)
    # If nobody joined the wait, it is a bystander's, unless it is for a row whose holder went idle.
    if backends < usual.get(event, 0) + 0.5 and not (
        wait_events.is_in(event, wait_events.ROW_LOCKS) and idle >= 0.5
    ):
        return None
    evidence = [
        f"For {units.duration(blame.seconds)}, {units.factor(backends)} clients on average waited in "
        f"{event}, against {units.factor(usual.get(event, 0))} otherwise. No slow write or flush accounts "
        "for that."
    ]
    if idle >= 0.5:
        evidence.append(f"Meanwhile {units.factor(idle)} were idle in a transaction.")
    if blame.checkpoints:
        evidence.append(_coincidence(blame))
    return _waited_in(event, evidence)


def _waited_in(event: str, evidence: list[str]) -> Claim:
    if wait_events.is_in(event, wait_events.SYNC_REP):
        return _claim("Clients waited for a synchronous standby, not for a checkpoint.", evidence, "standby")
    return _claim(f"Clients waited for a lock ({event}), not for a checkpoint.", evidence, "lock")


def _claim(summary: str, evidence: list[str], kind: str) -> Claim:
    sure: Confidence = "proven" if kind in ("lock", "standby") else "likely"
    return Claim(cause="not-checkpoint", summary=summary, evidence=evidence, figures={kind: 1}, at_most=sure)
