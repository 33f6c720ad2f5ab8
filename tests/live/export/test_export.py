"""Exports of a real recording, read back by other programs' readers."""

import csv
import io
import os
from collections import Counter

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from ckpttrace.export.csv_output import csv_lines, write_csv
from ckpttrace.export.perfetto import write_perfetto
from ckpttrace.export.tables.schema import SCHEMAS
from tests.support.export import read_perfetto

live = pytest.mark.live


def only(table, rows):
    """A reader of tables in which only `table` has rows. The columns that `rows` leave out are null."""
    return lambda name: [dict.fromkeys(SCHEMAS[table]) | row for row in rows if name == table]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 10)), max_size=30))
def test_overlapping_slices_keep_their_own_ends(spans):
    rows = [{"elapsed_s": at / 1e9, "duration_s": length / 1e9, "kind": "call"} for at, length in spans]
    out = io.BytesIO()
    write_perfetto(out, only("losses", rows))
    slices = read_perfetto(out.getvalue())["Lost events", "call"]
    assert sorted(slices) == sorted(("lost", at, at + length) for at, length in spans)


def test_csv_guards_a_formula_but_not_a_negative_setting():
    rows = duckdb.sql("SELECT unnest(['-1', '-0.5', '-1+A1', ' =A1', 'on']) AS value")
    write_csv(out := io.BytesIO(), rows.columns, csv_lines(rows).fetchall())
    cells = [cell for (cell,) in csv.reader(io.StringIO(out.getvalue().decode()))]
    assert cells == ["value", "-1", "-0.5", "'-1+A1", "' =A1", "on"]


def test_waiting_clients_are_drawn_over_the_second_in_which_they_waited():
    rows = [{"elapsed_s": 8.0, "waiting": 4.0}]
    out = io.BytesIO()
    write_perfetto(out, only("activity", rows))
    assert Trace.FromString(out.getvalue()).packet[-1].timestamp == 7_000_000_000


@live
def test_perfetto_holds_every_call_request_and_phase(run, recorded, tmp_path):
    run("export", recorded.trace, "--format", "perfetto", "-o", tmp_path / "t.pftrace")
    tracks = read_perfetto((tmp_path / "t.pftrace").read_bytes())
    report = run.json("report", recorded.trace)
    sizes, names = Counter(), Counter()
    for path, items in tracks.items():
        sizes[path[0]] += len(items)
        names.update(item[0] for item in items if path[0] == "Devices")
    counts = run.rows("SELECT (SELECT count(*) FROM calls), (SELECT count(*) FROM requests)", recorded.trace)
    assert [(sizes["Checkpointer"] + sizes["Other processes"], sizes["Devices"])] == counts
    assert names["checkpoint"] == sum(c["io"]["requests"] for c in report["checkpoints"])
    syncs = [(end - start) / 1e9 for name, start, end in tracks["Checkpoints", "phase"] if name == "sync"]
    assert syncs == pytest.approx([c["sync_s"] for c in report["checkpoints"]], abs=1e-8)
    assert tracks["Clients", "tps"] == report["throughput"]["series"]["tps"]


@live
def test_parquet_and_csv_hold_the_tables_of_query(run, recorded, tmp_path):
    for form in ("parquet", "csv"):
        run("export", recorded.trace, "--format", form, "-o", tmp_path / form)
    for table, schema in SCHEMAS.items():
        parquet = duckdb.read_parquet(str(tmp_path / "parquet" / f"{table}.parquet"))
        with (tmp_path / "csv" / f"{table}.csv").open(newline="") as file:
            header, *rows = csv.reader(file)
        assert header == parquet.columns == list(schema)
        assert len(rows) == len(parquet)
        assert rows or table in ("losses", "writeback", "waits", "incidents", "flushes")
        both = f"(FROM '{tmp_path}/parquet/{table}.parquet' EXCEPT ALL FROM {table})"
        assert run.rows(f"SELECT count(*), (SELECT count(*) FROM {both}) FROM {table}", recorded.trace) == [
            (len(rows), 0)
        ]


@live
@pytest.mark.parametrize("form", ["perfetto", "csv"])
def test_nothing_is_overwritten_or_left_half_written(run, recorded, tmp_path, form):
    export = ["export", recorded.trace, "--format", form, "-o"]
    (tmp_path / "kept").write_text("mine")
    for taken in (tmp_path / "kept", tmp_path):
        assert "left alone" in run(*export, taken, code=1)
    assert "cannot write" in run(*export, tmp_path / "no" / "such", code=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@live
def test_a_full_disk(run, recorded, disk):
    with (disk.path / "filler").open("wb") as filler:
        with pytest.raises(OSError, match="No space"):
            os.posix_fallocate(filler.fileno(), 0, 1 << 36)
        filler.truncate(os.fstat(filler.fileno()).st_size - 16384)
    before = set(disk.path.iterdir())
    for form in ("perfetto", "parquet", "csv"):
        assert "No space" in run("export", recorded.trace, "--format", form, "-o", disk.path / "out", code=1)
    assert set(disk.path.iterdir()) == before
