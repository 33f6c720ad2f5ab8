"""After a checkpoint starts, each page's first change logs the whole page, and WAL surges."""

from collections.abc import Iterator
from statistics import median

from ckpttrace import units
from ckpttrace.diagnosis.causes import frequent_checkpoints
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import Conditions, Facts
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.summary import per_transaction

# From a benchmark alone, a dip must lose this much of the throughput.
_DIP_PERCENT = 30


def explain(delay: Delay) -> Explanation | None:
    seen, samples, usage = delay.seen, delay.seen.samples, delay.behind(IoSource.WAL)
    if not (usage and delay.behind_page_images):
        return None
    evidence = [delay.waited(f"were busy with {units.size(usage.bytes)} of WAL")]
    figures: dict[str, float] = {"wal_bytes": usage.bytes}
    high, low = (per_transaction(samples, samples.wal_bytes, each) for each in (delay.samples, seen.calm))
    if high and low:
        evidence.append(f"A transaction wrote {units.size(high)} of it, against {units.size(low)}.")
        figures |= {"wal_bytes_per_transaction": high, "usual_wal_bytes_per_transaction": low}
    if each := per_transaction(samples, samples.page_images, delay.near):
        evidence.append(f"It logged {units.factor(each)} page images.")
        figures["page_images_per_transaction"] = each
    return Explanation(
        cause="full-page-writes",
        summary="Full-page images made WAL surge after a checkpoint started, and throughput fell with it.",
        evidence=evidence,
        figures=figures,
        at_most="proven" if each else "likely",
        precedence=Precedence.PAGE_IMAGES,
        holder="checkpoint",
    )


def advise(conditions: Conditions, explanation: Explanation) -> str:
    now = conditions.now
    rarer = (
        f"{now('checkpoint_timeout')} and {conditions.wal_limit}, so that the surge comes less often. "
        "Recovery after a crash then takes longer."
    )
    if conditions.settings.get("wal_compression", "off") != "off":
        return f"With {now('wal_compression')} already set, raise {rarer}"
    if not conditions.has("wal_compression"):
        return f"Raise {rarer}"
    method = (
        "lz4 (on, before version 15)"
        if conditions.version is None
        else "lz4"
        if conditions.has("lz4")
        else "on"
    )
    return f"Set {now('wal_compression')} to {method}, which costs CPU. Also raise {rarer}"


def notice(facts: Facts) -> Iterator[Chain]:
    """Find, with a log and a benchmark, a dip that is deepest soon after each start and then fades."""
    fold = facts.report.throughput.fold if facts.report.throughput else None
    if facts.observed or not (
        fold and fold.distinct and fold.depth_percent >= _DIP_PERCENT and len(fold.checkpoints) > 1
    ):
        return
    folded = [each for each in facts.logged if each.number in fold.checkpoints]
    writing = median([each.write_s or 0 for each in folded] or [0])
    if fold.trough_s > writing / 3:
        return
    explanation = Explanation(
        cause="full-page-writes",
        summary="Throughput fell as each checkpoint started and then climbed back, as with full-page images.",
        evidence=[
            f"Over {len(fold.checkpoints)} checkpoints it fell from {units.number(fold.before_tps)} to "
            f"{units.number(fold.trough_tps)} tps within {units.duration(fold.trough_s + fold.step_s)} of "
            "the start."
        ],
        figures={"before_tps": fold.before_tps, "trough_tps": fold.trough_tps},
    )
    until = round((fold.recovery_s or writing) / fold.step_s)
    lost = sum(max(1 - tps / fold.before_tps, 0) for tps in fold.tps[:until]) * fold.step_s
    yield Chain(
        explanations=list(filter(None, [frequent_checkpoints.explanation_for(facts, folded), explanation])),
        confidence="likely" if fold.recovery_s and fold.recovery_s < 0.9 * writing else "possible",
        lost_s=lost * len(fold.checkpoints),
        checkpoints=fold.checkpoints,
    )
