"""No private name may be left in anything that --anonymize writes, and no figure may change."""

import pytest

from ckpttrace.report.anonymize.aliases import Aliases
from ckpttrace.report.anonymize.trace import anonymize_trace
from ckpttrace.trace.blocks import make_json_block
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from tests.support.benchmarks import progress

live = pytest.mark.live


def content(trace):
    return b"".join(block.content() for block in trace.blocks)


def numbers(value):
    if isinstance(value, dict | list):
        return [n for item in (value.values() if isinstance(value, dict) else value) for n in numbers(item)]
    return [value] if isinstance(value, int | float) else []


@live
def test_a_trace_keeps_its_figures_and_loses_its_names(run, recorded, tmp_path):
    copy = tmp_path / "public.data"
    run("export", recorded.trace, "--format", "trace", "--anonymize", "-o", copy)
    before, after = Trace.open(recorded.trace), Trace.open(copy)
    host = f'"host":"{before.snapshots[0].host}"'
    private = [
        "secret_db",
        "secret_schema",
        "secret_table",
        "secret_slot2",
        "secret remark",
        "pgbench_accounts",
    ]
    for name in [*private, host, str(recorded.data_dir)]:
        assert name.encode() in content(before)
        assert name.encode() not in content(after)
    assert b"secret" not in content(after)
    real, public = run.json("report", recorded.trace), run.json("report", copy)
    for key in ("devices", "throughput", "quality", "findings"):
        assert numbers(real[key]) == numbers(public[key])
    for one, other in zip(real["checkpoints"], public["checkpoints"], strict=True):
        assert one["io"] == other["io"]
        assert numbers(one["relations"]) == numbers(other["relations"])
    assert any(r["name"].endswith("(TOAST)") for r in public["checkpoints"][0]["relations"])


@live
def test_what_a_later_release_adds_is_left_out(recorded):
    trace = Trace.open(recorded.trace)
    task = {"tid": 1, "pid": 1, "role": 12, "comm": "secret", "title": "secret"}
    added = [(12, {"secret": 1}), (Kind.NOTE, {"type": "new", "text": "secret"}), (Kind.TASK, task)]
    added.append((Kind.NOTE, {"type": "sql", "new": "secret", "background": [{"process": "secret"}]}))
    later = Trace([*trace.blocks, *(make_json_block(kind, [(trace.end, line)]) for kind, line in added)])
    assert b"secret" not in content(anonymize_trace(later, Aliases()))


@live
@pytest.mark.parametrize("form", [[], ["--json"], ["--html", "-"]], ids=["terminal", "json", "html"])
def test_reports_and_comparisons(run, recorded, form):
    for words in (["report", "--full", recorded.folder], ["compare", recorded.trace, recorded.log]):
        assert "secret" in run(*words, *form)
        public = run(*words, *form, "--anonymize")
        assert "secret" not in public
        assert str(recorded.data_dir) not in public


@live
def test_exports_and_queries(run, recorded, tmp_path):
    run("export", recorded.trace, "--format", "csv", "--anonymize", "-o", tmp_path)
    run("export", recorded.trace, "--format", "perfetto", "--anonymize", "-o", tmp_path / "t.pftrace")
    written = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"secret" not in written
    assert b"public.table_" in written
    assert run.rows("SELECT trace, host FROM traces", recorded.trace, "--anonymize") == [
        ("input_1", "host_1")
    ]


def test_warnings_lose_file_names_and_quoted_lines(run, tmp_path):
    folder = tmp_path / "secret runs"
    folder.mkdir()
    (folder / "secret bench.txt").write_text(progress([50] * 5) + 'secret" progress: 6.0 s, secret\n')
    (folder / "secret notes").write_text("secret\n")
    (folder / "secret.log").write_text(
        "2025-03-01 10:00:00 UTC secret [1] LOG:  checkpoint starting: time\n"
        "2025-03-01 10:00:09 UTC secret [1] LOG:  checkpoint complete: wrote secret\n"
    )
    (tmp_path / "secret.empty").touch()
    words = ["report", folder, tmp_path / "secret.empty", "--json"]
    assert run(*words).count("secret") > 8
    public = run(*words, "--anonymize")
    assert "secret" not in public
    assert "could not be read" in public


def test_an_alias_is_stable_and_never_shared():
    aliases = Aliases()
    names = [
        ("app", "users"),
        ("app", "orders"),
        ("old", "users"),
        ("pg_catalog", "pg_class"),
        ("app", "users"),
    ]
    assert [".".join(aliases.relation(*name, "table")) for name in names] == [
        *(
            "schema_1.table_1",
            "schema_1.table_2",
            "schema_2.table_3",
            "pg_catalog.pg_class",
            "schema_1.table_1",
        )
    ]
    assert aliases.path("pg_replslot/pg_billing/state.tmp") == "pg_replslot/file_1/state.tmp"
    for kept in ("base/5/16384_fsm.1", "pg_wal/000000010000000A000000FF", "pg_tblspc/7/PG_15_202209061/5/9"):
        assert aliases.path(kept) == kept
