"""A version that ckpttrace does not know: a copy of the newest that calls itself the next."""

import json
import shutil
import subprocess

import pytest

from ckpttrace.postgres.versions import NEWEST_KNOWN
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from tests.matrix.versions import builds
from tests.support.accuracy import (
    QUIET,
    assert_as_logged,
    logged,
    make_table,
    recording,
    relation,
    report,
    shown,
)
from tests.support.commands import CKPTTRACE, until
from tests.support.faults import alone
from tests.support.waits import lock_queue

pytestmark = [pytest.mark.live, pytest.mark.lengthy]
LATER = NEWEST_KNOWN + 1
WARNING = f"PostgreSQL {LATER} is newer than this ckpttrace"


@pytest.fixture(scope="module")
def server(module_bench):
    real = builds.bindir(f"debian-{NEWEST_KNOWN}")
    cluster = module_bench.cluster(module_bench.disk(), bindir=real, settings=QUIET)
    make_table(cluster, "orders", 50)
    version = cluster.value("SHOW server_version").split()[0]
    cluster.stop()
    # The program finds its other files from its own path.
    usr, copy = real.parents[3], module_bench.path / "usr"
    cluster.bindir = copy / real.relative_to(usr)
    shutil.copytree(real, cluster.bindir)
    (copy / "share").symlink_to(usr / "share")
    cluster.bindir.with_name("lib").symlink_to(real.with_name("lib"))
    program = (real / "postgres").read_bytes().replace(version.encode(), f"{LATER}{version[2:]}".encode())
    # It also lacks one of the functions that mark a checkpoint's end.
    (cluster.bindir / "postgres").write_bytes(program.replace(b"smgrdestroyall", b"smgrdestroyal_"))
    for file in cluster.data_dir.rglob("PG_VERSION"):
        file.write_text(f"{LATER}\n")
    cluster.start()
    return cluster


def test_record_says_so_and_reads_nothing_by_a_guessed_layout(server, tmp_path):
    path, before = tmp_path / "trace", len(server.log())
    with recording(server, path) as running:
        server.sql("UPDATE orders SET n = 1", "CHECKPOINT")
        event, _, _ = lock_queue(server, seconds=3)
    trace, found = Trace.open(path), report(path)
    assert WARNING in str(running.said) and WARNING in shown(path)
    assert [trace.rows(kind) for kind in (Kind.STATS, Kind.WAIT, Kind.WORK, Kind.USAGE)] == [0] * 4
    assert trace.snapshots[0].server.variables == {"block_size": 8192}  # from the control file
    assert trace.snapshots[0].server.next_due_s is None
    (checkpoint,), (line,) = found["checkpoints"], logged(server.log()[before:])
    assert_as_logged(checkpoint, line)
    assert (checkpoint["server"], checkpoint["agrees_with_server"]) == (None, None)
    assert relation(checkpoint, "orders")["pages"] >= 50
    waits = [wait for note in trace.notes("sql") for wait in note["waits"] or []]
    assert event in {f"{wait['type']}:{wait['event']}" for wait in waits}
    assert {(each["holder"]["pid"], each["holder"]["name"]) for each in found["incidents"]} == {(None, None)}


def test_without_usdt_a_checkpoint_ends_and_the_log_checks_it(server, tmp_path):
    before = len(server.log())
    server.sql("UPDATE orders SET n = 2")
    with alone(server.pid, tmp_path / "trace", "--no-usdt", "--checkpoints", 1) as recorder:
        server.sql("CHECKPOINT")
        recorder.wait(60)
    (tmp_path / "log").write_text(server.log()[before:])
    said = subprocess.check_output([*CKPTTRACE, "report", "--json", tmp_path / "trace", tmp_path / "log"])
    (checkpoint,) = json.loads(said)["checkpoints"]
    assert (checkpoint["source"], checkpoint["complete"], checkpoint["agrees_with_server"]) == (
        "trace",
        True,
        True,
    )


def test_doctor_names_the_gap_once(server):
    done = subprocess.run([*CKPTTRACE, "doctor", "--json", "-D", server.data_dir], capture_output=True)
    checks = json.loads(done.stdout)["checks"]
    (version,) = (check for check in checks if check["name"] == "version" and check["area"] == "server")
    assert version["status"] == "gap" and WARNING in version["text"]
    assert not [check for check in checks if check["status"] == "failed" or "layouts" in check["text"]]


def test_a_changed_view_costs_only_its_counters_and_one_error(server, tmp_path):
    path, before = tmp_path / "trace", len(server.log())
    server.sql("SET allow_system_table_mods = on", "ALTER VIEW pg_stat_wal RENAME wal_fpi TO wal_images")
    with recording(server, path):
        until(lambda: len(Trace.open(path).notes("sql")) >= 3)
    for note in Trace.open(path).notes("sql"):
        assert note["counters"] is None and note["slru"] and note["wal_lsn"]
    assert server.log()[before:].count("ERROR") == 1
