"""Another program's I/O, or the journal commits that it forces, hold up the server's."""

from collections.abc import Iterator

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts, numbers, periods_of
from ckpttrace.postgres.waits.disk_usage import DiskUsage, cost
from ckpttrace.postgres.waits.io_sources import IoSource
from ckpttrace.postgres.waits.stall_details import ClientIo, StallDetail


def explain(delay: Delay) -> Explanation | None:
    if usage := delay.behind(IoSource.NEIGHBOUR):
        return _explanation(delay.detail, usage, delay.waited(f"queued behind its requests on {delay.disk}"))
    if delay.operation is None:
        return None
    load, held = delay.seen.loads[delay.operation], delay.detail.held[delay.operation]
    work = cost(load.requests, load.bytes)[delay.samples].sum(axis=0)
    theirs = held.usage_by_source.get(IoSource.NEIGHBOUR)
    # The other program is the root cause of throttling or of a busy journal if it wrote more than the server
    # did.
    if (
        theirs
        and work[IoSource.NEIGHBOUR]
        > work[IoSource.CHECKPOINT : IoSource.BACKENDS + 1].sum() + work[IoSource.WAL] / 2
    ):
        if delay.wait == "throttled":
            return _explanation(
                delay.detail, theirs, delay.waited("slept at a dirty limit that it had filled")
            )
        if delay.wait is IoSource.JOURNAL:
            return _explanation(delay.detail, theirs, delay.waited("waited for the journal that it shares"))
    return None


def notice(facts: Facts) -> Iterator[Chain]:
    """Find a program that never stops. It causes no stall, but commits or reads mostly queue behind it."""
    for seen in facts.observed:
        for operation in (ClientIo.COMMIT, ClientIo.READ):
            samples, details = np.zeros(len(seen.samples), np.bool_), []
            for detail in seen.crowded:
                behind = detail.held[operation].behind[:, IoSource.NEIGHBOUR]
                samples[detail.samples] = behind >= seen.samples.seconds[detail.samples] / 2
                details.append((float(behind[samples[detail.samples]].sum()), detail))
            seconds = float(seen.samples.seconds[samples].sum())
            others = seen.stalls.busy & ~seen.stalls.stalled & ~samples
            quiet = others & (seen.loads[operation].requests[:, IoSource.NEIGHBOUR] == 0)
            progress = seen.samples.progress
            if seconds < 3 * NOTICEABLE_S or (
                quiet.any() and progress[samples].mean() > progress[quiet].mean() / 2
            ):
                continue
            held, detail = sum(held for held, _ in details), max(details, key=lambda pair: pair[0])[1]
            waited = (
                f"For {units.duration(held)} of {units.duration(seconds)} examined, "
                f"{'WAL flushes' if operation is ClientIo.COMMIT else 'reads'} queued behind its requests."
            )
            periods = periods_of(seen, samples)
            yield Chain(
                explanations=[
                    _explanation(detail, detail.held[operation].usage_by_source[IoSource.NEIGHBOUR], waited)
                ],
                confidence="likely",
                weight_s=held,
                checkpoints=numbers(facts.during(periods)),
                periods=periods,
            )


def advise(conditions: Conditions, explanation: Explanation) -> str:
    return (
        f"Move {units.listing(explanation.processes) or 'the other program'} to another disk or a quiet "
        "hour, or limit it with io.max in a cgroup, which makes it take longer. No checkpoint setting helps."
    )


def _explanation(detail: StallDetail, usage: DiskUsage, waited: str) -> Explanation:
    names = units.listing(detail.neighbours)
    sent = f"{units.size(usage.bytes)} in {units.plural(usage.requests, 'request')}"
    if detail.exact and names:
        who = f"{names} sent {sent}."
    else:
        who = f"The kernel sent {sent} for files that are not the cluster's."
        who += f" {names} had written to them." if names else " Their writer was not seen."
    return Explanation(
        cause="noisy-neighbour",
        summary=f"Another program{f', {names},' if names else ''} took up the disk.",
        evidence=[who, waited],
        figures={"neighbour_bytes": usage.bytes, "neighbour_requests": usage.requests},
        processes=detail.neighbours,
        precedence=Precedence.NEIGHBOUR,
    )
