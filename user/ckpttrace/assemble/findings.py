"""Add to a finished report what its traces show of the clients, and the causes."""

from collections.abc import Sequence
from dataclasses import replace

from ckpttrace.analysis.waits import observe
from ckpttrace.assemble.times import Window
from ckpttrace.assemble.traces import span_of
from ckpttrace.diagnosis import diagnose
from ckpttrace.model.report import Report
from ckpttrace.sources.trace import Trace


def with_findings(report: Report, traces: Sequence[Trace], window: Window) -> Report:
    inside = [trace for trace in sorted(traces, key=span_of) if window.clip(*span_of(trace))]
    observed = [observe(trace, window.since_s, window.until_s) for trace in inside]
    recordings = [
        replace(each, waits=seen.waits) for each, seen in zip(report.recordings, observed, strict=True)
    ]
    return replace(report, recordings=recordings, findings=diagnose(report, observed))
