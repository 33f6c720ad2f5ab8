"""The incidents, the findings and the verdict. It is healthy only if trouble would have been seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ckpttrace import units
from ckpttrace.diagnosis.directory.causes import Explanation, explain
from ckpttrace.diagnosis.directory.types import Cause, DirectoryReport, Finding, Incident, Victim
from ckpttrace.diagnosis.storage_error import is_lack_of_space, sentences
from ckpttrace.diagnosis.verdict import TOLERATED, recorder_blind_spots
from ckpttrace.directory.holders import Hold
from ckpttrace.directory.measure import Measured
from ckpttrace.directory.waits import Wait
from ckpttrace.kernel import sleeps
from ckpttrace.kernel.writeback import limits_at
from ckpttrace.trace.reader import Trace
from ckpttrace.units import SECOND

_HANGING_S = 1


def diagnose(report: DirectoryReport, measured: Sequence[Measured]) -> DirectoryReport:
    found = [each for one in measured for each in incidents(one.calls.trace, one.holds)]
    report = replace(report, incidents=found, findings=[*_storage_error(report), *_findings(found)])
    blind = units.listing(list(_blind_spots(report)))
    if report.findings:
        return replace(
            report, verdict="trouble", verdict_reasons=[f"More may have been missed: {blind}."] * bool(blind)
        )
    if not any(each.writers for each in report.recordings):
        blind = units.listing(["nothing was written or synced under the directories", *[blind] * bool(blind)])
    if blind:
        return replace(report, verdict_reasons=[f"No finding, but health is unknown: {blind}."])
    return replace(report, verdict="healthy", verdict_reasons=["No finding: no writer stalled."])


def incidents(trace: Trace, holds: Sequence[Hold]) -> list[Incident]:
    """Holds that overlap and have one cause and one holder are one incident."""
    groups: list[list[tuple[Hold, Explanation]]] = []
    latest: dict[object, list[tuple[Hold, Explanation]]] = {}
    for hold in holds:
        found = explain(hold, limits_at(trace, hold.start))
        group = latest.get(key := (found.cause, found.holder))
        if not group or max(each.end for each, _ in group) < hold.start:
            groups.append(group := [])
        latest[key] = group
        group.append((hold, found))
    return [_incident(trace, group) for group in groups]


def _incident(trace: Trace, group: list[tuple[Hold, Explanation]]) -> Incident:
    # A throttled write waits both in its call and at the dirty limit, and the call says more.
    in_calls = {hold.waiter[:2] for hold, _ in group if hold.call and hold.kernel == sleeps.THROTTLED}
    told = [
        pair for pair in group if pair[0].waiter.wait != Wait.THROTTLED or pair[0].waiter[:2] not in in_calls
    ]
    # One who waits for another's load says more than the one who made it.
    told.sort(key=lambda pair: (bool(pair[0].load and pair[0].load.own), -pair[0].lost_s))
    first, found = told[0]
    start, end = min(hold.start for hold, _ in group), max(hold.end for hold, _ in group)
    call = (
        f"{first.call} of {first.path}, for up to {units.duration(first.longest_s)}"
        if first.call
        else "a write"
    )
    return Incident(
        start_s=trace.epoch(start),
        seconds=(end - start) / SECOND,
        lost_s=max(hold.lost_s for hold, _ in group),
        cause=found.cause,
        confidence=found.confidence,
        summary=found.summary,
        evidence=found.evidence,
        advice=found.advice,
        holder=found.holder,
        chain=[call, *found.links],
        stack=list(first.stack),
        victims=[
            Victim(
                program=hold.waiter.program,
                thread=hold.waiter.thread,
                pid=hold.pid,
                threads=hold.threads,
                seconds=hold.waited_s,
                call=hold.call,
                path=hold.path,
                longest_s=hold.longest_s,
                kernel=hold.kernel,
            )
            for hold, _ in told
        ],
    )


def _findings(found: Sequence[Incident]) -> list[Finding]:
    by_cause: dict[Cause, list[Incident]] = {}
    for each in sorted(found, key=lambda incident: -incident.lost_s):
        by_cause.setdefault(each.cause, []).append(each)
    findings = [
        Finding(
            cause=cause,
            confidence=own[0].confidence,
            summary=own[0].summary,
            lost_s=sum(each.lost_s for each in own),
            evidence=own[0].evidence,
            processes=list(
                dict.fromkeys(e.holder.name for e in own if e.holder.name and e.holder.kind != "device")
            ),
            advice=own[0].advice,
        )
        for cause, own in by_cause.items()
    ]
    return sorted(findings, key=lambda finding: -(finding.lost_s or 0))


def _storage_error(report: DirectoryReport) -> Iterator[Finding]:
    if failures := [failure for each in report.recordings for failure in each.failures]:
        full = all(map(is_lack_of_space, failures))
        yield Finding(
            cause="storage-error",
            confidence="proven",
            summary="The disk is full." if full else "A write or a sync failed.",
            lost_s=None,
            evidence=sentences(failures),
            processes=[],
            advice="Make room, or enlarge the filesystem."
            if full
            else "Read the kernel's log with dmesg, and check the device, the filesystem and the data.",
        )


def _blind_spots(report: DirectoryReport) -> Iterator[str]:
    recordings = report.recordings
    yield from recorder_blind_spots(report.quality, report.devices, all(each.whole for each in recordings))
    if report.quality.lost_by_kind.get("file"):
        yield "some files were not seen or not named"
    written = sum(each.written_bytes for each in recordings)
    if (unseen := sum(each.bytes_by_way.get("block-layer", 0) for each in recordings)) > TOLERATED * written:
        yield f"no call shows how long the writers of {units.size(unseen)} waited"
    if "task-iterator" in report.quality.missing_probes and any(
        "page-cache" in e.bytes_by_way for e in recordings
    ):
        yield "this kernel does not show waits outside calls"
    if (open_s := max(each.oldest_open_request_s or 0 for each in recordings)) >= _HANGING_S:
        yield f"a request had waited for {units.duration(open_s)} when the recording ended"
