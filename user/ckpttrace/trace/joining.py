"""Traces that `watch` saved from one recording can overlap, and are then one trace."""

from collections.abc import Sequence

from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace


def joined(traces: Sequence[Trace]) -> list[Trace]:
    """Merge each run of overlapping traces into one. The other traces keep their order."""
    runs: list[list[Trace]] = []
    for trace in sorted(traces, key=lambda trace: (_recording(trace), trace.start, -trace.end)):
        run = runs[-1] if runs else []
        if run and _recording(run[0]) == _recording(trace) and trace.start <= max(one.end for one in run):
            run.append(trace)
        else:
            runs.append([trace])
    runs.sort(key=lambda run: traces.index(run[0]))
    return [_one(run) if len(run) > 1 else run[0] for run in runs]


def _recording(trace: Trace) -> tuple[str, int, str]:
    first = trace.snapshots[0]
    return first.host, first.began, first.server.data_directory or first.roots[0].path


def _one(run: list[Trace]) -> Trace:
    """Merge traces. A block that several hold is kept once: equal headers, checksum included, identify it."""
    last = max(run, key=lambda trace: trace.end)
    blocks = {
        block.header(): block
        for trace in run
        for block in trace.blocks
        if block.kind != Kind.END or trace is last
    }
    return Trace(blocks.values(), f"{run[0].name} and {len(run) - 1} more", last.damage)
