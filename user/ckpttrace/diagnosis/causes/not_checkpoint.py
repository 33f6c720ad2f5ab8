"""The stall is real, and something other than a checkpoint caused it.

Some wait must show what that was. A stall without one, as when the host is short of CPU, gets no finding.
"""

from collections.abc import Iterator

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts, numbers, periods_of
from ckpttrace.diagnosis.types import Confidence
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.waits.disk_usage import cost
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.stall_details import ClientIo
from ckpttrace.postgres.waits.stalls import HALT, clients_in, mean_events
from ckpttrace.postgres.waits.summary import mean

_LONG_HALT_S = 2 * NOTICEABLE_S
# A burst is this many times the usual rate of WAL.
_BURST = 4


def explain(delay: Delay) -> Explanation | None:
    seen = delay.seen
    halted = delay.samples & (seen.samples.progress <= HALT * (seen.stalls.usual or 0))
    if delay.wait == "event":
        return _event(delay, bool(halted.any()))
    if burst := _wal_burst(delay):
        return burst
    if seen.quotas or (delay.usage and delay.usage.ceiling) or not _checkpoints_cleared(delay):
        return None
    warm = bool(np.any(seen.stalls.calm[: delay.detail.samples.start]))
    if warm and delay.lost_s >= _LONG_HALT_S and (usage := delay.behind(IoSource.READS)):
        said = delay.waited(f"queued behind {units.size(usage.bytes)} of the server's own reads")
        return _explanation("Reads from the disk stalled the clients.", [said, _coincidence(delay)], "reads")
    idle = delay.wait in ("unsent", IoSource.CACHE_FLUSH, IoSource.UNKNOWN) or (
        delay.wait is IoSource.WAL and not delay.heavy
    )
    if idle and min(seen.samples.seconds[halted].sum(), delay.held_s) >= _LONG_HALT_S:
        said = delay.waited(f"hung, though {delay.disk} had no load to speak of")
        return _explanation("Storage stopped answering.", [said, _coincidence(delay)], "storage")
    return None


def notice(facts: Facts) -> Iterator[Chain]:
    for seen in facts.observed:
        yield from _blocked_throughout(facts, seen)
    yield from _from_benchmark(facts)


def _from_benchmark(facts: Facts) -> Iterator[Chain]:
    """Find, with a log and a benchmark, stalls that lie between the checkpoints."""
    throughput, outside = facts.report.throughput, facts.benchmark_in("outside")
    if facts.observed or not (throughput and outside and facts.logged and throughput.stalled_s):
        return
    seconds = outside.measured_s * (outside.stalled_percent or 0) / 100
    brisk = (throughput.median_tps or 0) >= 10 * throughput.stall_tps
    if brisk and seconds >= max(_LONG_HALT_S, 0.8 * throughput.stalled_s):
        said = (
            f"{units.duration(seconds)} of the {units.duration(throughput.stalled_s)} stalled lay outside "
            "any."
        )
        explanation = _explanation(
            "The benchmark stalled while no checkpoint was running.", [said], "outside"
        )
        yield Chain(explanations=[explanation], confidence="possible", lost_s=seconds)


def advise(conditions: Conditions, explanation: Explanation) -> str:
    steps = {
        "lock": "Find the holder with log_lock_waits or pg_blocking_pids(), and shorten its transaction. "
        "lock_timeout makes a waiter fail instead of holding up those behind it.",
        "standby": "Look at the synchronous standby: its disk, its restartpoints and the network to it.",
        "reads": "Find the query that reads so much, with pg_stat_statements or log_min_duration_statement.",
        "wal": "Find what writes so much WAL at once, with pg_stat_statements or pg_waldump --stats: a bulk "
        "change, or the segment switch of a backup or of archive_timeout. Smaller batches take longer.",
        "storage": "Look at the kernel's log, and at snapshots, freezes and other tenants of the storage.",
    }
    step = next((text for kind, text in steps.items() if kind in explanation.figures), None)
    return (
        f"Checkpoint settings will not help. {step or 'Record the next stall to see what clients wait for.'}"
    )


def _checkpoints_cleared(delay: Delay) -> bool:
    """Whether any checkpoint that overlaps the delay was only a small part of the disk's work.

    Overlap alone means little, because a paced checkpoint runs most of the time.
    """
    if not delay.checkpoints:
        return True
    if not delay.operation or not delay.seen.disks[delay.operation] or delay.detail.events_lost:
        return False
    if delay.wait is IoSource.READS:
        load = delay.seen.loads[delay.operation]
        work = cost(load.requests, load.bytes)[delay.samples].sum(axis=0)
        return bool(work[IoSource.CHECKPOINT : IoSource.FLUSHER + 1].sum() < work[IoSource.READS] / 4)
    # A limit above the disk, which need not be visible, lets a trickle through. A freeze lets nothing.
    silent = delay.samples & (delay.seen.loads[delay.operation].requests.sum(axis=1) == 0)
    return delay.wait == "unsent" and bool(silent.any())


def _coincidence(delay: Delay) -> str:
    if not delay.checkpoints:
        return "No checkpoint was running."
    first = delay.checkpoints[0]
    return f"{first.kind.capitalize()} {first.number} only ran at the same time."


def _blocked_throughout(facts: Facts, seen: Observed) -> Iterator[Chain]:
    """Find clients that were blocked for most of a recording, which then has no usual rate to fall from."""
    samples = seen.samples
    if seen.stalls.lost.any() or not len(samples):
        return
    blocked = clients_in(samples, wait_events.BLOCKED)
    # Behind a commit that hangs, the locks are an effect.
    stuck = (blocked >= 2) & (samples.waiting - blocked < 0.5) & (samples.transactions == 0)
    seconds = float(samples.seconds[stuck].sum())
    if seconds < max(_LONG_HALT_S, samples.seconds[seen.stalls.busy].sum() / 2):
        return
    event, backends = next(
        pair
        for pair in mean_events(samples, stuck).items()
        if wait_events.is_in(pair[0], wait_events.BLOCKED)
    )
    said = (
        f"For {units.duration(seconds)}, {units.factor(backends)} clients on average waited in {event}, "
        "and no writing transaction finished."
    )
    periods = periods_of(seen, stuck)
    yield Chain(
        explanations=[_waited_in(event, [said])],
        confidence="likely",
        weight_s=seconds,
        checkpoints=numbers(facts.during(periods)),
        periods=periods,
    )


def _wal_burst(delay: Delay) -> Explanation | None:
    """Explain commits that queued behind far more WAL than usual, if too little of it can be page images."""
    seen, samples, usage = delay.seen, delay.seen.samples, delay.behind(IoSource.WAL)
    usual = mean(samples.wal_bytes, samples.seconds * seen.stalls.calm)
    if not usage or delay.operation is not ClientIo.COMMIT or usual is None:
        return None
    # WAL is made before it is flushed, and the server publishes its count of images late.
    near = np.convolve(delay.samples, np.ones(5))[2:-2] > 0
    made, images = (
        float((rate * samples.seconds)[near].sum()) for rate in (samples.wal_bytes, samples.page_images)
    )
    extra = made - usual * float(samples.seconds[near].sum())
    if not (
        min(extra, usage.bytes) >= _BURST * usual * delay.seconds and images * seen.page_bytes < extra / 2
    ):
        return None
    evidence = [
        delay.waited(f"were busy with {units.size(usage.bytes)} of WAL"),
        f"The server usually writes {units.size(usual)}/s of it. Page images were at most "
        f"{units.percent(images * seen.page_bytes / extra)} of the excess.",
    ]
    return _explanation("A burst of WAL that no checkpoint caused held up the commits.", evidence, "wal")


def _event(delay: Delay, halted: bool) -> Explanation | None:
    """Explain a wait for a lock or a standby, if the wait is new or progress halted.

    A wait that is always present proves nothing, because it grows whenever its holder gets no CPU.
    """
    seen = delay.seen
    usual = seen.usual_events
    event = next(name for name in delay.events if wait_events.is_in(name, wait_events.OTHER_SESSIONS))
    during = mean_events(seen.samples, delay.samples)
    backends = during[event]
    if not halted and usual.get(event, 0) > backends / 10:
        return None
    idle = during.get(wait_events.IDLE_IN_TRANSACTION, 0)
    # If no more clients waited than usual, the wait is unrelated, unless it is for a row whose holder went
    # idle.
    if backends < usual.get(event, 0) + 0.5 and not (
        wait_events.is_in(event, wait_events.ROW_LOCKS) and idle >= 0.5
    ):
        return None
    evidence = [
        f"For {units.duration(delay.seconds)}, {units.factor(backends)} clients on average waited in "
        f"{event}, against {units.factor(usual.get(event, 0))} otherwise. No slow write or flush accounts "
        "for that."
    ]
    if idle >= 0.5:
        evidence.append(f"Meanwhile {units.factor(idle)} were idle in a transaction.")
    if delay.checkpoints:
        evidence.append(_coincidence(delay))
    return _waited_in(event, evidence)


def _waited_in(event: str, evidence: list[str]) -> Explanation:
    if wait_events.is_in(event, wait_events.SYNC_REP):
        return _explanation(
            "Clients waited for a synchronous standby, not for a checkpoint.", evidence, "standby"
        )
    return _explanation(f"Clients waited for a lock ({event}), not for a checkpoint.", evidence, "lock")


def _explanation(summary: str, evidence: list[str], kind: str) -> Explanation:
    sure: Confidence = "proven" if kind in ("lock", "standby") else "likely"
    return Explanation(
        cause="not-checkpoint", summary=summary, evidence=evidence, figures={kind: 1}, at_most=sure
    )
