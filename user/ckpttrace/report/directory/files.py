"""The sections on files, writers and the whole recording."""

from rich.console import RenderableType

from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.directory.names import who
from ckpttrace.directory.types import DirectoryRecording, WrittenFile
from ckpttrace.kernel.arrays import ratio
from ckpttrace.report.terminal.plots import Plot
from ckpttrace.report.terminal.recording import device_table, timed, writeback_facts
from ckpttrace.report.terminal.widgets import facts, heading, note, paragraph, spaced, subheading, table
from ckpttrace.units import count, duration, listing, percent, plural, size

_WITHOUT_CALLS = {
    "page-cache": "{} came by no traced call: through a mapping, or by sendfile, splice or copy_file_range. "
    "The page cache shows those writes, in whole folios, and the block layer their requests.",
    "block-layer": "{} came by direct writes that no traced call shows. Only the block layer does, so their "
    "latency is unknown.",
}
# Truncating a file dirties its last page, so a few bytes without a call are not worth a sentence.
_WORTH_SAYING = 0.01


def files(recording: DirectoryRecording, most: int, which: str) -> list[RenderableType]:
    title = heading("Files", f"under {listing(recording.directories)}{which}")
    if not recording.writers:
        return [title, paragraph("Nothing was written or synced there.")]
    ways = [way for way in recording.bytes_by_way if way in ("io_uring", "libaio")]
    said = [
        f"{size(recording.written_bytes)} went to {plural(recording.file_count, 'file')}, in "
        f"{plural(recording.write_calls, 'write call')}{f' (with {listing(ways)})' * bool(ways)}.",
        f"There {'was' if recording.sync.count == 1 else 'were'} {timed(recording.sync, 'sync', 'syncs')}."
        if recording.sync.count
        else "There was no call to sync.",
    ]
    if of_all := recording.sync_of_all.count:
        said.append(f"That includes {plural(of_all, 'call')} to sync every file.")
    said += [
        _WITHOUT_CALLS[way].format(size(amount))
        for way, amount in recording.bytes_by_way.items()
        if way in _WITHOUT_CALLS and amount > _WORTH_SAYING * recording.written_bytes
    ]
    headers = [
        "",
        "written",
        "in\norder",
        "flushes",
        "usual\nflush",
        "syncs",
        "p50",
        "p99",
        "max",
        "mean\nrequest",
    ]
    rows = [_file_row(each) for each in recording.files[:most]]
    rest = [note(f"and {plural(recording.file_count - most, 'file')} more")] * (recording.file_count > most)
    return [title, paragraph(" ".join(said)), *[table(headers, rows, optional=(3, 7, 9))] * bool(rows), *rest]


def _file_row(file: WrittenFile) -> list[str]:
    sync = file.sync
    return [
        file.path,
        size(file.written_bytes),
        percent(file.in_order_share) * (file.in_order_share is not None),
        count(file.flushes),
        size(file.median_flush_bytes) * bool(file.flushes),
        count(sync.count),
        *(duration(seconds) * bool(sync.count) for seconds in (sync.p50_s, sync.p99_s, sync.max_s)),
        size(ratio(file.device_bytes or 0, file.requests or 0)) * (file.requests != 0),
    ]


def writers(recording: DirectoryRecording, most: int) -> list[RenderableType]:
    rows = [
        [
            who(each.program, each.thread),
            str(each.pid) if each.pid else f"{each.processes:,} processes",
            size(each.written_bytes),
            count(each.write_calls),
            count(each.sync_calls),
            duration(each.waited_s),
        ]
        for each in recording.writers[:most]
    ]
    rest = [note(f"and {len(recording.writers) - most:,} more")] * (len(recording.writers) > most)
    headers = ["Writer", "pid", "written", "writes", "syncs", "waited\nin them"]
    return [table(headers, rows, titled=True), *rest] if rows else []


def timeline(recording: DirectoryRecording) -> list[RenderableType]:
    steps = recording.timeline
    series: list[tuple[str, list[float]]] = [
        ("Written, MB a second", [each / steps.step_s / 2**20 for each in steps.written_bytes]),
        *(
            (f"Sent to {disk.name}, MB a second", [each / steps.step_s / 2**20 for each in disk.write_bytes])
            for disk in steps.devices
        ),
        ("Slowest call under way, ms", [1000 * (each or 0) for each in steps.longest_call_s]),
    ]
    times, parts = [at * steps.step_s for at in range(len(steps.written_bytes))], []
    for title, values in series:
        top = max(filter(None, values), default=1)
        labels = ("0", duration(recording.seconds)), ("0", f"{top:,.0f}" if top >= 10 else f"{top:.2g}")
        plot = Plot(times, values, (0, recording.seconds), (0, top), *labels, height=4, join=True)
        parts.append([subheading(title), plot])
    return [heading("Timeline"), *spaced(parts)] if recording.writers else []


def whole(report: DirectoryReport) -> list[RenderableType]:
    first = report.recordings[0]
    system = (
        f"{first.host}, Linux {first.kernel}{f', {listing(first.filesystems)}' * bool(first.filesystems)}"
    )
    notes = dict.fromkeys(text for each in report.recordings for text in each.notes)
    several = len(report.recordings) > 1
    parts = [
        [facts([*[("Recording", each.path)] * several, *writeback_facts(each.writeback)])]
        for each in report.recordings
    ]
    return [
        heading("Writeback and devices"),
        *spaced([[*map(note, [system, *notes])], *parts, device_table(report.devices)]),
    ]
