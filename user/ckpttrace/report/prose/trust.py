"""How far a trace can be trusted: the events it lost, and whether diskstats and PostgreSQL agree with it."""

from dataclasses import dataclass

from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.types import Device
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.figures import FIGURES
from ckpttrace.report.prose.checkpoints import title
from ckpttrace.units import UNKNOWN, count, listing, percent, plural

_ENOUGH_ATTRIBUTED = 0.99
_MOST_DISAGREEMENTS = 3


@dataclass(frozen=True)
class TrustCheck:
    """The result of one check, as a sentence. `passed` is None if the check could not be made."""

    text: str
    passed: bool | None


def checks(report: Report | DirectoryReport) -> list[TrustCheck]:
    """Every check on the report's traces. There are none without a trace."""
    if not report.recordings:
        return []
    return [*_events(report), *_diskstats(report.devices), *_server(_traced(report))]


def _traced(report: Report | DirectoryReport) -> list[Checkpoint]:
    return (
        [each for each in report.checkpoints if each.source == "trace"] if isinstance(report, Report) else []
    )


def in_brief(report: Report | DirectoryReport) -> TrustCheck:
    """All the checks on the report's traces as one."""
    quality, every = report.quality, checks(report)
    if failed := [check.text for check in every if check.passed is False]:
        return TrustCheck(" ".join(failed[:_MOST_DISAGREEMENTS]), False)
    sources = {
        "the kernel's": any(device.agreement for device in report.devices),
        "PostgreSQL's": any(checkpoint.agrees_with_server for checkpoint in _traced(report)),
    }
    agreeing = listing([name for name, agrees in sources.items() if agrees])
    lost = "No event was lost" if quality.lost_events == 0 else "Losses are unknown"
    checked = f"{agreeing} counts agree" if agreeing else "there are no counts to check against"
    missing = " Some probes were not available." * bool(quality.missing_probes)
    return TrustCheck(f"{lost}, and {checked}.{missing}", all(check.passed for check in every) or None)


def _events(report: Report | DirectoryReport) -> list[TrustCheck]:
    quality = report.quality
    events = plural(quality.events, "event")
    whole = all(recording.whole for recording in report.recordings)
    if quality.lost_events is None:
        found = [TrustCheck(f"{events}; whether any were lost is unknown.", None)]
    elif quality.lost_events:
        by_kind = sorted(quality.lost_by_kind.items(), key=lambda item: -item[1])
        kinds = ", ".join(f"{kind} {count(lost)}" for kind, lost in by_kind if lost)
        found = [
            TrustCheck(f"{events} kept, {count(quality.lost_events)} lost{kinds and f' ({kinds})'}.", False)
        ]
    elif not whole:
        found = [TrustCheck("No event was lost in this part.", True)]
    else:
        found = [
            TrustCheck(f"{events}, none lost{' before the trace breaks off' * quality.truncated}.", True)
        ]
    if quality.missing_probes:
        probes = listing(quality.missing_probes)
        found.append(TrustCheck(f"Probes not available, so what they measure is unknown: {probes}.", None))
    share = quality.attributed_share
    if share is not None and share < _ENOUGH_ATTRIBUTED:
        found.append(TrustCheck(f"Only {percent(share)} of the written bytes were tied to a file.", False))
    return found


def _diskstats(devices: list[Device]) -> list[TrustCheck]:
    if not devices:
        return [TrustCheck("No block device was traced.", None)]
    found = []
    for agreement, sentence, passed in (
        ("exact", "Writes on {} equal /proc/diskstats.", True),
        ("within-edges", "Writes on {} match /proc/diskstats, but for I/O in flight at the edges.", True),
        ("bytes-only", "Bytes written on {} match /proc/diskstats. Requests cannot be compared there.", True),
        (None, "Writes on {} could not be checked against /proc/diskstats.", None),
    ):
        if names := list(dict.fromkeys(d.name for d in devices if d.agreement == agreement)):
            found.append(TrustCheck(sentence.format(listing(names)), passed))
    for device in devices:
        if device.agreement == "differs" and (kernel := device.diskstats):
            own = device.compared or device
            pairs = (
                ("requests", own.write_requests, kernel.write_requests),
                ("bytes", own.write_bytes, kernel.write_bytes),
                ("merges", own.write_merges, kernel.write_merges),
                ("flushes", own.flushes, kernel.flushes),
            )
            gaps = [f"{count(ours)} {noun} against {count(its)}" for noun, ours, its in pairs if ours != its]
            found.append(
                TrustCheck(f"Writes on {device.name} differ from /proc/diskstats: {listing(gaps)}.", False)
            )
    return found


def _server(traced: list[Checkpoint]) -> list[TrustCheck]:
    if not traced:
        return []
    agreeing = [checkpoint for checkpoint in traced if checkpoint.agrees_with_server]
    differing = [checkpoint for checkpoint in traced if checkpoint.agrees_with_server is False]
    if not agreeing and not differing:
        return [TrustCheck("There are no figures of PostgreSQL's own to check against.", None)]
    found = []
    if agreeing:
        some = "" if len(agreeing) == len(traced) else f" for {len(agreeing)} of {len(traced)} checkpoints"
        if some and not differing:
            some += "; it has none for the rest"
        found.append(TrustCheck(f"PostgreSQL's own figures agree{some}.", True))
    found += [TrustCheck(_disagreement(checkpoint), False) for checkpoint in differing[:_MOST_DISAGREEMENTS]]
    if rest := differing[_MOST_DISAGREEMENTS:]:
        found.append(TrustCheck(f"PostgreSQL's figures differ for {count(len(rest))} more.", False))
    return found


def _disagreement(checkpoint: Checkpoint) -> str:
    gaps = []
    if server := checkpoint.server:
        for figure in (FIGURES[key] for key in ("buffers", "sync_files", "write_s", "sync_s", "total_s")):
            ours, its = map(figure.unit.show, (figure.read(checkpoint), getattr(server, figure.key)))
            if ours != its and UNKNOWN not in (ours, its):
                gaps.append(f"{figure.label} {ours} against {its}")
    detail = f": {', '.join(gaps)}" if gaps else ""
    return f"{title(checkpoint)} differs from PostgreSQL's own figures{detail}."
