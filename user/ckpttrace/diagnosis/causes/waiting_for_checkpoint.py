"""A session waits for a checkpoint while it holds a lock, or clients wait for room in its queue of syncs."""

from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation
from ckpttrace.diagnosis.facts import Conditions, Facts
from ckpttrace.postgres import wait_events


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


def notice(facts: Facts) -> list[Chain]:
    """Whoever asks for a checkpoint expects to wait for it."""
    return []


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
