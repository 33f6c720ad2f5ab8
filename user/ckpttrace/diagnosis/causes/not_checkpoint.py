"""The stall is real, and its holder is something other than a checkpoint."""

from collections.abc import Iterator
from dataclasses import replace

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts
from ckpttrace.diagnosis.links import doing
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.wait_events import is_in
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.trace.kinds import Status

_STEPS = {
    "lock": "Shorten the holder's transaction, or run it in a quiet hour. lock_timeout makes a waiter fail "
    "instead of holding up those behind it, and idle_in_transaction_session_timeout ends an idle holder.",
    "unheld": "Find the holder in pg_locks, or else in pg_prepared_xacts, and end its transaction sooner. "
    "lock_timeout makes a waiter fail instead of holding up those behind it.",
    "advisory": "Release the advisory lock sooner, or have the others use pg_try_advisory_lock.",
    "busy": "See what that process was doing, in the server's log or by its query id.",
    "stopped": "Find the debugger or script that stopped it. `kill -CONT` resumes it.",
    "standby": "See in pg_stat_replication whether the standby is connected. Then look at its disk, "
    "its replay and the network to it.",
    "reads": "Find the query that reads so much, with pg_stat_statements or log_min_duration_statement.",
    "wal": "Write that WAL in smaller batches, which takes longer. pg_stat_statements and pg_waldump --stats "
    "show what writes it.",
    "writes": "Spread that session's writes over more time, or run it in a quiet hour.",
    "storage": "Look at the kernel's log, and at snapshots and other tenants of the storage.",
    "frozen": "Find the snapshot or backup that freezes the filesystem, and shorten the freeze.",
    "cpu": "Run that work elsewhere, later or with fewer processes, or add CPUs.",
    "quota": "Raise the CPU limit (cpu.max) of the server's container or service.",
    "memory": "Limit what takes the memory, or raise the limit. For a query, lower work_mem.",
    "outside": "Record the next stall to see what clients wait for.",
}


def explain(delay: Delay) -> Explanation | None:
    found = _on_disk(delay) if delay.hold.disk else _elsewhere(delay)
    if found is None:
        return None
    failed = [f"{units.plural(delay.hold.failures, 'transaction')} failed meanwhile."] * bool(
        delay.hold.failures
    )
    first = next((f"{each.kind.capitalize()} {each.number}" for each in delay.checkpoints), None)
    beside = f"{first} only ran at the same time." if first else "No checkpoint was running."
    return replace(found, evidence=[*found.evidence, *failed, beside])


def _elsewhere(delay: Delay) -> Explanation | None:
    hold, user = delay.hold, delay.hold.user
    if hold.kind == "session":
        return _behind_session(delay)
    if hold.kind == "standby":
        summary = f"Commits waited for {f'the standby {user.name}' if user else 'a synchronous standby'}."
        return _explanation(summary, [delay.waited("were in IPC:SyncRep")], "standby")
    if hold.kind == "frozen":
        thawed = [f"{user.name} thawed it."] if user else []
        return _explanation(
            "The filesystem was frozen.", [delay.waited("waited to write to it"), *thawed], "frozen"
        )
    if hold.kind == "cpu" and not user:
        said = delay.waited("were kept off the CPUs by that limit")
        return _explanation("The server's control group had used up its CPU quota.", [said], "quota")
    if hold.kind == "cpu" and user:
        took = f"{user.name} used {units.factor(user.amount)} CPUs."
        return _explanation(
            f"The CPUs were taken by {user.name}.", [delay.waited("waited for a CPU"), took], "cpu"
        )
    if hold.kind == "memory":
        held = [f"{user.name} held {units.size(user.amount)}."] if user else []
        said = delay.waited("waited while the kernel freed memory or read it back from swap")
        return _explanation("Memory was short.", [said, *held], "memory")
    return None


def _behind_session(delay: Delay) -> Explanation:
    chain, user = max(delay.hold.chains, key=lambda chain: chain.lost_s), delay.hold.user
    event, table = chain.victim.event, f" on {delay.table}" * bool(delay.table)
    said = [delay.waited(f"were in {event}" if len(chain.links) > 1 or not user else "could not go on")]
    if not user:
        return _explanation(f"Clients waited for a lock{table}.", said, "unheld")
    awaited = chain.links[-2:][0].event
    said.append(f"The holder{f', pid {user.pid},' * bool(user.pid)} was {doing(chain.last, awaited)}.")
    if chain.last.status == Status.STOPPED:
        return _explanation(f"A process of {user.name} was stopped.", said, "stopped")
    if not is_in(awaited, wait_events.LOCKS):
        return _explanation(f"Clients waited for {user.name}.", said, "busy")
    kind = "advisory" if is_in(awaited, wait_events.ADVISORY) else "lock"
    return _explanation(f"Clients waited for a lock{table} that {user.name} held.", said, kind)


def _on_disk(delay: Delay) -> Explanation | None:
    disk, user = delay.hold.disk, delay.hold.user
    assert disk
    if not (usage := delay.behind(*IoSource)):
        # Storage that is only somewhat slower than usual may be so for want of a CPU, or of anything.
        chains = delay.hold.chains
        hung = 2 * sum(chain.lost_s for chain in chains if chain.last.stuck) > sum(c.lost_s for c in chains)
        if not (hung and disk.slow_disk) or disk.throttled or delay.seen.quotas:
            return None
        said = delay.waited(f"waited for {delay.disk}, which had no more load than usual")
        return replace(_explanation("Storage was slow to answer.", [said], "storage"), at_most="likely")
    kind = {IoSource.WAL: "wal", IoSource.SEGMENTS: "wal", IoSource.READS: "reads"}.get(
        IoSource(usage.source), "writes"
    )
    what = "WAL" if kind == "wal" else kind
    said = delay.waited(f"queued behind {units.size(usage.bytes)} of {what} on {delay.disk}")
    if user and user.is_session:
        made = f"{user.name} made {units.percent(user.share)} of the server's {what}."
        summary = f"{user.name} flooded the disk with {what}."
        return replace(_explanation(summary, [said, made], kind), precedence=Precedence.SESSION)
    if delay.source is IoSource.READS or (delay.source is IoSource.WAL and not delay.behind_page_images):
        found = _explanation(
            f"A burst of {what} that no checkpoint caused held up the clients.", [said], kind
        )
        return replace(found, at_most="likely", precedence=Precedence.SHARED_DISK)
    return None


def notice(facts: Facts) -> Iterator[Chain]:
    """Find, with a log and a benchmark, stalls that lie between the checkpoints."""
    throughput, outside = facts.report.throughput, facts.benchmark_in("outside")
    if facts.observed or not (throughput and outside and facts.logged and throughput.stalled_s):
        return
    seconds = outside.measured_s * (outside.stalled_percent or 0) / 100
    brisk = (throughput.median_tps or 0) >= 10 * throughput.stall_tps
    if brisk and seconds >= max(2 * NOTICEABLE_S, 0.8 * throughput.stalled_s):
        said = (
            f"{units.duration(seconds)} of the {units.duration(throughput.stalled_s)} stalled lay outside "
            "any."
        )
        explanation = _explanation(
            "The benchmark stalled while no checkpoint was running.", [said], "outside"
        )
        yield Chain(explanations=[explanation], confidence="possible", lost_s=seconds)


def advise(conditions: Conditions, explanation: Explanation) -> str:
    return next(step for kind, step in _STEPS.items() if kind in explanation.figures or kind == "outside")


def _explanation(summary: str, evidence: list[str], kind: str) -> Explanation:
    return Explanation(cause="not-checkpoint", summary=summary, evidence=evidence, figures={kind: 1})
