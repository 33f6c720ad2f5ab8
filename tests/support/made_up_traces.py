"""Traces made up row by row, for what a real server cannot be made to do on demand."""

import struct

import numpy as np

from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.measure import measure as figures_of
from ckpttrace.trace.blocks import make_block, make_json_block
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import COLUMNS, Table

START, SECOND = 10**12, 10**9
POSTMASTER = 40
SNAPSHOT = {
    "began": START,
    "wall_ns": 1_700_000_000 * SECOND,
    "host": "db1",
    "kernel": "6.1",
    "server": {"major": 15, "data_directory": "/data", "probes": "usdt", "postmaster": POSTMASTER},
    "limits": {},
    "roots": [{"path": "", "disks": [0]}, {"path": "pg_wal", "disks": [0]}],
    "disks": [{"name": "sda"}],
    "missing": [],
}


def table(names, rows):
    columns = np.array(rows, np.int64).reshape(-1, len(names.split())).T
    return Table(dict(zip(names.split(), columns, strict=True)))


def column_bytes(name, values):
    """Written from docs/trace-format.md, at full width."""
    planes = np.array(values, "<i8").view(np.uint8).reshape(-1, 8).T
    return struct.pack("<16sBBB5xqq", name.encode(), 8, 0, 0, 0, 0) + planes.tobytes()


def rows_block(kind, rows):
    """Rows are dicts, and a column left out is 0."""
    names = [*COLUMNS[kind], *(name for name in ("waited_us", "delay_us") if name in rows[0])]
    content = b"".join(column_bytes(name, [row.get(name, 0) for row in rows]) for name in names)
    first = min(row["time"] - row.get("queued", 0) for row in rows)
    return make_block(
        kind, content, len(rows), first, max(row["time"] + row.get("duration", 0) for row in rows)
    )


def made_up(seconds=100, snapshot=None, ended=True, files=(), notes=(), **tables):
    """`tables` are rows by kind, such as mark=[...]; `files` are (id, root, path)."""
    blocks = [make_json_block(Kind.SNAPSHOT, [(START, SNAPSHOT | (snapshot or {}))])]
    for kind, rows in tables.items():
        blocks += [rows_block(Kind[kind.upper()], rows[at : at + 16384]) for at in range(0, len(rows), 16384)]
    blocks += [make_json_block(Kind.FILE, [(START, {"file": f, "root": r, "path": p})]) for f, r, p in files]
    blocks += [make_json_block(Kind.NOTE, [(START, note)]) for note in notes]
    if ended:
        blocks.append(make_json_block(Kind.END, [(at(seconds), {"reason": "duration"})]))
    return Trace(blocks)


def at(seconds):
    return START + round(seconds * SECOND)


def measure(trace, since_s=None, until_s=None):
    """The report on one trace, before any diagnosis."""
    return Report(**vars(figures_of(trace, since_s, until_s)))
