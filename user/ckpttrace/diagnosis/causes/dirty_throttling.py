"""The kernel puts writers to sleep, because too many pages are dirty."""

from collections.abc import Iterator

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts, periods_of, samples_in, span_of
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.observe import Observed


def explain(delay: Delay) -> Explanation | None:
    if delay.hold.disk and delay.hold.disk.throttled:
        return Explanation(
            cause="dirty-throttling",
            summary="The kernel put the clients' writes to sleep at its limit of dirty pages.",
            evidence=[delay.waited("slept in the kernel's dirty throttling"), *_limit(delay.seen.limits)],
            figures={"held_s": delay.hold.lost_s},
            precedence=Precedence.CLIENTS_THROTTLED,
        )
    asleep = float(delay.seen.calls.checkpointer_throttled_s[delay.samples].sum())
    if delay.behind(IoSource.FLUSHER) and asleep >= delay.seconds / 4:
        return _checkpointer(delay.seen, asleep, delay.seconds)
    return None


def notice(facts: Facts) -> Iterator[Chain]:
    """Find a throttled checkpointer when no client ran. A client that wrote might have been throttled too."""
    for seen in facts.observed:
        for each in facts.unattended(seen):
            samples = samples_in(seen, *(span_of(each) or (0, 0)))
            asleep, writing = (
                seen.calls.checkpointer_throttled_s * samples,
                each.phases.write_s if each.phases else 0,
            )
            if asleep.sum() >= max(NOTICEABLE_S, writing / 2):
                yield Chain(
                    explanations=[_checkpointer(seen, float(asleep.sum()), writing)],
                    confidence="possible",
                    weight_s=float(asleep.sum()),
                    checkpoints=[each.number],
                    periods=periods_of(seen, asleep > 0),
                )


def advise(conditions: Conditions, explanation: Explanation) -> str:
    limits, own = conditions.limits, conditions.limits.get("device_dirty_threshold_bytes")
    name = "the disk's max_bytes in /sys/class/bdi" if own else "vm.dirty_bytes"
    value = own or limits.get("dirty_threshold_bytes")
    advice = (
        f"Raise {name}{f' (in effect {units.size(value)})' if value else ''} well above "
        "vm.dirty_background_bytes, so that the kernel starts writing long before it stops writers. More "
        "can then pile up for an fsync. In a container, the memory limit sets a dirty limit of its own."
    )
    if conditions.checkpoint and conditions.amount("checkpoint_flush_after") == 0:
        advice += (
            f" Set {conditions.now('checkpoint_flush_after')} to 256kB, so that checkpoints leave few dirty "
            "pages."
        )
    return advice


def _checkpointer(seen: Observed, asleep: float, whole: float) -> Explanation:
    return Explanation(
        cause="dirty-throttling",
        summary="The kernel put the checkpointer to sleep at its limit of dirty pages.",
        evidence=[
            f"The checkpointer was throttled for {units.duration(min(asleep, whole))} of "
            f"{units.duration(whole)}.",
            *_limit(seen.limits),
        ],
        figures={"checkpointer_throttled_s": asleep},
        precedence=Precedence.CHECKPOINTER_THROTTLED,
    )


def _limit(limits: dict[str, int]) -> list[str]:
    if own := limits.get("device_dirty_threshold_bytes"):
        return [f"The data's disk may have {units.size(own)} of dirty pages."]
    whole = limits.get("dirty_threshold_bytes")
    return [f"The host may have {units.size(whole)} of dirty pages."] if whole else []
