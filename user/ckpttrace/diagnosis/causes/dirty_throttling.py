"""The kernel puts writers to sleep, because too many pages are dirty."""

from collections.abc import Iterator

from ckpttrace import units
from ckpttrace.diagnosis.blame import Blame
from ckpttrace.diagnosis.case import (
    NOTICEABLE_S,
    Case,
    Chain,
    Claim,
    Conditions,
    periods_of,
    span_of,
    ticks_in,
)
from ckpttrace.diagnosis.depths import Depth
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.queues import Party


def explain(blame: Blame) -> Claim | None:
    if blame.wait == "throttled":
        return Claim(
            cause="dirty-throttling",
            summary="The kernel put the clients' writes to sleep at its limit of dirty pages.",
            evidence=[blame.waited("slept in the kernel's dirty throttling"), *_limit(blame.seen.limits)],
            figures={"held_s": blame.held_s},
            depth=Depth.CLIENTS_THROTTLED,
        )
    asleep = float(blame.seen.calls.checkpointer_throttled_s[blame.ticks].sum())
    if blame.behind(Party.FLUSHER) and asleep >= blame.seconds / 4:
        return _checkpointer(blame.seen, asleep, blame.seconds)
    return None


def notice(case: Case) -> Iterator[Chain]:
    """With no client running, only the checkpointer sleeps. A client that wrote might have, too."""
    for seen in case.observed:
        for each in case.unattended(seen):
            ticks = ticks_in(seen, *(span_of(each) or (0, 0)))
            asleep, writing = (
                seen.calls.checkpointer_throttled_s * ticks,
                each.phases.write_s if each.phases else 0,
            )
            if asleep.sum() >= max(NOTICEABLE_S, writing / 2):
                yield Chain(
                    claims=[_checkpointer(seen, float(asleep.sum()), writing)],
                    confidence="possible",
                    weight_s=float(asleep.sum()),
                    checkpoints=[each.number],
                    periods=periods_of(seen, asleep > 0),
                )


def advise(conditions: Conditions, claim: Claim) -> str:
    limits, own = conditions.limits, conditions.limits.get("device_dirty_threshold_bytes")
    name = "the disk's max_bytes in /sys/class/bdi" if own else "vm.dirty_bytes"
    value = own or limits.get("dirty_threshold_bytes")
    advice = (
        f"Raise {name}{f' (in effect {units.size(value)})' if value else ''} well above "
        "vm.dirty_background_bytes, so that the kernel starts writing long before it stops writers. More "
        "can then pile up for an fsync. In a container, the memory limit sets a dirty limit of its own."
    )
    if conditions.amount("checkpoint_flush_after") == 0:
        advice += (
            f" Set {conditions.now('checkpoint_flush_after')} to 256kB, so that checkpoints leave few dirty "
            "pages."
        )
    return advice


def _checkpointer(seen: Observed, asleep: float, whole: float) -> Claim:
    return Claim(
        cause="dirty-throttling",
        summary="The kernel put the checkpointer to sleep at its limit of dirty pages.",
        evidence=[
            f"The checkpointer was throttled for {units.duration(min(asleep, whole))} of "
            f"{units.duration(whole)}.",
            *_limit(seen.limits),
        ],
        figures={"checkpointer_throttled_s": asleep},
        depth=Depth.CHECKPOINTER_THROTTLED,
    )


def _limit(limits: dict[str, int]) -> list[str]:
    if own := limits.get("device_dirty_threshold_bytes"):
        return [f"The data's disk may have {units.size(own)} of dirty pages."]
    whole = limits.get("dirty_threshold_bytes")
    return [f"The host may have {units.size(whole)} of dirty pages."] if whole else []
