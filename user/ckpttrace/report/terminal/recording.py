"""The sections on the whole recording: WAL, writeback, devices, and the checks on the trace."""

from rich.console import RenderableType

from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.types import Device, Latency, Writeback
from ckpttrace.postgres.types import Recording
from ckpttrace.report.prose import summary, trust
from ckpttrace.report.terminal.widgets import facts, heading, note, paragraph, spaced, table, warning
from ckpttrace.units import count, duration, listing, percent, plural, size

_MOST_SYSTEMS = 3
_NOT_TRACED = "unknown: not traced on this kernel"


def activity(report: Report) -> list[RenderableType]:
    """What the server and its devices did over each recording."""
    if not report.recordings:
        return []
    several = len(report.recordings) > 1
    systems = list(dict.fromkeys(map(summary.system, report.recordings)))[:_MOST_SYSTEMS]
    parts = [[*map(note, [*systems, *summary.remarks(report)])]]
    parts += [
        [facts([*([("Recording", recording.path)] if several else []), *_facts(recording)])]
        for recording in report.recordings
    ]
    whole = all(recording.whole for recording in report.recordings)
    return [
        heading("Whole recording" if whole else "This part of the recording"),
        *spaced([*parts, device_table(report.devices)]),
    ]


def closing(report: Report | DirectoryReport) -> list[RenderableType]:
    """The section "Trust". Failed checks come first, as warnings."""
    checks = trust.checks(report)
    if not checks:
        return []
    fine = " ".join(check.text for check in checks if check.passed is not False)
    failed = [warning(check.text) for check in checks if check.passed is False]
    return [heading("Trust"), *failed, *([paragraph(fine)] if fine else [])]


def _facts(recording: Recording) -> list[tuple[str, str]]:
    wal = recording.wal
    calls = f"{size(wal.bytes)} in {plural(wal.write_calls, 'call')}"
    written = f"grew by {size(wal.volume_bytes)}, written as {calls}" if wal.write_calls else "no writes"
    pairs = [("WAL", f"{written}; {timed(wal.flush, 'flush', 'flushes')}" if wal.flush.count else written)]
    roles = sorted(recording.roles, key=lambda role: -role.written_bytes)
    writers = [f"{role.role} {size(role.written_bytes)}" for role in roles if role.written_bytes]
    pairs.append(("Data writes", ", ".join(writers) or "none"))
    if recording.temporary_bytes:
        pairs.append(("Temp files", size(recording.temporary_bytes)))
    pairs += writeback_facts(recording.writeback)
    brief = [call for call in recording.open_calls if call.at_least_s < summary.STUCK_S]
    if brief:
        opened = [f"{c.call} of {c.name} ({c.role}), at least {duration(c.at_least_s)}" for c in brief[:3]]
        pairs.append(("Still open", "; ".join(opened)))
    return pairs


def writeback_facts(writeback: Writeback) -> list[tuple[str, str]]:
    pairs = []
    if writeback.flusher is None:
        pairs.append(("Flusher", _NOT_TRACED))
    else:
        passes = [
            f"{flusher.reason} {size(flusher.bytes)} in {plural(flusher.passes, 'pass', 'passes')}"
            for flusher in sorted(writeback.flusher, key=lambda flusher: -(flusher.bytes or 0))
        ]
        pairs.append(("Flusher", ", ".join(passes) or "wrote nothing"))
    if (throttling := writeback.throttling) is None:
        pairs.append(("Throttling", _NOT_TRACED))
    elif throttling.count:
        pauses = f"{duration(throttling.total_s)} in {plural(throttling.count, 'pause')}"
        pairs.append(("Throttling", f"{pauses} at the dirty limit, longest {duration(throttling.max_s)}"))
    else:
        pairs.append(("Throttling", "none"))
    if writeback.journal_commits and writeback.journal_commits.count:
        pairs.append(("Journal", timed(writeback.journal_commits, "commit", "commits")))
    if writeback.log_forces:
        pairs.append(("Journal", plural(writeback.log_forces, "log force")))
    return pairs


def timed(latency: Latency, noun: str, many: str) -> str:
    if latency.count == 1:
        return f"1 {noun} of {duration(latency.max_s)}"
    quantiles = f"p50 {duration(latency.p50_s)}, p99 {duration(latency.p99_s)}, max {duration(latency.max_s)}"
    return f"{plural(latency.count, noun, many)}: {quantiles}"


def device_table(devices: list[Device]) -> list[RenderableType]:
    if not devices:
        return []
    rows = [
        [
            device.name,
            count(device.write_requests),
            size(device.write_bytes),
            count(device.write_merges),
            count(device.flushes),
            count(device.read_latency.count),
            *(
                duration(latency.p99_s) if latency.count else ""
                for latency in (device.write_latency, device.flush_latency, device.read_latency)
            ),
        ]
        for device in devices
    ]
    headers = [
        "Device",
        "writes",
        "written",
        "merges",
        "flushes",
        "reads",
        "p99\nwrite",
        "p99\nflush",
        "p99\nread",
    ]
    return [
        table(headers, rows, optional=(8, 5, 3), titled=True),
        *(paragraph(_describe(device), "dim") for device in devices),
    ]


def _describe(device: Device) -> str:
    traits = summary.device_traits(device)
    said = device.name + (f" ({', '.join(traits)})" if traits else "")
    said += f" holds {listing(device.holds)}." if device.holds else "."
    written = sum(traffic.write_bytes for traffic in device.traffic)
    beside = any(traffic.label == "checkpoint" for traffic in device.traffic)
    shares = [
        f"{summary.traffic_name(traffic.label, beside)} {percent(traffic.write_bytes / written)}"
        for traffic in sorted(device.traffic, key=lambda traffic: -traffic.write_bytes)
        if traffic.write_bytes
    ]
    return f"{said} Bytes written: {', '.join(shares)}." if shares else said
