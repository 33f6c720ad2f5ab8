"""After a checkpoint starts, each page's first change logs the whole page, and WAL surges."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.blame import Blame
from ckpttrace.diagnosis.case import Case, Chain, Claim, Conditions, numbers, periods_of
from ckpttrace.diagnosis.causes import frequent_checkpoints
from ckpttrace.diagnosis.depths import Depth
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.holdups import Victim
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.queues import Party
from ckpttrace.postgres.waits.stalls import runs
from ckpttrace.postgres.waits.summary import mean, per_transaction
from ckpttrace.trace.table import Bools

_SUMMARY = "Full-page images made WAL surge after a checkpoint started, and throughput fell with it."
_SURGE = 2
_DIP = 0.7
_FEWEST_TICKS = 3
# A dip that comes back with this many checkpoints is no accident.
_REPEATS = 3


@dataclass(frozen=True)
class _Surges:
    """Ticks with twice the WAL per transaction, from a checkpoint's start on. `rest` are the others."""

    each: list[tuple[Checkpoint, slice]]
    ticks: Bools
    rest: Bools


def explain(blame: Blame) -> Claim | None:
    if blame.victim is not Victim.COMMIT or blame.wait not in (Party.WAL, "filling"):
        return None
    surges = _surges(blame.case, blame.seen)
    if (
        not surges
        or surges.ticks[blame.ticks].mean() < 0.5
        or not _wal_bound(blame.seen, surges, blame.ticks)
    ):
        return None
    return _claim(blame.seen, surges, blame.waited("were busy with WAL itself"))


def notice(case: Case) -> Iterator[Chain]:
    """A saw-tooth need not fall below half, and a long one lowers the median that it is judged by."""
    for seen in case.observed:
        surges = _surges(case, seen)
        if not surges:
            continue
        progress = seen.ticks.progress
        level = float(np.median(progress[surges.rest]))
        dip = surges.ticks & (progress < _DIP * level) & (seen.ticks.waiting >= 0.5)
        dipped = [each for each, run in surges.each if dip[run][:_FEWEST_TICKS].mean() > 0.5]
        steady = np.quantile(progress[surges.rest], 0.2) > _DIP * level
        repeated = len(dipped) >= max(_REPEATS, 0.75 * len(surges.each))
        once = dipped and dip.sum() >= _FEWEST_TICKS and np.median(progress[dip]) < 0.6 * level
        # What stalled is explained elsewhere, whatever its cause.
        shallow = dip & ~seen.stalls.stalled
        if steady and (repeated or once) and shallow.any() and _wal_bound(seen, surges, dip):
            said = (
                f"Clients made {units.percent(np.median(progress[dip]) / level)} of their usual progress "
                "meanwhile."
            )
            claims = [frequent_checkpoints.claim_on(case, dipped), _claim(seen, surges, said)]
            yield Chain(
                claims=list(filter(None, claims)),
                confidence="likely",
                lost_s=float((seen.ticks.seconds * (1 - progress / level))[shallow].sum()),
                checkpoints=numbers(dipped),
                periods=periods_of(seen, shallow),
            )
    if not case.observed:
        yield from _from_benchmark(case)


def advise(conditions: Conditions, claim: Claim) -> str:
    now = conditions.now
    rarer = (
        f"{now('checkpoint_timeout')} and {now('max_wal_size')}, so that the surge comes less often. "
        "Recovery after a crash then takes longer."
    )
    if conditions.settings.get("wal_compression", "off") != "off":
        return f"With {now('wal_compression')} already set, raise {rarer}"
    return f"Set {now('wal_compression')} to lz4 (on, before version 15), which costs CPU. Also raise {rarer}"


def _surges(case: Case, seen: Observed) -> _Surges | None:
    ticks, busy = seen.ticks, seen.stalls.busy
    working = busy & (ticks.transactions > 0) & (ticks.wal_bytes > 0)
    if ticks.measure != "transactions" or working.sum() < _FEWEST_TICKS:
        return None
    low = np.quantile(ticks.wal_bytes[working] / ticks.transactions[working], 0.2)
    high = busy & (ticks.wal_bytes > _SURGE * low * ticks.transactions)
    each, chosen = [], np.zeros(len(ticks), np.bool_)
    for run in runs(high):
        # The surge may not show until the tick after the one in which the checkpoint started.
        began, ended = seen.epochs[max(run.start - 1, 0)], seen.epochs[run.start + 1]
        starts = [
            c
            for c in case.serving
            if "start-not-seen" not in c.partial and began <= (c.start_s or 0) <= ended
        ]
        if starts:
            each.append((starts[0], run))
            chosen[run] = True
    rest = working & ~high & ~seen.stalls.stalled
    if not each or rest.sum() < _FEWEST_TICKS:
        return None
    images = per_transaction(ticks, ticks.page_images, chosen)
    if images is None and seen.settings.get("full_page_writes") == "off":
        return None
    # An image is one page at most, so too few of them cannot be what made WAL grow.
    if (
        images is not None
        and images * seen.page_bytes < ((per_transaction(ticks, ticks.wal_bytes, chosen) or 0) - low) / 2
    ):
        return None
    return _Surges(each, chosen, rest)


def _wal_bound(seen: Observed, surges: _Surges, ticks: Bools) -> bool:
    """Flushes took longer, and the disk wrote more WAL than before and not mostly other things."""
    calls, load = seen.calls, seen.loads[Victim.COMMIT]

    def wal_rate(chosen: Bools) -> float:
        return mean(seen.ticks.wal_bytes, seen.ticks.seconds * chosen) or 0

    sent = load.bytes[ticks].sum(axis=0)
    own = sent[Party.WAL] + sent[Party.SEGMENTS] >= sent.sum() / 2
    return (
        bool(own)
        and calls.mean_flush_s(ticks) >= 1.5 * calls.mean_flush_s(surges.rest)
        and wal_rate(ticks) >= _SURGE * wal_rate(surges.rest)
    )


def _claim(seen: Observed, surges: _Surges, said: str) -> Claim:
    ticks = seen.ticks
    high, low = (
        per_transaction(ticks, ticks.wal_bytes, chosen) or 0 for chosen in (surges.ticks, surges.rest)
    )
    seconds = units.duration(median(float(ticks.seconds[run].sum()) for _, run in surges.each))
    evidence = [
        f"For {seconds} after the start, a transaction wrote {units.size(high)} of WAL, against "
        f"{units.size(low)}."
    ]
    figures = {"wal_bytes_per_transaction": high, "usual_wal_bytes_per_transaction": low}
    if images := per_transaction(ticks, ticks.page_images, surges.ticks):
        evidence.append(f"That included {units.factor(images)} page images.")
        figures["page_images_per_transaction"] = images
    return Claim(
        cause="full-page-writes",
        summary=_SUMMARY,
        evidence=[*evidence, said],
        figures=figures,
        depth=Depth.PAGE_IMAGES,
    )


def _from_benchmark(case: Case) -> Iterator[Chain]:
    """With a log and a benchmark: a dip that is deepest soon after each start, and fades while it writes."""
    fold = case.report.throughput.fold if case.report.throughput else None
    if not (fold and fold.distinct and fold.depth_percent >= 100 * (1 - _DIP) and len(fold.checkpoints) > 1):
        return
    folded = [each for each in case.logged if each.number in fold.checkpoints]
    writing = median([each.write_s or 0 for each in folded] or [0])
    if fold.trough_s > writing / 3:
        return
    claim = Claim(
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
        claims=list(filter(None, [frequent_checkpoints.claim_on(case, folded), claim])),
        confidence="likely" if fold.recovery_s and fold.recovery_s < 0.9 * writing else "possible",
        lost_s=lost * len(fold.checkpoints),
        checkpoints=fold.checkpoints,
    )
