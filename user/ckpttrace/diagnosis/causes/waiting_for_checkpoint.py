"""Clients wait for a checkpoint: behind a session that does, for room in its queue, or for a restart."""

from collections.abc import Iterator

from ckpttrace import units
from ckpttrace.diagnosis.causes import dirty_backlog, many_files
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts, span_of
from ckpttrace.diagnosis.types import Period
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.log.notices import BACKUP
from ckpttrace.postgres.log.types import Waiter
from ckpttrace.postgres.settings import USUAL_PAGE_BYTES

# pg_ctl waits this long for a start or a stop, and then reports a failure.
_PATIENCE_S = 60
_ROUTINE_AMONG = 10


def explain(delay: Delay) -> Explanation | None:
    hold = delay.hold
    if hold.kind != "checkpoint":
        return None
    event = max(hold.chains, key=lambda chain: chain.lost_s).last.event
    asked = wait_events.is_in(event, wait_events.CHECKPOINT_REQUEST)
    who = hold.user.name if hold.user else "a session"
    what = "a checkpoint" if asked else "room in the checkpointer's queue of syncs"
    locked = f"waited for a lock{f' on {delay.table}' * bool(delay.table)} whose holder was in {event}"
    return Explanation(
        cause="waiting-for-checkpoint",
        summary=f"Clients waited for {f'{who}, which waited for ' * bool(hold.user)}{what}.",
        evidence=[delay.waited(locked if hold.user else f"were in {event}")],
        figures={"held_s": hold.lost_s, "asked" if asked else "queue_full": 1},
    )


def notice(facts: Facts) -> Iterator[Chain]:
    """Find, in a log, who waited long or gave up. If a slow sync was most of the wait, that is the root."""
    log, by_number = facts.report.log, {each.number: each for each in facts.report.checkpoints}
    syncs = [chain for cause in (many_files, dirty_backlog) for chain in cause.notice(facts)]
    roots = {number: chain for chain in reversed(syncs) for number in chain.checkpoints}
    for waiter in log.waiters if log else []:
        checkpoint = by_number[waiter.checkpoint]
        root = roots.get(checkpoint.number) if (checkpoint.sync_s or 0) > waiter.seconds / 2 else None
        # Among many checkpoints, a backup that lets one be paced is routine.
        routine = checkpoint.paced and len(facts.logged) > _ROUTINE_AMONG
        if (
            (waiter.seconds >= _PATIENCE_S and not routine)
            or (root and waiter.who)
            or (waiter.cancelled and waiter.seconds >= NOTICEABLE_S)
        ):
            span = span_of(checkpoint)
            yield Chain(
                explanations=[*(root.explanations if root else []), _waited(waiter, checkpoint)],
                confidence="likely",
                weight_s=min(waiter.seconds, root.weight_s) if root else waiter.seconds,
                checkpoints=[checkpoint.number],
                periods=[Period(start_s=span[0], seconds=waiter.seconds)] if span and not root else [],
            )


def _waited(waiter: Waiter, checkpoint: Checkpoint) -> Explanation:
    took, size = units.duration(waiter.seconds), (checkpoint.buffers or 0) * USUAL_PAGE_BYTES
    pace = (
        ""
        if checkpoint.paced
        else f" unpaced, at {units.size(size / (checkpoint.write_s or waiter.seconds))}/s"
    )
    evidence = [
        f"{checkpoint.kind.capitalize()} {checkpoint.number} wrote "
        f"{units.plural(checkpoint.buffers, 'buffer')} "
        f"({units.size(size)}){pace}, and synced for {units.duration(checkpoint.sync_s)}."
    ]
    if refused := waiter.refused_connections:
        evidence.append(f"Meanwhile the server refused {units.plural(refused, 'connection')}.")
    if waiter.who == "shutdown":
        summary = (
            f"The shutdown waited {took} for its checkpoint, where pg_ctl gives up after {_PATIENCE_S} s."
        )
        advice = (
            "Run CHECKPOINT just before stopping, while clients can still work. Little is then left to write."
        )
    elif waiter.who == "recovery":
        replay = f", after {units.duration(waiter.replay_s)} of replay" * bool(waiter.replay_s)
        summary = f"The checkpoint at the end of recovery kept the server closed for {took}{replay}."
        evidence.append("Why the disk took no more cannot be told from a log.")
        advice = (
            "Let it finish, since a restart replays everything again. For the next crash, a faster "
            "disk helps, "
            "and so do more frequent checkpoints, at the price of more WAL."
        )
    elif waiter.who == BACKUP and checkpoint.paced:
        summary = f"A backup waited {took} for a paced checkpoint, which is slow on purpose."
        advice = "If the backup must start sooner, use --checkpoint=fast, at the price of a burst of writes."
    elif waiter.who is None and checkpoint.paced:
        summary = f"A session waited {took} for a paced checkpoint, which is slow on purpose."
        advice = (
            "If it must end sooner, run CHECKPOINT without MODE SPREAD, or a backup with --checkpoint=fast, "
            "at the price of a burst of writes."
        )
    else:
        who = waiter.who or "a session"
        summary = f"{who[0].upper()}{who[1:]} asked for a checkpoint of the whole cluster, which took {took}."
        summary += " It was cancelled while it waited." * waiter.cancelled
        advice = "Run it less often or in a quiet hour, and with a statement_timeout that allows for this."
    return Explanation(
        cause="waiting-for-checkpoint",
        summary=summary,
        evidence=evidence,
        figures={"waited_s": waiter.seconds},
        advice=advice,
    )


def advise(conditions: Conditions, explanation: Explanation) -> str:
    if "asked" in explanation.figures:
        return (
            "Hold no lock that clients need while starting a backup or creating or dropping a database. "
            "Or ask for a fast checkpoint, which ends sooner and loads the disk more."
        )
    return (
        "The checkpointer empties that queue only between its fsyncs, so see what made those slow. Drop or "
        "truncate fewer tables at once."
    )
