"""A flush_after setting costs more than it saves. What it saves shows only in a run without it."""

from collections.abc import Iterator

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import Conditions, Facts, amount, client_seconds, periods_of
from ckpttrace.diagnosis.second_run import faster_run
from ckpttrace.kernel.disk_usage import SMALL_BYTES
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.observe import Observed

_SETTINGS = ("checkpoint_flush_after", "bgwriter_flush_after", "backend_flush_after")


def explain(delay: Delay) -> Explanation | None:
    """Explain a wait behind adjacent pages that went out in small requests, because the batches are small."""
    usage = delay.behind(IoSource.CHECKPOINT, IoSource.BACKENDS)
    names = _SETTINGS[:1] if delay.source is IoSource.CHECKPOINT else _SETTINGS[1:]
    small = [name for name in names if 0 < (amount(delay.seen.settings.get(name)) or 0) <= SMALL_BYTES]
    if not (usage and small and usage.mean_bytes <= SMALL_BYTES and usage.adjacent_share > 0.5):
        return None
    evidence = [
        delay.waited(
            f"queued behind {units.plural(usage.requests, 'request')} of {units.size(usage.mean_bytes)}"
        ),
        f"{units.percent(usage.adjacent_share)} of them continued the one before, and could have been "
        "joined to it.",
    ]
    return _explanation(delay.facts, delay.seen, small[0], evidence, {"bytes_per_request": usage.mean_bytes})


def notice(facts: Facts) -> Iterator[Chain]:
    """Find recordings in which clients spent a tenth of their time in sync_file_range."""
    for seen in facts.observed:
        busy, calls = seen.busy, seen.calls
        range_sync_s, whole = float(calls.client_range_sync_s[busy].sum()), client_seconds(seen)
        if (
            seen.waits.usual_per_s
            and whole
            and range_sync_s >= whole / 10
            and amount(seen.settings.get(_SETTINGS[2]))
        ):
            said = (
                f"Clients spent {units.percent(min(range_sync_s / whole, 1))} of their time in "
                f"{units.plural(calls.client_range_syncs[busy].sum(), 'call')} of sync_file_range."
            )
            explanation = _explanation(
                facts, seen, _SETTINGS[2], [said], {"hinting_share": range_sync_s / whole}
            )
            weight_s = range_sync_s / whole * float(seen.samples.seconds[busy].sum())
            yield Chain(
                explanations=[explanation],
                confidence="likely",
                weight_s=weight_s,
                periods=periods_of(seen, busy),
            )


def advise(conditions: Conditions, explanation: Explanation) -> str:
    name = next(name for name in _SETTINGS if name in explanation.figures)
    larger = "2MB" if explanation.figures[name] >= 256 << 10 else "256kB"
    return (
        f"Try {conditions.now(name)} at {larger}, and at 0, and give `ckpttrace report` both recordings. Let "
        "each span several checkpoints: larger batches make fewer requests, but leave more for an fsync to "
        "wait for."
    )


def _explanation(
    facts: Facts, seen: Observed, name: str, evidence: list[str], figures: dict[str, float]
) -> Explanation:
    own = amount(seen.settings[name]) or 0

    def flushes_less(other: Observed) -> bool:
        theirs = amount(other.settings.get(name))
        return theirs is not None and (theirs == 0 or theirs > own)

    compared = faster_run(facts, seen, _SETTINGS, flushes_less)
    verb = "costs" if compared else "may cost"
    return Explanation(
        cause="flush-overhead",
        summary=f"{name} = {seen.settings[name]} {verb} more than it saves here.",
        evidence=[*evidence, *filter(None, [compared])],
        figures=figures | {name: own},
        at_most="likely" if compared else "possible",
        precedence=Precedence.SMALL_FLUSHES,
    )
