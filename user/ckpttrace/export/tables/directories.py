"""The tables that a trace of directories fills in a way of its own."""

from collections.abc import Iterator

import numpy as np

from ckpttrace.diagnosis.directory.diagnose import incidents as find_incidents
from ckpttrace.directory.flushes import LARGE_BYTES, UNENDED, WRITEBACK, ended_by
from ckpttrace.directory.measure import measure
from ckpttrace.export.tables.facts import timed
from ckpttrace.export.tables.source import Columns, Source, where, words
from ckpttrace.export.tables.waits import incident_rows
from ckpttrace.units import SECOND


def traces(source: Source) -> Iterator[Columns]:
    measured = source.directories
    row = vars(measured.recording) | vars(measured.quality)
    yield timed("traces", source, [(source.start, row | {"data_directory": " ".join(row["directories"])})])


def incidents(source: Source) -> Iterator[Columns]:
    trace = source.trace
    yield incident_rows(source, find_incidents(trace, measure(trace, trace.start, trace.end).holds))


def flushes(source: Source) -> Iterator[Columns]:
    if source.of_directories:
        rows = source.directories.flushes
        large, ended = rows.size >= LARGE_BYTES, rows.call != UNENDED
        yield {
            "flush": where(large, np.cumsum(large)),
            **source.when(rows.time),
            "duration_s": (np.where(ended, rows.ended + rows.took, rows.last) - rows.time) / SECOND,
            "path": source.files(rows.file)["path"],
            "bytes": rows.size,
            "writes": rows.writes,
            "ended_by": words(rows.call, ended_by),
            "sync_s": where(ended & (rows.call != WRITEBACK), rows.took / SECOND),
        }
