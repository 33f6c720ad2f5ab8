"""Measure a trace. docs/definitions.md says what each figure means."""

from ckpttrace.analysis.traced.calls import open_calls
from ckpttrace.analysis.traced.checkpoint import measure_checkpoint
from ckpttrace.analysis.traced.devices import Devices
from ckpttrace.analysis.traced.events import gather
from ckpttrace.analysis.traced.names import Names
from ckpttrace.analysis.traced.outline import Outline, outlines
from ckpttrace.analysis.traced.quality import measure_quality
from ckpttrace.analysis.traced.recording import measure_recording
from ckpttrace.analysis.traced.settings import page_bytes
from ckpttrace.analysis.traced.timeline import TimelineSums
from ckpttrace.model.report import Report
from ckpttrace.sources.trace import Trace

# The note that CHECKPOINT is being sent reaches the recorder through two pipes, and may lose the race.
_NOTE_DELAY = 500_000_000


def measure(trace: Trace, since_s: float | None = None, until_s: float | None = None) -> Report:
    """The report on a trace, or on a part given in seconds since 1970.

    A checkpoint that reaches into the part is measured whole.
    """
    start = trace.start if since_s is None else min(max(trace.clock(since_s), trace.start), trace.end)
    end = trace.end if until_s is None else min(max(trace.clock(until_s), start), trace.end)
    names, unreturned, page = Names(trace), open_calls(trace), page_bytes(trace)
    devices, timeline = Devices(trace, start, end), TimelineSums(trace, start, end)
    every = outlines(trace)
    forced = _forced(trace, every)
    checkpoints, hidden, padded = [], 0, 0
    for index, outline in enumerate(every):
        if outline.end >= start and outline.start <= end:
            events = gather(trace, outline, names, page, unreturned)
            checkpoints.append(measure_checkpoint(trace, events, names, index + 1, index in forced))
            hidden += bool(events.hidden)
            padded += events.padded
            devices.charge(events)
            timeline.add_checkpoint(events)
    quality = measure_quality(trace, start, end, devices.attributed_share(), hidden, padded)
    return Report(
        recordings=[measure_recording(trace, names, unreturned, start, end, timeline)],
        checkpoints=checkpoints,
        devices=devices.measured(bool(quality.lost_events)),
        quality=quality,
    )


def _forced(trace: Trace, every: list[Outline]) -> set[int | None]:
    asked = [(i, outline) for i, outline in enumerate(every) if {"immediate", "wait"} <= set(outline.causes)]
    return {
        next((i for i, outline in asked if outline.start >= note["time"] - _NOTE_DELAY), None)
        for note in trace.notes("forced")
    }
