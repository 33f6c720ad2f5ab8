"""The sections on large flushes: their table, and one in detail."""

from collections.abc import Sequence

from rich.console import RenderableType

from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.directory.types import Flush, FlushDetail
from ckpttrace.kernel.devices import device_kind
from ckpttrace.report.directory.incidents import clock
from ckpttrace.report.prose.order import explain_io
from ckpttrace.report.prose.summary import traffic_name
from ckpttrace.report.prose.whatif import LEAST_GAIN
from ckpttrace.report.terminal import layers
from ckpttrace.report.terminal.plots import Plot, SideBySide
from ckpttrace.report.terminal.widgets import heading, note, paragraph, spaced, subheading, table
from ckpttrace.units import count, duration, factor, listing, percent, plural, size

_LATENCIES = {
    "write": "write call",
    "sync_file_range": "sync_file_range",
    "fsync": "sync",
    "cache_flush": "device cache flush",
    "queue": "request in the queue",
    "device": "request on the device",
    "time_to_disk": "write call to disk",
}


def followed(report: DirectoryReport) -> list[Flush]:
    """The flushes that have a detail, the largest first."""
    return sorted((each for each in report.flushes if each.detail), key=lambda each: -each.written_bytes)


def overview(report: DirectoryReport) -> list[RenderableType]:
    rows = [
        [
            str(each.number),
            clock(report, each.start_s),
            each.path,
            size(each.written_bytes),
            duration(each.seconds),
            f"{each.ended_by} {duration(each.sync_s)}"
            if each.sync_s is not None
            else each.ended_by or "not ended",
            count(io.requests),
            size(io.bytes_per_request),
            percent(io.sequential_share),
            percent(io.merge_rate),
        ]
        for each in report.flushes
        if each.detail and (io := each.detail.io)
    ]
    large = report.large_flushes
    headers = [
        "#",
        "start",
        "file",
        "written",
        "lasted",
        "ended by",
        "requests",
        "mean\nrequest",
        "sequen-\ntial",
        "merged",
    ]
    which = f"{len(rows)} of {large:,}, by size and by sync" if len(rows) < large else ""
    return (
        [heading("Flushes of 1 MB or more", which), table(headers, rows, "lll", 2, (4, 9, 1, 6))]
        if rows
        else []
    )


def in_brief(report: DirectoryReport, flush: Flush) -> list[RenderableType]:
    assert flush.detail
    said = [*_order(report, flush.detail)[: 2 + flush.detail.partial], *_sorting(flush.detail)]
    return [
        heading("Order of the writes", f"flush {flush.number}"),
        paragraph(" ".join(said)),
        *_pictures(flush, 4),
    ]


def in_detail(report: DirectoryReport, flush: Flush) -> list[RenderableType]:
    detail = flush.detail
    assert detail
    io = detail.io
    said = [f"{size(io.backlog_at_sync_bytes)} was still unsent when the sync began."] * bool(
        io.backlog_at_sync_bytes
    )
    said += [f"{size(io.unsent_bytes)} was not seen to be sent."] * bool(io.unsent_bytes)
    others = [
        f"{traffic_name(e.label)} {size(e.write_bytes)}" for e in io.other_traffic or [] if e.write_bytes
    ]
    said += [f"Other writes meanwhile: {listing(others)}."] * bool(others)
    rows = [
        [label, count(each.count), *map(duration, (each.p50_s, each.p99_s, each.max_s))]
        for name, label in _LATENCIES.items()
        if (each := getattr(detail.latency, name)) and each.count
    ]
    parts: list[Sequence[RenderableType]] = [
        [paragraph(" ".join(_order(report, detail)))],
        layers.funnel(io),
        layers.order(io),
        _pictures(flush, 8),
        [*layers.senders(io), *[paragraph(" ".join(said))] * bool(said)],
        [table(["Latency", "count", "p50", "p99", "max"], rows, titled=True)] * bool(rows),
        [paragraph(" ".join(_sorting(detail)))],
    ]
    return [
        heading(f"Flush {flush.number}", f"{flush.path}, {clock(report, flush.start_s)} UTC"),
        *spaced(parts),
    ]


def _order(report: DirectoryReport, detail: FlushDetail) -> list[str]:
    seeks = bool(report.devices) and all(device_kind(each) == "rotating" for each in report.devices)
    part = [f"Only its first {size(detail.io.written_bytes)} were followed."] * detail.partial
    return part + explain_io(detail.io, detail.lost_events, seeks, "the program")


def _sorting(detail: FlushDetail) -> list[str]:
    sorting, real = detail.sorting, detail.io.requests
    if not (sorting.requests and real):
        return [f"No prediction for sorting: {sorting.withheld}."]
    if real - sorting.requests <= max(LEAST_GAIN, abs(sorting.error or 0)) * real:
        return ["Prediction: sorting its writes would save no requests to speak of."]
    return [
        "Prediction: in file order it would take about "
        f"{plural(float(f'{sorting.requests:.2g}'), 'request')}, which is "
        f"{factor(real / sorting.requests)} times fewer. Replaying the order that really happened is "
        f"off by {percent(abs(sorting.error or 0))}."
    ]


def _pictures(flush: Flush, height: int) -> list[RenderableType]:
    detail = flush.detail
    assert detail
    drawn = {"Writes": detail.call_positions, "Requests": detail.request_positions}
    seconds = max(
        [flush.seconds * (not detail.partial), *(max(each.time_s) for each in drawn.values() if each)]
    )
    panels = [
        [
            subheading(title),
            Plot(
                each.time_s,
                each.place,
                (0, seconds),
                (0, 1),
                ("0", duration(seconds)),
                height=height,
                groups=[0] * len(each.place),
                legend=[flush.path],
            ),
        ]
        for title, each in drawn.items()
        if each and not detail.lost_events
    ]
    key = note("Place in the file (up) over time. One rising line is one pass in file order.")
    return [SideBySide(panels), key] if panels else []
