"""Small requests, few of which continue the one before, take up all of the disk's time."""

from collections.abc import Iterator, Sequence

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts, span_of
from ckpttrace.diagnosis.types import Period
from ckpttrace.kernel.devices import seeks
from ckpttrace.kernel.disk_usage import SMALL_BYTES
from ckpttrace.kernel.sequentiality import FEWEST_PAGES, backward_share
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.io_sources import ClientIo, IoSource
from ckpttrace.trace.facts import Disk

_SUMMARY = "Small, scattered write requests took up all of the disk's time."
# Flash serves a small write in far less, so there its size is not what saturates the disk.
_COSTLY_REQUEST_S = 0.0005
# Half of the steps go backwards in a random order, and none in a sorted one.
_UNSORTED = 0.2


def explain(delay: Delay) -> Explanation | None:
    usage = delay.behind(IoSource.CHECKPOINT, IoSource.FSYNC, IoSource.FLUSHER, IoSource.BACKENDS)
    if not usage or not delay.operation or usage.requests < FEWEST_PAGES:
        return None
    each_s, unsorted = usage.device_s / usage.requests, _backward(delay.checkpoints)
    costly = each_s >= _COSTLY_REQUEST_S or unsorted
    if usage.mean_bytes > SMALL_BYTES / 2 or usage.adjacent_share > 0.5 or not costly:
        return None
    disks = delay.seen.disks[delay.operation]
    limited = usage.ceiling and usage.ceiling.exact and not seeks(disks)
    evidence = [
        delay.waited(f"queued behind {units.plural(usage.requests, 'data request')} on {delay.disk}"),
        *_sizes(usage.mean_bytes, each_s, usage.adjacent_share, unsorted, disks),
    ]
    return Explanation(
        cause="scattered-writes",
        summary=_SUMMARY,
        evidence=evidence,
        figures=_figures(usage.mean_bytes, each_s, unsorted),
        precedence=Precedence.UNSORTED
        if unsorted
        else Precedence.SMALL_REQUESTS
        if limited
        else Precedence.SEEKS,
    )


def notice(facts: Facts) -> Iterator[Chain]:
    """Find a checkpoint without clients that saturated the disk for seconds, a page or two at a time."""
    for seen in facts.observed:
        for each in facts.unattended(seen):
            io, span, unsorted = each.io, span_of(each), _backward([each])
            if not (span and io and io.requests and io.bytes_per_request and io.device_busy_s):
                continue
            busy_s, each_s = io.device_busy_s, io.device_busy_s / io.requests
            saturated = busy_s >= max(3 * NOTICEABLE_S, 0.75 * (span[1] - span[0]))
            small = io.bytes_per_request <= SMALL_BYTES / 4 and (io.adjacent_request_share or 0) <= 0.5
            if saturated and small and (unsorted or each_s >= 2 * _COSTLY_REQUEST_S):
                evidence = [
                    f"The {io.requests:,} requests of {each.kind} {each.number} kept the disk busy for "
                    f"{units.duration(busy_s)} of its {units.duration(span[1] - span[0])}.",
                    *_sizes(
                        io.bytes_per_request,
                        each_s,
                        io.adjacent_request_share,
                        unsorted,
                        seen.disks[ClientIo.WRITE],
                    ),
                ]
                figures = _figures(io.bytes_per_request, each_s, unsorted)
                yield Chain(
                    explanations=[
                        Explanation(
                            cause="scattered-writes", summary=_SUMMARY, evidence=evidence, figures=figures
                        )
                    ],
                    confidence="likely",
                    weight_s=span[1] - span[0],
                    checkpoints=[each.number],
                    periods=[Period(start_s=span[0], seconds=span[1] - span[0])],
                )


def advise(conditions: Conditions, explanation: Explanation) -> str:
    now = conditions.now
    if not conditions.checkpoint:
        return (
            "Use keys that grow in order, which dirty fewer index pages, or a disk that takes more requests."
        )
    if conditions.settings.get("checkpoint_sort") == "off":
        return f"Turn {now('checkpoint_sort')} on, as in a stock server. It costs a sort in memory."
    return (
        f"Raise {now('checkpoint_timeout')} and {now('max_wal_size')}: each checkpoint then finds more dirty "
        "pages side by side and has longer to write them, and recovery after a crash takes longer. Keys that "
        "grow in order dirty fewer index pages than random ones. Failing that, the load needs a disk that "
        "takes more requests a second."
    )


def _backward(checkpoints: Sequence[Checkpoint]) -> float | None:
    """The share of write calls that went backwards in their file, if the checkpoint was unsorted."""
    orders = [each.io.call_order for each in checkpoints if each.io and each.io.pages >= FEWEST_PAGES]
    return next((share for order in orders if (share := backward_share(order) or 0) >= _UNSORTED), None)


def _sizes(
    size: float, each_s: float, adjacent: float | None, backward: float | None, disks: Sequence[Disk]
) -> list[str]:
    said = [f"They averaged {units.size(size)} and {units.duration(each_s)} of the disk's time each."]
    if adjacent is not None and seeks(disks):
        said.append(f"{units.percent(1 - adjacent)} of them made the disk seek.")
    if backward:
        said.append(f"The checkpoint was unsorted: {units.percent(backward)} of its writes went backwards.")
    return said


def _figures(size: float, each_s: float, backward: float | None) -> dict[str, float]:
    return {"bytes_per_request": size, "seconds_per_request": each_s} | (
        {"backward_share": backward} if backward else {}
    )
