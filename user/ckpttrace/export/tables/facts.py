"""The small tables: what was recorded, its checkpoints, and what was sampled once a second."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ckpttrace.export.tables.schema import SCHEMAS
from ckpttrace.export.tables.source import Columns, Source, where
from ckpttrace.postgres.checkpoint.bounds import PHASES
from ckpttrace.postgres.settings import settings_at
from ckpttrace.throughput.formats.read import read_output
from ckpttrace.trace.kinds import Role
from ckpttrace.units import SECOND

_PHASE_NAMES = dict(zip(PHASES, ("prepare", "write", "sync", "cleanup"), strict=True))


def traces(source: Source) -> Iterator[Columns]:
    report = source.report
    yield _filled("traces", source.when([source.start]), [vars(report.recordings[0]) | vars(report.quality)])


def settings(source: Source) -> Iterator[Columns]:
    known = settings_at(source.trace, source.end)
    yield {"name": list(known), "value": list(known.values())}


def checkpoints(source: Source) -> Iterator[Columns]:
    found = source.report.checkpoints
    rows = [(vars(c.io) if c.io else {}) | vars(c) | {"checkpoint": c.number} for c in found]
    given = source.when([source.checkpoints[c.number].start for c in found])
    yield _filled("checkpoints", given | {"causes": [" ".join(c.causes) or None for c in found]}, rows)


def phases(source: Source) -> Iterator[Columns]:
    seen = [
        (span[0], {"checkpoint": number, "phase": name, "duration_s": (span[1] - span[0]) / SECOND})
        for number, outline in source.checkpoints.items()
        for mark, name in _PHASE_NAMES.items()
        if (span := outline.phase(mark))
    ]
    yield timed("phases", source, seen)


def memory(source: Source) -> Iterator[Columns]:
    names = list(SCHEMAS["memory"])[3:]
    samples = (sample for sample in source.trace.samples if source.holds(sample.time))
    yield timed("memory", source, [(s.time, {name: getattr(s, name) for name in names}) for s in samples])


def activity(source: Source) -> Iterator[Columns]:
    yield timed("activity", source, _sql(source))


def waits(source: Source) -> Iterator[Columns]:
    rows = [
        (time, wait | {"wait_type": wait.get("type"), "wait_event": wait.get("event")})
        for time, note in _sql(source)
        for wait in note.get("waits") or []
    ]
    yield timed("waits", source, rows)


def throughput(source: Source) -> Iterator[Columns]:
    trace = source.trace
    lines = [(trace.epoch(note["time"]), str(note.get("line"))) for note in trace.notes("output")]
    part = read_output(source.name, lines)
    for series in part.series if part else []:
        rows = series.rows
        rows = rows[(rows["end"] >= trace.epoch(source.start)) & (rows["start"] <= trace.epoch(source.end))]
        yield {
            **source.when([trace.clock(start) for start in rows["start"].tolist()]),
            "duration_s": np.round(rows["end"] - rows["start"], 5),
            **{name: where(np.isfinite(rows[name]), rows[name]) for name in list(SCHEMAS["throughput"])[4:]},
        }


def tasks(source: Source) -> Iterator[Columns]:
    rows = [
        {
            "tid": task.tid,
            "pid": task.pid,
            "role": Role.word(task.role),
            "program": task.program or task.comm,
            "thread": task.comm,
        }
        for task in source.trace.tasks.values()
    ]
    yield _filled("tasks", {}, rows)


def _sql(source: Source) -> list[tuple[int, dict[str, Any]]]:
    return [(note["time"], note) for note in source.trace.notes("sql") if source.holds(note["time"])]


def timed(table: str, source: Source, rows: list[tuple[int, dict[str, Any]]]) -> Columns:
    return _filled(table, source.when([time for time, _ in rows]), [row for _, row in rows])


def _filled(table: str, given: Columns, rows: list[dict[str, Any]]) -> Columns:
    """The `given` columns, and the table's others from the keys of the same name in `rows`."""
    return {name: [row.get(name) for row in rows] for name in list(SCHEMAS[table])[1:]} | given
