"""max_wal_size or explicit requests start checkpoints long before the timer would."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from ckpttrace import units
from ckpttrace.diagnosis.advice.server import DEFAULT_TIMEOUT_S
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import Conditions, Facts, amount, numbers
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.log.summary import cause_of
from ckpttrace.postgres.waits.io_sources import IoSource

# The default of checkpoint_warning.
_WARNING_S = 30
# A few in a row are what a bulk load or CREATE DATABASE causes on any server.
_FEWEST_GAPS = {"wal": 2, "requested": 4}


@dataclass(frozen=True)
class _EarlyCheckpoints:
    """Checkpoints that one trigger started too soon. `gaps` are the seconds since each one's predecessor."""

    started_by: str
    checkpoints: list[Checkpoint]
    gaps: list[float]


def explain(delay: Delay) -> Explanation | None:
    """Explain a wait behind the writes or the page images of a checkpoint that came too soon."""
    behind = delay.behind(IoSource.CHECKPOINT) or delay.behind_page_images
    return explanation_for(delay.facts, delay.checkpoints) if behind else None


def explanation_for(facts: Facts, checkpoints: list[Checkpoint]) -> Explanation | None:
    """This cause's explanation, if one of `checkpoints` came too soon."""
    hit = set(numbers(checkpoints))
    return next(
        (_explanation(facts, each) for each in _series(facts) if hit & set(numbers(each.checkpoints))), None
    )


def notice(facts: Facts) -> Iterator[Chain]:
    found, log = _series(facts), facts.report.log
    for each in found:
        yield Chain(
            explanations=[_explanation(facts, each)],
            confidence="likely",
            checkpoints=numbers(each.checkpoints),
        )
    # If the log has the checkpoints too, a single warning is put down to a bulk load.
    if log and log.too_frequent > bool(facts.serving) and not found:
        often = log.too_frequent >= max(_FEWEST_GAPS["wal"], len(facts.serving) / 10)
        forced = [each for each in facts.serving if _started_by(each) == "wal"]
        yield Chain(
            explanations=[_explanation(facts, _EarlyCheckpoints("wal", forced, []))],
            confidence="likely" if often else "possible",
            checkpoints=numbers(forced),
        )
    totals = facts.report.statistics
    # A standby counts its requests otherwise, and a log shows what the totals only suggest.
    if (
        totals
        and not (totals.restartpoints or facts.serving)
        and totals.requested > max(totals.timed, _FEWEST_GAPS["requested"])
    ):
        count = totals.requested + totals.timed
        explanation = Explanation(
            cause="frequent-checkpoints",
            summary="Most checkpoints came before their time, most often because max_wal_size is too small.",
            evidence=[
                f"{totals.requested:,} of {count:,} ({units.percent(totals.requested / count)}) "
                "were requested. "
                "That also counts CHECKPOINT and backups, which only the server's log tells apart."
            ],
            figures={"requested_share": totals.requested / count},
        )
        yield Chain(explanations=[explanation], confidence="possible")


def advise(conditions: Conditions, explanation: Explanation) -> str:
    if "requested" in explanation.figures:
        return (
            "Find what asks for them, and ask less often: a CHECKPOINT in a script, a backup, or CREATE or "
            "DROP DATABASE. log_statement shows it. Recovery after a crash then has more WAL to replay."
        )
    return (
        f"Raise {conditions.wal_limit} until {conditions.now('checkpoint_timeout')} starts "
        f"them. It takes that much disk, and recovery after a crash takes longer."
    )


def _started_by(checkpoint: Checkpoint) -> str | None:
    if checkpoint.forced_by_recorder or checkpoint.kind != "checkpoint" or "time" in checkpoint.causes:
        return None
    return cause if (cause := cause_of(checkpoint.causes)) in _FEWEST_GAPS else None


def _one_server(facts: Facts, first_s: float, second_s: float) -> bool:
    """Whether two times are known to be of one server. Two traces may be of different servers."""
    recordings = facts.report.recordings
    return (
        bool(facts.report.log)
        or len(recordings) < 2
        or any(each.start_s <= first_s and second_s <= each.start_s + each.seconds for each in recordings)
    )


def _series(facts: Facts) -> list[_EarlyCheckpoints]:
    pairs = [
        (after, after.start_s - before.start_s)
        for before, after in pairwise(facts.serving)
        if before.start_s and after.start_s and after.number == before.number + 1
        if "start-not-seen" not in before.partial and _one_server(facts, before.start_s, after.start_s)
    ]
    timed = [gap for each, gap in pairs if each.causes == ["time"]]
    known = [amount(seen.settings.get("checkpoint_timeout")) for seen in facts.observed]
    timeout = next(filter(None, known), None) or (min(timed) if timed else DEFAULT_TIMEOUT_S)
    counts = Counter(_started_by(each) for each in facts.serving)
    found = []
    for started_by, fewest in _FEWEST_GAPS.items():
        usual = counts[started_by] > len(facts.serving) / 2
        # If this trigger starts most checkpoints, half the timeout is too soon. Otherwise the gap must also
        # be under checkpoint_warning.
        limit = max(timeout / 2, 0) if usual else min(_WARNING_S, timeout / 2)
        soon = [
            (c, gap) for c, gap in pairs if _started_by(c) == started_by and gap < limit and c.buffers != 0
        ]
        if len(soon) >= max(fewest, counts[started_by] / 4 if usual else len(facts.serving) / 10):
            found.append(_EarlyCheckpoints(started_by, [each for each, _ in soon], [gap for _, gap in soon]))
    return found


def _explanation(facts: Facts, series: _EarlyCheckpoints) -> Explanation:
    by_wal = series.started_by == "wal"
    evidence, figures = [], {series.started_by: float(len(series.checkpoints))}
    if series.gaps:
        figures["interval_s"] = median(series.gaps)
        evidence.append(
            f"{len(series.gaps):,} of {len(facts.serving):,} checkpoints were started by "
            f"{'WAL volume' if by_wal else 'a request'} soon after the one before, typically "
            f"{units.duration(figures['interval_s'])}."
        )
    if facts.report.log and (warned := facts.report.log.too_frequent) and by_wal:
        evidence.append(
            f"The server logged {units.plural(warned, 'warning')} that they occur too frequently."
        )
    distances = [each.server.distance_bytes if each.server else None for each in series.checkpoints]
    rates = [size / gap for size, gap in zip(distances, series.gaps, strict=False) if size and gap > 0]
    rates = rates or [
        each.wal.volume_bytes / each.seconds for each in facts.report.recordings if each.seconds
    ]
    if rates and by_wal:
        figures["wal_bytes_per_s"] = median(rates)
        evidence.append(f"WAL grew by {units.size(figures['wal_bytes_per_s'])}/s.")
    starts = [each.start_s for each in facts.serving if each.start_s]
    if by_wal and series.gaps and (seen_s := max(starts) - min(starts)) < DEFAULT_TIMEOUT_S:
        evidence.append(
            f"They all began within {units.duration(seen_s)}, which cannot tell whether this load lasts."
        )
    if images := next(
        filter(None, (seen.waits.page_images_per_transaction for seen in facts.observed)), None
    ):
        figures["page_images_per_transaction"] = images
        evidence.append(
            f"Each makes pages be logged whole again: {units.factor(images)} images a transaction."
        )
    return Explanation(
        cause="frequent-checkpoints",
        summary=f"{'The volume of WAL' if by_wal else 'Requests'} forced one checkpoint soon after another.",
        evidence=evidence,
        figures=figures,
        precedence=Precedence.FREQUENT,
        holder="checkpoint",
    )
