"""Draw `top`'s screen."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.text import Text

from ckpttrace import units
from ckpttrace.record.console import activity, clock
from ckpttrace.record.events import Status
from ckpttrace.record.live.types import LiveCheckpoint
from ckpttrace.record.top.types import BusyFile, LiveView, Second
from ckpttrace.report.prose.findings import held_by
from ckpttrace.report.terminal import widgets
from ckpttrace.report.terminal.plots import Bar, sparkline

_OPERATIONS = {"wal_flush": "WAL flush", "cache_flush": "device cache flush"}
_Series = Sequence[tuple[str, Callable[[Second], float | None], Callable[[float], str]]]
_SERIES: _Series = (
    ("checkpoint writes", lambda second: second.written_bytes, lambda value: f"{units.size(value)}/s"),
    ("device writes", lambda second: second.device_bytes, lambda value: f"{units.size(value)}/s"),
    ("slowest WAL flush", lambda second: second.longest_flush_s, units.duration),
    ("transactions", lambda second: second.transactions, lambda value: f"{units.count(value)}/s"),
)
_DIRECTORY_SERIES: _Series = (("written", *_SERIES[0][1:]), _SERIES[1], ("slowest sync", *_SERIES[2][1:]))
_LABEL, _VALUE = 19, 11
_MAX_HANGING = 2
# Figures older than this say how old they are.
_STALE_S = 3

Line = list[Segment]


@dataclass(frozen=True, kw_only=True)
class ScreenState:
    """`status` comes straight from the recorder, and `view` a second or two behind it."""

    title: str
    status: Status
    view: LiveView
    warning: str | None


def draw(console: Console, scene: ScreenState, width: int, height: int) -> list[Line]:
    """`height` lines. On a short screen the lower sections go first, and the last line stays."""

    def lines(blocks: Sequence[RenderableType]) -> list[Line]:
        options = console.options.update(width=width, height=None)
        return [line for block in blocks for line in console.render_lines(block, options, pad=False)]

    view = scene.view
    head = lines(
        [
            _ends(scene.title, time.strftime("%H:%M:%S UTC", time.gmtime()), width, "bold"),
            *_alarms(scene, width),
        ]
    )
    if scene.status.syncs is None:
        parts = [
            _current(scene),
            _series(view, width, _SERIES),
            _latencies(view),
            _recent(view.recent[-height:]),
        ]
    else:
        parts = [_series(view, width, _DIRECTORY_SERIES), _latencies(view), _files(view.files[:height])]
    sections = [lines(part) for part in parts]
    gap: list[Line] = [[]] * (height >= 32)
    body = head + [line for section in sections for line in gap + section]
    return [*(body + [[]] * height)[: height - 1], *lines([_footer(scene.status, width)])]


def _cut(value: str, width: int, style: str = "") -> Text:
    line = widgets.text(value, style)
    line.truncate(max(width, 1), overflow="ellipsis")
    return line


def _ends(left: str, right: str, width: int, style: str) -> Text:
    line = _cut(left, width - len(right) - 1, style)
    return Text.assemble(line, " " * (width - line.cell_len - len(right)), (right, "dim"), no_wrap=True)


def _alarms(scene: ScreenState, width: int) -> list[Text]:
    view = scene.view
    found = [
        f"{call.role} in {call.call} for at least {units.duration(call.at_least_s)}: {call.name}"
        for call in view.open_calls[:_MAX_HANGING]
    ]
    if len(view.open_calls) > _MAX_HANGING:
        found.append("more calls are hanging")
    if view.stalled_s:
        found.append(f"stalled for {view.stalled_s:.1f} s{held_by(view.holder)}")
    alarms = [_cut(f"! {text}", width, "bad") for text in found]
    return alarms + ([_cut(f"! {scene.warning}", width, "warn")] if scene.warning else [])


def _current(scene: ScreenState) -> list[RenderableType]:
    status, view = scene.status, scene.view
    current = view.current if status.phase else None
    progress: list[RenderableType] = [widgets.text(activity(status))]
    if status.phase == "write" and status.to_write and status.written is not None:
        share = status.written / status.to_write
        progress += [widgets.text(units.percent(share)), Bar(share)]
    remarks = []
    if current:
        pace = "unpaced" if "immediate" in current.causes else "paced"
        remarks = [_cause(current), pace] if current.causes or current.start_seen else []
        if not current.start_seen:
            remarks.append("start not seen")
        if current.shortened:
            remarks.append("figures of its latest part")
        if (age := view.time_s - current.end_s) > _STALE_S:
            remarks.append(f"figures {age:.0f} s old")
    title = current.kind.capitalize() if current else "Checkpoint"
    return [
        widgets.heading(title, ", ".join(remarks)),
        widgets.table(None, [progress], "lll", optional=[2, 1]),
        _figures(current) if current else widgets.BLANK,
    ]


def _figures(current: LiveCheckpoint) -> Text:
    pairs = {
        "backlog": units.size(current.backlog_bytes),
        "request size": units.size(current.bytes_per_request),
        "sequential": units.percent(current.sequential_share),
        "merge rate": units.percent(current.merge_rate),
    }
    return Text("   ").join(Text.assemble((f"{label} ", "dim"), value) for label, value in pairs.items())


def _series(view: LiveView, width: int, series: _Series) -> list[RenderableType]:
    room = max(width - _LABEL - 2 * _VALUE, 1)
    shown = view.seconds[-room:]
    header = _ends("", f"{'now':>{_VALUE}}{'peak':>{_VALUE}}", width, "")
    title = Text.assemble(("Each second", "title"), f"  last {clock(len(shown))}")
    rows: list[RenderableType] = [title + header[len(title) :]]
    for label, pick, show in series:
        values = [pick(second) for second in shown]
        peak = max((value for value in values if value is not None), default=None)
        ends = ("-" if v is None else show(v) for v in (values[-1] if values else None, peak))
        drawn = sparkline(values, room).rjust(room)
        numbers = "".join(text.rjust(_VALUE) for text in ends)
        rows.append(Text.assemble(label.ljust(_LABEL), (drawn, "accent"), numbers, no_wrap=True))
    return rows


def _latencies(view: LiveView) -> list[RenderableType]:
    rows = [
        [
            _OPERATIONS.get(name, name),
            units.count(seen.count).rjust(7),
            *(
                ("-" if s is None else units.duration(s)).rjust(8)
                for s in (seen.p50_s, seen.p99_s, seen.max_s)
            ),
        ]
        for name, seen in view.latencies.items()
    ]
    table = widgets.table(["", "count", "p50", "p99", "max"], rows, optional=[2, 3])
    return [widgets.heading("Flush latency", "last 10 s"), table]


def _recent(checkpoints: Sequence[LiveCheckpoint]) -> list[RenderableType]:
    heading = widgets.heading("Recent checkpoints")
    if not checkpoints:
        return [heading, widgets.note("None has ended yet.")]
    rows = [
        [
            time.strftime("%H:%M:%S", time.gmtime(one.start_s)),
            "abandoned" if one.abandoned else _cause(one) if one.start_seen else "partial",
            units.count(one.buffers),
            units.duration(one.phase_s.get("write")),
            units.duration(one.phase_s.get("sync")),
            units.duration(one.longest_sync_s),
            units.size(one.bytes_per_request),
            units.percent(one.sequential_share),
            units.percent(one.merge_rate),
            units.size(one.peak_backlog_bytes),
        ]
        for one in reversed(checkpoints)
    ]
    headers = ["start (UTC)", "cause", "buffers", "write", "sync", "longest", "request", "seq.", "merged"]
    return [heading, widgets.table([*headers, "peak backlog"], rows, "ll", optional=[9, 8, 5, 1, 7, 6])]


def _files(files: Sequence[BusyFile]) -> list[RenderableType]:
    rows = [
        [
            one.path,
            one.program,
            units.size(one.written_bytes),
            units.count(one.sync.count),
            *(
                "-" if seconds is None else units.duration(seconds)
                for seconds in (one.sync.p50_s, one.sync.max_s)
            ),
        ]
        for one in files
    ]
    table = widgets.table(["", "program", "written", "syncs", "p50", "max"], rows, "ll", optional=[4, 1])
    return [widgets.heading("Files", "last 10 s"), table if rows else widgets.note("Nothing was written.")]


def _cause(checkpoint: LiveCheckpoint) -> str:
    own = [cause for cause in checkpoint.causes if cause in ("shutdown", "end-of-recovery", "wal", "time")]
    return " ".join(own) or "requested"


def _footer(status: Status, width: int) -> Text:
    counts = f"{units.plural(status.events, 'event')}, {units.count(status.lost)} lost"
    advice = " - raise --ring-size" if status.lost else ""
    return _ends(counts + advice, "q quits", width, "warn" if status.lost else "dim")
