"""Data for the linked panels of a timeline. static/timeline.js draws them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, pairwise
from statistics import fmean, median
from typing import Literal

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.types import Recording
from ckpttrace.report.html.charts import Chart, rounded
from ckpttrace.report.prose import checkpoints as words
from ckpttrace.report.prose.local_time import known_times
from ckpttrace.text import printable
from ckpttrace.throughput.types import ThroughputSeries

MOST_POINTS = 4000
_MOST_DEVICES = 4
# Over less than a couple of the checkpointer's naps, a rate shows only single calls and requests.
_SHORTEST_RATE_S = 0.2
# "wal-bytes" is left out, because the panel "WAL written" shows the same.
_PROGRESS = {
    "transactions": "writing transactions a second",
    "commits": "commits a second",
    "wal-flushes": "WAL flushes a second",
}
Values = Sequence[float | None]


@dataclass(frozen=True)
class Marker:
    """A clickable mark on the timeline. `target` is the id of the element that describes it."""

    start_s: float
    seconds: float
    row: Literal["incident", "fsync", "wal-flush"]
    label: str
    target: str


@dataclass
class _Panel:
    """One panel: series of values whose steps begin at `starts`.

    Where steps are merged to keep the page small, a series keeps its highest value, or its lowest if it is
    named in `lows`. Stacked series keep their means, which still add up.
    """

    title: str
    unit: str
    starts: list[float] = field(default_factory=list)
    series: dict[str, list[float | None]] = field(default_factory=dict)
    style: str = "steps"
    log: bool = False
    lows: tuple[str, ...] = ()

    def add(self, starts: Sequence[float], end: float | None, series: dict[str, Values]) -> None:
        """Append steps, and a gap at `end`. A series that is missing from them is unknown there."""
        for name, values in series.items():
            self.series.setdefault(name, [None] * len(self.starts)).extend(values)
        self.starts += [*starts, *([] if end is None else [end])]
        for known in self.series.values():
            known += [None] * (len(self.starts) - len(known))

    def chart(self, origin: float, most: int) -> Chart | None:
        series = {name: v for name, v in self.series.items() if any(value is not None for value in v)}
        if not series:
            return None
        order = sorted(range(len(self.starts)), key=self.starts.__getitem__)
        groups = _groups(order, most, lambda i: all(values[i] is None for values in series.values()))
        x = [round(self.starts[group[0]] - origin, 4) for group in groups]
        picks = {
            name: fmean if self.style == "stack" else min if name in self.lows else max for name in series
        }
        return {
            "title": self.title,
            "step": self._step(x, merged=len(groups) < len(order)),
            "unit": self.unit,
            "style": self.style,
            "log": self.log,
            "x": x,
            "series": [
                {"name": printable(name), "y": _merged(values, groups, picks[name])}
                for name, values in series.items()
            ],
        }

    def _step(self, starts: Sequence[float], merged: bool) -> str:
        """What one reading stands for."""
        if len(starts) < 2 or (self.style == "checkpoints" and not merged):
            return "a step for each checkpoint" * (self.style == "checkpoints")
        length = units.duration(median(after - before for before, after in pairwise(starts)))
        return f"the worst of each {length}" if merged and self.style != "stack" else f"steps of {length}"


def timelines(report: Report, marks: Sequence[Marker] = (), most: int = MOST_POINTS) -> list[Chart]:
    """The timeline on the wall clock, and a second one for a benchmark with only relative times."""
    series = report.throughput.series if report.throughput else None
    clients = _benchmark_panels(series) if series else []
    placed = [checkpoint for checkpoint in report.checkpoints if checkpoint.start_s is not None]
    recordings = sorted(report.recordings, key=lambda recording: recording.start_s)
    aligned = clients if series and series.wall_clock else []
    sampled = _sample_panels(recordings, with_progress=not aligned)
    wall = [*aligned, *sampled, *_trace_panels(recordings), *_log_panels(placed)]
    edges = [edge for r in report.recordings for edge in (r.start_s, r.start_s + r.seconds)]
    found = [_timeline(wall, words.notable(placed, most // 2), marks, edges, _zones(report), most)]
    if series and not series.wall_clock:
        found.append(_timeline(clients, [], [], [], None, most))
    return [chart for chart in found if chart]


def _timeline(
    panels: Sequence[_Panel],
    checkpoints: Sequence[Checkpoint],
    marks: Sequence[Marker],
    edges: Sequence[float],
    zones: Sequence[tuple[float, float, str]] | None,
    most: int,
) -> Chart | None:
    ends = [(c.start_s or 0) + (words.total(c).seconds or 0) for c in checkpoints]
    times = [*edges, *ends, *(time for panel in panels for time in panel.starts)]
    origin = min(times, default=0) if zones else 0
    charts = [chart for panel in panels if (chart := panel.chart(origin, most))]
    if not charts or max(times) <= min(times):
        return None
    return {
        "type": "timeline",
        "clock": origin if zones else None,
        "zones": [
            {"from": since - origin, "offset": offset, "name": name} for since, offset, name in zones or []
        ],
        "range": [min(times) - origin, max(times) - origin],
        "panels": charts,
        "checkpoints": [_band(checkpoint, origin) for checkpoint in checkpoints],
        "marks": [
            {
                "start": m.start_s - origin,
                "seconds": m.seconds,
                "row": m.row,
                "label": printable(m.label),
                "target": m.target,
            }
            for m in marks
        ],
    }


def _band(checkpoint: Checkpoint, origin: float) -> Chart:
    """A checkpoint's start and phases, for the band above the panels."""
    phases = [
        [phase.name, round(phase.seconds, 6)] for phase in words.phases(checkpoint).values() if phase.seconds
    ]
    return {
        "number": checkpoint.number,
        "start": round((checkpoint.start_s or 0) - origin, 6),
        "phases": phases,
    }


def _benchmark_panels(series: ThroughputSeries) -> list[_Panel]:
    """The panels of a benchmark's throughput and latency."""
    rate = _Panel("Throughput", "tps", lows=("lowest",))
    latency = _Panel("Client latency", "seconds", log=True)
    ends = [start + seconds for start, seconds in zip(series.start_s, series.seconds, strict=True)]
    breaks = [index for index in range(1, len(ends)) if series.start_s[index] > ends[index - 1] + 0.01]
    for first, after in zip([0, *breaks], [*breaks, len(ends)], strict=True) if ends else ():
        part = slice(first, after)
        rate.add(
            series.start_s[part], ends[after - 1], {"tps": series.tps[part], "lowest": series.min_tps[part]}
        )
        in_seconds: dict[str, Values] = {
            name: [None if ms is None else ms / 1000 for ms in values[part]]
            for name, values in (("mean", series.latency_ms), ("longest", series.max_latency_ms))
        }
        latency.add(series.start_s[part], ends[after - 1], in_seconds)
    if series.min_tps == series.tps:
        rate.series.pop("lowest", None)
        rate.lows = ("tps",)
    return [rate, latency]


def _sample_panels(recordings: Sequence[Recording], with_progress: bool) -> list[_Panel]:
    """The panels from samples of the server. `with_progress` adds its throughput where no benchmark does."""
    progress, waiting = _Panel("Throughput", "number"), _Panel("Clients by wait", "number", style="stack")
    for recording in recordings:
        if not (waits := recording.waits):
            continue
        if (steps := waits.by_wait) and steps.clients:
            starts = [
                steps.start_s + n * steps.step_s for n in range(len(next(iter(steps.clients.values()))))
            ]
            waiting.add(starts, max(steps.start_s + recording.seconds, starts[-1]), dict(steps.clients))
        if with_progress and waits.progress in _PROGRESS and (series := waits.series) and series.start_s:
            name = _PROGRESS[waits.progress]
            progress.add(
                series.start_s, series.start_s[-1] + series.seconds[-1], {name: series.progress_per_s}
            )
            progress.lows += (name,)
    return [progress, waiting]


def _trace_panels(recordings: Sequence[Recording]) -> list[_Panel]:
    """The panels from traced events."""
    panels = [
        _Panel("Lost events", "number"),
        _Panel("WAL flush latency", "seconds", log=True),
        _Panel("Checkpointer's writes", "rate"),
        _Panel("Dirty backlog", "bytes"),
        _Panel("Data written", "rate"),
        _Panel("Device queue", "number"),
        _Panel("Slowest request", "seconds", log=True),
        _Panel("WAL written", "rate"),
    ]
    for recording in recordings:
        if (t := recording.timeline) is None:
            continue
        devices = sorted(t.devices, key=lambda device: -sum(device.write_bytes))[:_MOST_DEVICES]
        columns: list[dict[str, Values]] = [
            {"lost": t.lost_events if any(t.lost_events) else []},
            {"mean": t.wal_flush_mean_s, "longest": t.wal_flush_max_s},
            {"to the page cache": t.checkpoint_bytes},
            {"written by checkpoints, not yet sent": t.backlog_bytes or []},
            {f"to {device.name}, by anyone": device.write_bytes for device in devices},
            {
                device.name: _per_second([n * t.step_s for n in device.queue_depth], 1, t.step_s, recording)
                for device in devices
            },
            {device.name: device.longest_request_s for device in devices},
            {"WAL": t.wal_bytes},
        ]
        for panel, series in zip(panels, columns, strict=True):
            joined = math.ceil(round(_SHORTEST_RATE_S / t.step_s, 6)) if panel.unit == "rate" else 1
            if panel.unit == "rate":
                series = {name: _per_second(own, joined, t.step_s, recording) for name, own in series.items()}
            starts = [t.start_s + index * t.step_s for index in range(0, len(t.wal_bytes), joined)]
            panel.add(starts, max(t.start_s + recording.seconds, starts[-1]), series)
    return panels


def _per_second(totals: Values, joined: int, step_s: float, recording: Recording) -> Values:
    """The total per second of each `joined` steps. The last is unknown if under half of it was recorded."""
    *sums, last = (sum(filter(None, totals[at : at + joined])) for at in range(0, len(totals), joined))
    length_s = joined * step_s
    last_s = recording.seconds - len(sums) * length_s
    return [*(total / length_s for total in sums), last / last_s if last_s >= length_s / 2 else None]


def _log_panels(checkpoints: Sequence[Checkpoint]) -> list[_Panel]:
    """The panels for checkpoints from a server log, where each step lasts until the next begins."""
    if all(checkpoint.source == "trace" for checkpoint in checkpoints):
        return []
    starts = [checkpoint.start_s or 0 for checkpoint in checkpoints]
    end = max((c.start_s or 0) + (c.total_s or 0) for c in checkpoints)
    panels = []
    for title, unit, name, key in (
        ("Buffers written", "number", "buffers", "buffers"),
        ("Write phase", "seconds", "write", "write_s"),
        ("Sync phase", "seconds", "sync", "sync_s"),
    ):
        panels.append(_Panel(title, unit, style="checkpoints"))
        panels[-1].add(starts, end, {name: [getattr(each, key) for each in checkpoints]})
    return panels


def _zones(report: Report) -> list[tuple[float, float, str]]:
    """Each UTC offset that the report's times have, from when, and its name. Clocks change on the hour."""
    found: list[tuple[float, float, str]] = []
    before = -math.inf
    for offset, own in groupby(known_times(report), lambda pair: datetime.fromisoformat(pair[1]).utcoffset()):
        times = list(own)
        first, seconds = times[0][0], offset.total_seconds() if offset else 0
        hour = first - (first + seconds) % 3600
        found.append((hour if hour > before else first, seconds, units.moment(times[0][1]).split()[-1]))
        before = times[-1][0]
    return found or [(0.0, 0.0, "UTC")]


def _groups(order: Sequence[int], most: int, is_gap: Callable[[int], bool]) -> list[list[int]]:
    """Split `order` into about `most` groups of neighbours. Gaps are kept apart unless there are many."""
    size = math.ceil(len(order) / most)
    gaps = {at for at, index in enumerate(order) if is_gap(index)} if size > 1 else set()
    cuts = {*range(0, len(order), size), *(gaps | {at + 1 for at in gaps} if len(gaps) < most // 8 else ())}
    edges = sorted(cuts | {len(order)})
    return [list(order[start:end]) for start, end in pairwise(edges)]


def _merged(values: Values, groups: Sequence[Sequence[int]], pick: Callable[[list[float]], float]) -> Values:
    known = ([value for index in group if (value := values[index]) is not None] for group in groups)
    return rounded(pick(some) if some else None for some in known)
