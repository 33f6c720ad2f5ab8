"""The disk is at a ceiling of requests or bytes a second, or the server's cgroup is at its quota."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts, numbers, periods_of
from ckpttrace.kernel.cgroup_limits import Limit
from ckpttrace.kernel.devices import seeks
from ckpttrace.postgres.waits.io_per_sample import DiskLoad
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.trace.table import Bools, Floats

# This share of a quota counts as reaching it, since it is also charged for cache flushes and metadata that
# are not counted here.
_AT_QUOTA = 0.6
# A rate this far above a quota was charged to another group, or is one large request that had waited for its
# turn.
_BEYOND_QUOTA = 1.5
_LASTING_S = 3 * NOTICEABLE_S
_NO_PAUSE = 0.97


def explain(delay: Delay) -> Explanation | None:
    disk, seen = delay.hold.disk, delay.seen
    if disk is None:
        return None
    for limit, load, in_force in seen.quotas:
        reached = delay.samples & in_force & (_rates(seen, limit, load) >= _AT_QUOTA * limit.per_s)
        if reached.sum() >= delay.samples.sum() / 2:
            explanation = _quota(seen, limit, load, delay.samples & in_force)
            return replace(explanation, evidence=[*explanation.evidence, delay.waited("waited for it")])
    if not (disk.usage and (ceiling := disk.usage.ceiling)):
        return None
    # A hard disk's seeks come at a fairly even rate too, and so may the work of a disk that is merely slow.
    seeking = ceiling.unit == "requests" and seeks(seen.disks[disk.operation])
    if (seeking or not disk.heavy) and not ceiling.exact:
        return None
    immediate = any("immediate" in each.causes for each in delay.checkpoints)
    burst = delay.source is IoSource.CHECKPOINT and immediate and ceiling.unit == "bytes"
    burst |= bool(delay.behind(IoSource.WAL, IoSource.READS))
    reading = delay.source is IoSource.READS
    rate = _shown(ceiling.per_s, ceiling.unit == "bytes")
    return Explanation(
        cause="device-limit",
        summary=f"The disk was at a ceiling of about {rate}.",
        evidence=[
            f"With requests always waiting, {delay.disk} completed an even {rate}.",
            delay.waited("waited their turn"),
        ],
        figures={f"ceiling_{ceiling.unit}_per_s": ceiling.per_s} | ({"reading": 1} if reading else {}),
        at_most="likely",
        precedence=Precedence.CEILING_OF_BURST if burst else Precedence.CEILING_OF_STEADY_LOAD,
    )


def notice(facts: Facts) -> Iterator[Chain]:
    for seen in facts.observed:
        for limit, load, in_force in seen.quotas:
            felt = (seen.samples.waiting >= 0.5) | ~seen.busy
            share = _rates(seen, limit, load) / limit.per_s
            reached = felt & in_force & (share >= 0.85) & (share <= _BEYOND_QUOTA * len(limit.disks))
            if (seconds := float(seen.samples.seconds[reached].sum())) >= _LASTING_S - 0.1:
                periods = periods_of(seen, reached)
                yield Chain(
                    explanations=[_quota(seen, limit, load, reached)],
                    confidence="likely",
                    weight_s=seconds,
                    checkpoints=numbers(facts.during(periods)),
                    periods=periods,
                    by_checkpoint=bool(seen.calls.checkpointer_bytes[reached].any()),
                )
    yield from _behind_schedule(facts)


def advise(conditions: Conditions, explanation: Explanation) -> str:
    spread = (
        f"raise {conditions.now('checkpoint_timeout')} and {conditions.wal_limit}, so that "
        "checkpoints write less each second. Recovery after a crash then takes longer."
    )
    if not conditions.checkpoint:
        spread = "write less at a time, in smaller batches."
    if "reading" in explanation.figures:
        spread = "read less: pg_stat_statements shows the queries, and more memory keeps more pages cached."
    if "quota_per_s" in explanation.figures:
        return f"Raise the quota, which leaves less of the disk to the other groups. Or {spread}"
    return (
        "Give the volume a higher limit, which costs more, and check whether it lives on burst credit. Or "
        f"{spread}"
    )


def _rates(seen: Observed, limit: Limit, load: DiskLoad) -> Floats:
    table = load.read if limit.key.startswith("r") else load.written
    rates: Floats = table[:, int(limit.key.endswith("bps"))] / seen.samples.seconds
    return rates


def _shown(per_s: float, in_bytes: bool) -> str:
    return f"{units.size(per_s)}/s" if in_bytes else f"{units.count(per_s)} requests a second"


def _quota(seen: Observed, limit: Limit, load: DiskLoad, samples: Bools) -> Explanation:
    seconds, reading = seen.samples.seconds[samples], limit.key.startswith("r")
    used = float(np.average(_rates(seen, limit, load)[samples], weights=seconds))
    evidence = f"{limit.file} allows {limit.key}={limit.per_s} on {limit.disk_name}"
    figures: dict[str, float] = {"quota_per_s": limit.per_s} | ({"reading": 1} if reading else {})
    # Far above the quota, the disks' rate says nothing about what the quota was charged.
    if used <= _BEYOND_QUOTA * limit.per_s:
        figures["used_per_s"] = used
        evidence += (
            f", and for {units.duration(float(seconds.sum()))} the server {'read' if reading else 'wrote'} "
            f"{_shown(used, limit.key.endswith('bps'))}"
        )
    return Explanation(
        cause="device-limit",
        summary="The server's control group was at its I/O quota.",
        evidence=[f"{evidence}."],
        figures=figures,
        precedence=Precedence.QUOTA,
        at_most="likely",
        holder="device",
    )


def _behind_schedule(facts: Facts) -> Iterator[Chain]:
    """Find, in a log, timed checkpoints whose write phase alone outlasted checkpoint_timeout."""
    timed = [each for each in facts.logged if each.causes == ["time"] and each.kind == "checkpoint"]
    gaps = [
        b.start_s - a.start_s
        for a, b in pairwise(timed)
        if a.start_s and b.start_s and b.number == a.number + 1
    ]
    # The setting cannot be under 30 s.
    timeout = min((gap for gap in gaps if gap >= 29), default=None)
    late = [each for each in timed if timeout and (each.write_s or 0) > 1.2 * timeout]
    due = f"though one is due every {units.duration(timeout)}"
    # If all of them are late, the timeout does not show, and each begins as the one before ends.
    if timeout and len(gaps) > 2 and median(each.write_s or 0 for each in timed) > _NO_PAUSE * median(gaps):
        late, due = (
            timed,
            "and they ran without a pause. Only a checkpoint_completion_target of 1 intends that",
        )
    if timeout and late:
        worst = max(late, key=lambda each: each.write_s or 0)
        explanation = Explanation(
            cause="device-limit",
            summary="A paced checkpoint could not keep its schedule, as when the disk is at its limit.",
            evidence=[
                f"Checkpoint {worst.number} took {units.duration(worst.write_s)} to write "
                f"{units.plural(worst.buffers, 'buffer')}, {due}."
            ],
            figures={"write_s": worst.write_s or 0, "interval_s": timeout},
        )
        yield Chain(explanations=[explanation], confidence="possible", checkpoints=numbers(late))
