"""After a checkpoint starts, each page's first change logs the whole page, and WAL surges."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.causes import frequent_checkpoints
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import Conditions, Facts, numbers, periods_of
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.stall_details import ClientIo
from ckpttrace.postgres.waits.stalls import runs
from ckpttrace.postgres.waits.summary import mean, per_transaction
from ckpttrace.trace.table import Bools

_SUMMARY = "Full-page images made WAL surge after a checkpoint started, and throughput fell with it."
_SURGE = 2
_DIP = 0.7
_FEWEST_SAMPLES = 3
# A dip that comes back with this many checkpoints is no accident.
_REPEATS = 3


@dataclass(frozen=True)
class _Surges:
    """The samples from a checkpoint's start on that have twice the WAL per transaction, and the `rest`."""

    each: list[tuple[Checkpoint, slice]]
    samples: Bools
    rest: Bools


def explain(delay: Delay) -> Explanation | None:
    if delay.operation is not ClientIo.COMMIT or delay.wait not in (IoSource.WAL, "filling"):
        return None
    surges = _surges(delay.facts, delay.seen)
    if (
        not surges
        or surges.samples[delay.samples].mean() < 0.5
        or not _wal_bound(delay.seen, surges, delay.samples)
    ):
        return None
    return _explanation(delay.seen, surges, delay.waited("were busy with WAL itself"))


def notice(facts: Facts) -> Iterator[Chain]:
    """Find dips after checkpoint starts that are not stalls.

    Such a dip need not fall below half of the usual rate, and a long one lowers that rate itself.
    """
    for seen in facts.observed:
        surges = _surges(facts, seen)
        if not surges:
            continue
        progress = seen.samples.progress
        level = float(np.median(progress[surges.rest]))
        dip = surges.samples & (progress < _DIP * level) & (seen.samples.waiting >= 0.5)
        dipped = [each for each, run in surges.each if dip[run][:_FEWEST_SAMPLES].mean() > 0.5]
        steady = np.quantile(progress[surges.rest], 0.2) > _DIP * level
        repeated = len(dipped) >= max(_REPEATS, 0.75 * len(surges.each))
        once = dipped and dip.sum() >= _FEWEST_SAMPLES and np.median(progress[dip]) < 0.6 * level
        # Stalled samples are left to `explain`, whatever their cause.
        shallow = dip & ~seen.stalls.stalled
        if steady and (repeated or once) and shallow.any() and _wal_bound(seen, surges, dip):
            said = (
                f"Clients made {units.percent(np.median(progress[dip]) / level)} of their usual progress "
                "meanwhile."
            )
            explanations = [
                frequent_checkpoints.explanation_for(facts, dipped),
                _explanation(seen, surges, said),
            ]
            yield Chain(
                explanations=list(filter(None, explanations)),
                confidence="likely",
                lost_s=float((seen.samples.seconds * (1 - progress / level))[shallow].sum()),
                checkpoints=numbers(dipped),
                periods=periods_of(seen, shallow),
            )
    if not facts.observed:
        yield from _from_benchmark(facts)


def advise(conditions: Conditions, explanation: Explanation) -> str:
    now = conditions.now
    rarer = (
        f"{now('checkpoint_timeout')} and {now('max_wal_size')}, so that the surge comes less often. "
        "Recovery after a crash then takes longer."
    )
    if conditions.settings.get("wal_compression", "off") != "off":
        return f"With {now('wal_compression')} already set, raise {rarer}"
    return f"Set {now('wal_compression')} to lz4 (on, before version 15), which costs CPU. Also raise {rarer}"


def _surges(facts: Facts, seen: Observed) -> _Surges | None:
    samples, busy = seen.samples, seen.stalls.busy
    working = busy & (samples.transactions > 0) & (samples.wal_bytes > 0)
    if samples.measure != "transactions" or working.sum() < _FEWEST_SAMPLES:
        return None
    low = np.quantile(samples.wal_bytes[working] / samples.transactions[working], 0.2)
    high = busy & (samples.wal_bytes > _SURGE * low * samples.transactions)
    each, chosen = [], np.zeros(len(samples), np.bool_)
    for run in runs(high):
        # The surge may not show until the sample after the one in which the checkpoint started.
        began, ended = seen.epochs[max(run.start - 1, 0)], seen.epochs[run.start + 1]
        starts = [
            c
            for c in facts.serving
            if "start-not-seen" not in c.partial and began <= (c.start_s or 0) <= ended
        ]
        if starts:
            each.append((starts[0], run))
            chosen[run] = True
    rest = working & ~high & ~seen.stalls.stalled
    if not each or rest.sum() < _FEWEST_SAMPLES:
        return None
    images = per_transaction(samples, samples.page_images, chosen)
    if images is None and seen.settings.get("full_page_writes") == "off":
        return None
    # An image is one page at most, so too few of them cannot be what made WAL grow.
    if (
        images is not None
        and images * seen.page_bytes < ((per_transaction(samples, samples.wal_bytes, chosen) or 0) - low) / 2
    ):
        return None
    return _Surges(each, chosen, rest)


def _wal_bound(seen: Observed, surges: _Surges, samples: Bools) -> bool:
    """Whether WAL was the bottleneck: flushes took longer, WAL grew faster, and the disk wrote mostly WAL."""
    calls, load = seen.calls, seen.loads[ClientIo.COMMIT]

    def wal_rate(chosen: Bools) -> float:
        return mean(seen.samples.wal_bytes, seen.samples.seconds * chosen) or 0

    sent = load.bytes[samples].sum(axis=0)
    own = sent[IoSource.WAL] + sent[IoSource.SEGMENTS] >= sent.sum() / 2
    return (
        bool(own)
        and calls.mean_flush_s(samples) >= 1.5 * calls.mean_flush_s(surges.rest)
        and wal_rate(samples) >= _SURGE * wal_rate(surges.rest)
    )


def _explanation(seen: Observed, surges: _Surges, said: str) -> Explanation:
    samples = seen.samples
    high, low = (
        per_transaction(samples, samples.wal_bytes, chosen) or 0 for chosen in (surges.samples, surges.rest)
    )
    seconds = units.duration(median(float(samples.seconds[run].sum()) for _, run in surges.each))
    evidence = [
        f"For {seconds} after the start, a transaction wrote {units.size(high)} of WAL, against "
        f"{units.size(low)}."
    ]
    figures = {"wal_bytes_per_transaction": high, "usual_wal_bytes_per_transaction": low}
    if images := per_transaction(samples, samples.page_images, surges.samples):
        evidence.append(f"That included {units.factor(images)} page images.")
        figures["page_images_per_transaction"] = images
    return Explanation(
        cause="full-page-writes",
        summary=_SUMMARY,
        evidence=[*evidence, said],
        figures=figures,
        precedence=Precedence.PAGE_IMAGES,
    )


def _from_benchmark(facts: Facts) -> Iterator[Chain]:
    """Find, with a log and a benchmark, a dip that is deepest soon after each start and then fades."""
    fold = facts.report.throughput.fold if facts.report.throughput else None
    if not (fold and fold.distinct and fold.depth_percent >= 100 * (1 - _DIP) and len(fold.checkpoints) > 1):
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
