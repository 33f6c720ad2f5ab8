"""SQL over a real recording, against the server's log, the kernel's counters and the report."""

import csv
import gzip
import io
import re
import shutil
import signal
import subprocess
import sys
import time
from datetime import datetime
from functools import partial

import pytest

from ckpttrace.export.tables.schema import SCHEMAS
from tests.support.commands import running
from tests.support.paths import TOP, TRACES

pytestmark = pytest.mark.live


def test_calls_add_up_to_the_buffers_in_the_server_log(run, recorded):
    counted = run.rows(
        "SELECT count(*) FROM calls WHERE role = 'checkpointer' AND call = 'pwrite' AND owner = 'data'"
        " GROUP BY checkpoint ORDER BY checkpoint",
        recorded.trace,
    )
    logged = re.findall(r"wrote (\d+) buffers", recorded.log.read_text())
    assert counted == [(int(buffers),) for buffers in logged]
    assert len(counted) == 2


def test_requests_add_up_to_the_report(run, recorded):
    report = run.json("report", recorded.trace)
    expected = [(c["io"]["requests"], c["io"]["bytes"], c["io"]["merges"]) for c in report["checkpoints"]]
    by_event = (
        "SELECT count(*), sum(checkpoint_bytes), sum(merges) FROM requests"
        " WHERE checkpoint IS NOT NULL GROUP BY checkpoint ORDER BY checkpoint"
    )
    assert run.rows(by_event, recorded.trace) == expected
    assert run.rows("SELECT requests, bytes, merges FROM checkpoints", recorded.trace) == expected
    written = (
        "SELECT device, sum(bytes) FROM requests WHERE op IN ('write', 'zeroes') AND completed GROUP BY 1"
    )
    assert run.rows(written, recorded.trace) == [(d["name"], d["write_bytes"]) for d in report["devices"]]
    assert [tps for (tps,) in run.rows("SELECT tps FROM throughput", recorded.trace)] == (
        report["throughput"]["series"]["tps"]
    )


def test_times_are_on_the_wall_clock_and_phases_fill_their_checkpoint(run, recorded):
    logged = re.findall(r"^(\S+ \S+) UTC .* checkpoint starting", recorded.log.read_text(), re.MULTILINE)
    rows = run.rows(
        "SELECT epoch(c.start), total_s, sum(duration_s) FROM checkpoints c"
        " JOIN phases USING (trace, checkpoint) GROUP BY ALL ORDER BY 1",
        recorded.trace,
    )
    for (start, total, phases), stamp in zip(rows, logged, strict=True):
        assert start == pytest.approx(datetime.fromisoformat(stamp + "Z").timestamp(), abs=0.5)
        assert phases == pytest.approx(total)


def test_every_extent_lies_in_its_request(run, recorded):
    ((extents, inside),) = run.rows(
        "SELECT count(*), count_if(e.sector - r.sector BETWEEN 0 AND (r.bytes - e.bytes) / 512)"
        " FROM extents e LEFT JOIN requests r USING (trace, request)",
        recorded.trace,
    )
    assert extents == inside > 100


def test_a_folder_of_traces_packed_or_not(run, recorded, tmp_path):
    shutil.copy(recorded.trace, tmp_path / "a.data")
    shutil.copy(recorded.log, tmp_path)
    (tmp_path / "b.data.gz").write_bytes(gzip.compress(recorded.trace.read_bytes()))
    shutil.copy(TRACES / "format-1.data", tmp_path / "c.data")
    one, other = run.rows("SELECT trace, count(*) FROM CALLS GROUP BY 1 ORDER BY 1", tmp_path)
    assert one[0].endswith("a.data and 1 more") and other[0].endswith("c.data")
    ((packed,),) = run.rows("SELECT count(*) FROM calls", tmp_path / "b.data.gz")
    assert one[1] == packed > 100


def test_the_manual_names_every_column_and_its_examples_give_rows(run, recorded):
    manual = (TOP / "docs" / "reference.md").read_text()
    shared = manual[manual.index("| Column |") : manual.index("| Table |")]
    for table, schema in SCHEMAS.items():
        own = re.search(rf"^\| `{table}` \|.*", manual, re.MULTILINE)[0]
        assert [name for name in schema if f"`{name}`" not in shared + own] == []
    examples = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    assert examples
    assert all(run.rows(sql, recorded.trace) for sql in examples)


def test_a_window(run, recorded):
    ((start,),) = run.rows("SELECT elapsed_s FROM checkpoints WHERE checkpoint = 2", recorded.trace)
    since = ["--since", f"{start:.6f}s"]
    assert run.rows("SELECT checkpoint FROM checkpoints", recorded.trace, *since) == [(2,)]
    late = f"SELECT count(*) FROM calls WHERE elapsed_s + duration_s >= {start:.6f}"
    assert run.rows("SELECT count(*) FROM calls", recorded.trace, *since) == run.rows(late, recorded.trace)
    assert "between --since and --until" in run(
        "query", "FROM calls", recorded.trace, "--since", "1h", code=1
    )


def test_a_name_is_only_ever_text(run, recorded):
    sql = "SELECT DISTINCT relation FROM calls WHERE relation LIKE '=%'"
    assert run.rows(sql, recorded.trace) == [('=secret.[bold]secret\x1b[2J,"x',)]
    assert r'=secret.[bold]secret\x1b[2J,"x' in run("query", sql, recorded.trace)
    cells = list(csv.reader(io.StringIO(run("query", sql, recorded.trace, "--csv"))))
    assert cells == [["relation"], ["'" + r'=secret.[bold]secret\x1b[2J,"x']]


def test_values_of_every_type(run, recorded):
    sql = "SELECT 1 a, -2.5 a, NULL n, 'nan'::double x, [1, 2] l, {'k': 1} s, to_seconds(90) i, 2::int128"
    assert run.rows(sql, recorded.trace) == [(1, -2.5, None, None, [1, 2], {"k": 1}, 90, 2)]
    assert run("query", sql, recorded.trace, "--csv").splitlines()[1].startswith("1,-2.5,,nan,")
    assert "[1, 2]" in run("query", sql, recorded.trace)
    assert run.rows("FROM losses", recorded.trace) == []
    assert run("query", "SET threads = 1", recorded.trace) == "No rows.\n"


def test_long_and_wide_results_stay_readable(run, recorded, monkeypatch):
    endless = "SELECT if(range < 50000000, range, error('computed far ahead')) FROM range(100000000000)"
    assert "first 100 rows" in run("query", endless, recorded.trace)
    assert len(run.rows("FROM range(25000)", recorded.trace)) == 25_000
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.setattr(sys, "__stdout__", sys.stdout)
    assert len(run("query", "FROM checkpoints", recorded.trace).splitlines()) == 3
    monkeypatch.setenv("COLUMNS", "80")
    assert re.search(r"^phase +prepare$", run("query", "FROM phases LIMIT 1", recorded.trace), re.MULTILINE)


@pytest.mark.parametrize(
    ("sql", "code", "cause"),
    [
        ("SELEC 1", 2, "syntax error"),
        ("FROM call", 2, "the tables are"),
        ("SELECT size FROM calls", 2, '"size" not found'),
        (" ; ", 2, "empty"),
        ("SELECT role::int FROM calls", 1, "Could not convert"),
        ("SELECT if(range < 900000, 1, error('late')) FROM range(1000000)", 1, "late"),
    ],
)
def test_a_bad_query_gets_a_message(run, recorded, sql, code, cause):
    assert cause in run("query", sql, recorded.trace, "--csv", code=code)


@pytest.mark.parametrize("form", [[], ["--json"], ["--csv"]])
def test_a_time_beyond_pythons_is_printed_as_text(run, recorded, form):
    assert "59009-09-24" in run("query", "SELECT [to_timestamp(1.8e12)]", recorded.trace, *form)


def test_the_tables_are_described_without_a_trace(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [row[0] for row in run.rows("DESCRIBE calls")] == list(SCHEMAS["calls"])
    assert run.rows("show tables;") == [(table,) for table in sorted(SCHEMAS)]


def test_ctrl_c_ends_a_long_query(recorded, tmp_path):
    began = tmp_path / "began.csv"
    sql = f"COPY (SELECT 1) TO '{began}'; SELECT sum(hash(range)) FROM range(1000000000000)"
    command = [sys.executable, "-m", "ckpttrace", "query", sql, recorded.trace]
    # A shell starts background jobs with the signal ignored.
    default = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with running(command, stderr=subprocess.PIPE, preexec_fn=default) as query:
        while not began.exists() and query.poll() is None:
            time.sleep(0.05)
        time.sleep(0.3)
        query.send_signal(signal.SIGINT)
        assert query.communicate(timeout=30)[1] == "ckpttrace: interrupted\n"


def test_inputs_that_are_not_whole_traces(run, recorded, tmp_path):
    assert "is not a trace" in run("query", "FROM calls", recorded.log, code=1)
    assert "query comes first" in run("query", recorded.trace, code=2)
    data = recorded.trace.read_bytes()
    (tmp_path / "cut").write_bytes(data[:-50])
    assert run.rows("SELECT truncated FROM traces", tmp_path / "cut") == [(True,)]
    assert "truncated" in run.err
