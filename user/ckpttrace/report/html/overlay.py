"""Several runs on one timeline, with a line for each run in every panel, so that they share its scale."""

from bisect import bisect_right
from collections.abc import Sequence

from ckpttrace.report.html.charts import Chart
from ckpttrace.text import printable

# The panels that are overlaid, and the series to take from each. Of none, the panel's series are summed.
_PANELS = {
    "Throughput": ("tps",),
    "Client latency": ("mean",),
    "Clients by wait": (),
    "WAL flush latency": ("longest",),
    "Checkpointer's writes": (),
    "Dirty backlog": (),
    "Data written": (),
    "WAL written": (),
    "Buffers written": (),
    "Sync phase": (),
}
_TITLES = {"Clients by wait": "Clients at work", "WAL flush latency": "Longest WAL flush"}
# The page has this many colours.
MOST_RUNS = 6

Line = tuple[list[float], list[float | None]]


def overlay(runs: Sequence[tuple[str, Sequence[Chart]]]) -> Chart | None:
    """Join the named runs' own timelines. Each run's time counts from its start."""
    panels = []
    for title, names in _PANELS.items():
        own = [
            next((p for line in lines for p in line["panels"] if p["title"] == title), None)
            for _, lines in runs
        ]
        known = [panel for panel in own if panel]
        # Transactions, commits and WAL flushes are all called throughput.
        measures = {panel["series"][0]["name"] for panel in known}
        if not known or (title == "Throughput" and len(measures) > 1):
            continue
        lines = [_line(panel, names) if panel else ([], []) for panel in own]
        x = sorted({start for starts, _ in lines for start in starts})
        series = [
            {
                "name": printable(name),
                "y": [values[at - 1] if (at := bisect_right(starts, t)) else None for t in x],
            }
            for (name, _), (starts, values) in zip(runs, lines, strict=True)
        ]
        panels.append(
            known[0]
            | {"title": _TITLES.get(title, title), "style": "runs", "step": "", "x": x, "series": series}
        )
    if not panels:
        return None
    ranges = [line["range"] for _, lines in runs for line in lines]
    whole = [min(first for first, _ in ranges), max(last for _, last in ranges)]
    return {
        "type": "timeline",
        "clock": None,
        "zones": [],
        "range": whole,
        "panels": panels,
        "checkpoints": [],
        "marks": [],
    }


def _line(panel: Chart, names: Sequence[str]) -> Line:
    chosen = [each["y"] for each in panel["series"] if each["name"] in names] or [
        each["y"] for each in panel["series"]
    ]
    known = ([value for value in step if value is not None] for step in zip(*chosen, strict=True))
    return panel["x"], [round(sum(values), 6) if values else None for values in known]
