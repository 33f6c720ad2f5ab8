"""Words around the findings, and for their absence."""

from collections import Counter
from datetime import datetime, timedelta

from ckpttrace import units
from ckpttrace.model.findings import Finding
from ckpttrace.model.report import Report
from ckpttrace.model.waits import Waits

_MOST_NAMED = 4
# Ten turns of a slow hard disk.
_SLOW_FLUSH_S = 0.1
_STORAGE = ("IO:", "LWLock:WAL")
# Unlike the other timeouts, these are no sleep by choice.
_POLLING = ("Timeout:RegisterSyncRequest", "Timeout:SpinDelay")


def title(finding: Finding) -> str:
    """Its confidence and its cost."""
    cost = f", explains {units.duration(finding.lost_s)} of lost progress" if finding.lost_s else ""
    return f"{finding.confidence}{cost}"


def when(report: Report, finding: Finding) -> str:
    """The checkpoints and the seconds affected."""
    said = []
    if finding.checkpoints:
        noun = "checkpoint" if len(finding.checkpoints) == 1 else "checkpoints"
        said.append(f"{noun} {_some([str(number) for number in finding.checkpoints])}")
    if finding.periods:
        said.append(
            _some([f"{clock(report, p.start_s)} for {units.duration(p.seconds)}" for p in finding.periods])
        )
    return "; ".join(said)


def clock(report: Report, epoch_s: float) -> str:
    """The time of day, in the zone of the report's other times."""
    known = [(each.start_s, each.start) for each in report.recordings]
    known = known or [
        (each.start_s, each.start) for each in report.checkpoints if each.start_s and each.start
    ]
    if not known:
        return units.UNKNOWN
    start_s, start = min(known, key=lambda pair: abs(pair[0] - epoch_s))
    return f"{datetime.fromisoformat(start) + timedelta(seconds=epoch_s - start_s):%H:%M:%S}"


def verdict(report: Report) -> list[str]:
    """What it means that there is no finding, or what the findings leave over."""
    judged = [each.waits for each in report.recordings if each.waits and each.waits.lost_s is not None]
    lost = sum(waits.lost_s or 0 for waits in judged)
    explained = sum(each.lost_s or 0 for each in report.findings if each.effect_of is None)
    if lost - explained >= max(1, lost / 2):
        left = units.duration(lost - explained)
        opening = (
            f"{'Another' if explained else 'Besides,'} {left}"
            if report.findings
            else f"No finding, though {left}"
        )
        return [f"{opening} of progress was lost in stalls that nothing traced explains. {_lead(judged)}"]
    busy = units.duration(sum(waits.busy_s for waits in judged))
    if report.findings:
        unfelt = (
            judged
            and not lost
            and not any(each.lost_s or each.cause == "not-checkpoint" for each in report.findings)
        )
        return (
            [f"Clients were busy for {busy} and never fell below half of their usual pace."] if unfelt else []
        )
    calls = [call for each in report.recordings if each.waits for call in each.waits.slow_calls]
    if hanging := max((call.seconds for call in calls if not call.returned and call.seconds >= 1), default=0):
        return [
            f"No finding yet, but a sync had run for {units.duration(hanging)} when the recording ended. "
            "Record until it returns."
        ]
    if recovered := next((each for each in report.checkpoints if "end-of-recovery" in each.causes), None):
        return [
            f"No finding, but the server went through recovery, as after a crash, before checkpoint "
            f"{recovered.number}. Its log says why."
        ]
    every = [each.waits for each in report.recordings if each.waits]
    if doubt := next(filter(None, map(_doubt, every)), None):
        return [
            f"No finding, but {doubt}. The whole recording may lie inside a stall. Record for longer, so "
            "that it includes better seconds to compare with."
        ]
    blind = " Without SQL, a wait for a lock looks like a lull." * any(
        waits.progress == "wal-flushes" for waits in every
    )
    if judged:
        stalls = f"lost {units.duration(lost)} to stalls" if lost else "never stalled"
        return [f"No finding: the server looks healthy. Clients were busy for {busy} and {stalls}.{blind}"]
    if report.recordings:
        return [
            "No finding: the server looks healthy, though too little client work was seen to test it for "
            f"stalls.{blind}"
        ]
    if report.checkpoints:
        return ["No finding: nothing in the log points to a problem. Only a recording can rule one out."]
    return []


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


def _lead(judged: list[Waits]) -> str:
    """Where to look, going by what the clients waited for."""
    waits = [(wait, stall.lost_s) for each in judged for stall in each.stalls for wait in stall.waits]
    storage, running, idle = (
        sum(wait.backends * lost_s for wait, lost_s in waits if wait.event.startswith(events))
        for events in (_STORAGE, ("running",), ("idle in transaction",))
    )
    others = Counter[str]()
    for wait, lost_s in waits:
        by_choice = wait.event.startswith(("Client:", "Timeout:")) and wait.event not in _POLLING
        if ":" in wait.event and not by_choice and not wait.event.startswith(_STORAGE):
            others[wait.event] += wait.backends * lost_s  # type: ignore[assignment]
    for event, weight in others.most_common(1):
        if weight > max(storage, running, idle):
            return f"Clients waited mostly in {event}. That wait also grows when its holder is short of CPU."
    if idle > max(storage, running):
        return "Clients were mostly idle in a transaction: look at the application, its CPU and the network."
    # Without wait events, it takes slow calls to make a stall.
    if storage > running or not waits:
        return (
            "Clients waited for storage: see the slowest calls. A disk that is always near its limit looks "
            "like that, and so does one that is shared with other machines."
        )
    return "A shortage of CPU looks like that, and so does storage that is shared with other machines."


def _some(items: list[str]) -> str:
    rest = len(items) - _MOST_NAMED
    return units.listing([*items[: _MOST_NAMED - 1], f"{rest + 1:,} more"] if rest > 0 else items)
