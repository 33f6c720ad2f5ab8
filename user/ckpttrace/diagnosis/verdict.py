"""The verdict: healthy, trouble or unknown. It is healthy only if trouble would have been seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from ckpttrace import units
from ckpttrace.diagnosis.report import Report, Verdict
from ckpttrace.diagnosis.slow_statements import describe
from ckpttrace.kernel.quality import Quality
from ckpttrace.kernel.types import Device
from ckpttrace.postgres.log.notices import BACKUP
from ckpttrace.postgres.waits.types import Waits

# A trace still supports a verdict if it lost at most this share of its events, or differs by this much from
# PostgreSQL's or the kernel's counts.
TOLERATED = 0.01
# A WAL flush this long is slow on any storage: it is ten revolutions of a slow hard disk.
_SLOW_FLUSH_S = 0.1
# These causes are found only where clients felt them.
_FELT = ("not-checkpoint", "noisy-neighbour", "storage-error", "unexplained", "waiting-for-checkpoint")


def judged(report: Report) -> Report:
    """Add the verdict to a report that has its findings. The reasons say what the findings do not."""
    verdict, reasons = _judge(report)
    return replace(report, verdict=verdict, verdict_reasons=reasons)


def _judge(report: Report) -> tuple[Verdict, list[str]]:
    tested = [each.waits for each in report.recordings if each.waits and each.waits.lost_s is not None]
    busy = units.duration(sum(waits.busy_s for waits in tested))
    harm, blind = list(_panics(report)), list(_blind_spots(report))
    if report.findings or harm:
        felt = any(e.lost_s or e.cause in _FELT for e in report.findings)
        if tested and not (felt or harm or blind):
            harm.append(f"Clients were busy for {busy} and never stalled.")
        return "trouble", harm + [f"More may have been missed: {units.listing(blind)}."] * bool(blind)
    doubts = [*islice(_bad_signs(report), 1)]
    doubts += [f"No finding, but health is unknown: {units.listing(blind)}."] * bool(blind)
    if doubts:
        return "unknown", doubts
    if tested:
        return "healthy", [
            f"No finding: the server looks healthy. Clients were busy for {busy} and never stalled."
        ]
    if report.recordings:
        said = "No finding, but health is unknown: too little client work was seen to test for stalls."
        return "unknown", [said]
    if report.statistics and not report.checkpoints:
        said = f"No finding in {report.statistics.view}, but totals hide single slow checkpoints and stalls."
        return "unknown", [f"{said} The server's log shows more."]
    said = "No finding: no checkpoint in the log points to a problem. Only a recording can rule one out."
    return "unknown", [said] * bool(report.checkpoints) + list(_besides(report))


def _besides(report: Report) -> Iterator[str]:
    """What a log shows of slow statements and backups that is no finding."""
    if log := report.log:
        yield from map(describe, log.slow_statements)
        if waited := [each.seconds for each in log.waiters if each.who == BACKUP]:
            yield f"A backup waited up to {units.duration(max(waited))} for its checkpoint."


def _panics(report: Report) -> Iterator[str]:
    for failure in report.log.failures if report.log else ():
        if failure.error is None:
            when = f" at {units.moment(failure.first)}" * bool(failure.first)
            yield f"The server crashed with a PANIC{when}, for a reason that only its log can tell."
    if report.log and (crashes := report.log.crashes) and not any(each.panic for each in report.log.failures):
        when = f"{len(crashes):,} times, first at" if len(crashes) > 1 else "at"
        yield f"The server crashed {when} {units.moment(crashes[0])}. Its log names the process that died."


def recorder_blind_spots(quality: Quality, devices: Sequence[Device], whole: bool) -> Iterator[str]:
    """What the recorder is known to have missed. The report may not be of `whole` traces."""
    lost = quality.lost_events or 0
    # What was kept is counted over a whole trace, so the share lost in a part of it is not known.
    kept = (quality.events or 0) * whole
    if lost > TOLERATED * (lost + kept) or quality.lost_by_kind.get("mark"):
        yield f"the recorder lost {units.plural(lost, 'event')}"
    if any(
        _apart((each.compared or each).write_bytes, each.diskstats.write_bytes, 0)
        for each in devices
        if each.agreement == "differs" and each.diskstats
    ):
        yield "the trace's counts differ from /proc/diskstats"


def _blind_spots(report: Report) -> Iterator[str]:
    yield from recorder_blind_spots(report.quality, report.devices, all(e.whole for e in report.recordings))
    if any(
        _apart(ours, theirs, 1)
        for each in report.checkpoints
        if each.agrees_with_server is False and each.server
        for ours, theirs in ((each.buffers, each.server.buffers), (each.sync_files, each.server.sync_files))
    ):
        yield "the trace's counts differ from PostgreSQL's own"
    if any(each.waits and not each.waits.saw_events for each in report.recordings):
        yield "neither the kernel nor SQL showed the clients' wait events"
    if unsampled := sum(each.waits.unsampled_s for each in report.recordings if each.waits):
        yield f"for {units.duration(unsampled)} the clients were not sampled"


def _apart(ours: int | None, theirs: int | None, least: int) -> bool:
    return ours is not None and theirs is not None and abs(ours - theirs) > max(least, TOLERATED * theirs)


def _bad_signs(report: Report) -> Iterator[str]:
    """Reasons not to call the server healthy, even though nothing was found."""
    every = [each.waits for each in report.recordings if each.waits]
    hanging = [call.seconds for waits in every for call in waits.slow_calls if not call.returned]
    if max(hanging, default=0) >= 1:
        yield (
            f"No finding yet, but a sync had run for {units.duration(max(hanging))} when the recording "
            "ended. Record until it returns."
        )
    if (blocked_s := max((waits.postmaster_blocked_s or 0 for waits in every), default=0)) >= 1:
        yield (
            f"No finding, but the postmaster was stopped or blocked for {units.duration(blocked_s)}. Any "
            "client that tried to connect then had to wait."
        )
    if crowded_s := sum(waits.crowded_out_s or 0 for waits in every):
        yield (
            f"No finding, but for {units.duration(crowded_s)} the server did under half its usual work while "
            "other programs had most of the CPUs. Clients that run on this host may have been starved."
        )
    for each in report.checkpoints:
        if "end-of-recovery" in each.causes:
            yield (
                "No finding, but the server went through recovery, as after a crash, before checkpoint "
                f"{each.number}. Its log says why."
            )
    for each in report.checkpoints:
        if "abandoned" in each.partial:
            yield f"No finding, but the server gave up {each.kind} {each.number}. Its log says why."
    for doubt in filter(None, map(_doubt, every)):
        yield (
            f"No finding, but {doubt}. The whole recording may lie inside a stall. Record for longer, so "
            "that it includes better seconds to compare with."
        )


def _doubt(waits: Waits) -> str | None:
    """What speaks against health in a recording with no stall."""
    slow = [each for each in waits.phases if (each.wal_flush.p50_s or 0) >= _SLOW_FLUSH_S]
    if sum(each.wal_flush.total_s for each in slow) > waits.busy_s / 2 >= 0.75:
        typical = max(slow, key=lambda each: each.wal_flush.total_s).wal_flush.p50_s
        return f"a WAL flush typically took {units.duration(typical)}"
    if waits.lost_s is None and (series := waits.series):
        points = zip(series.seconds, series.waiting, strict=True)
        if (held := sum(seconds for seconds, waiting in points if (waiting or 0) >= 1)) >= 1.5:
            return f"for {units.duration(held)} clients waited, with too little progress to judge"
    return None
