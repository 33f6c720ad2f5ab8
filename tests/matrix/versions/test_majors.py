"""The life of a primary and its standby in each major version, held against their logs and diskstats."""

import os
import signal
import time
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest

from ckpttrace.trace.kinds import Kind, Owner, Role
from ckpttrace.trace.reader import Trace
from tests.conftest import Bench
from tests.matrix.versions import builds
from tests.support.accuracy import assert_as_logged, logged, make_table, recording, relation, report
from tests.support.commands import until
from tests.support.faults import PACED, alone, paced_checkpoint, recovering, replayed

pytestmark = pytest.mark.live
PAGES = 600
IN_CI = ("debian-17",)


def build(name):
    source, major = name.split("-")
    column = "with USDT" if source == "debian" else "without USDT"
    marks = [pytest.mark.supports("PostgreSQL", major, column=column)]
    return pytest.param(name, marks=marks + [pytest.mark.lengthy] * (name not in IN_CI))


BUILDS = [
    build(f"{source}-{major}")
    for source, majors in (("debian", builds.DEBIAN_SUITES), ("conda", builds.CONDA_MAJORS))
    for major in majors
]


@pytest.fixture(scope="module", params=BUILDS)
def life(request, tmp_path_factory):
    folder, major = tmp_path_factory.mktemp("life"), int(request.param[-2:])
    # A backend logs its connection before it has a title, and the summarizer writes in pg_wal.
    settings = PACED | {"log_connections": True, "shared_buffers": "32MB", "log_temp_files": 0}
    settings |= {"wal_keep_size": "128MB"}  # or a checkpoint may remove what the standby still needs
    settings |= {"summarize_wal": True} if major >= 17 else {}
    with ExitStack() as stack:
        bench = Bench(stack)
        disk = bench.disk()
        primary = bench.cluster(disk, bindir=builds.bindir(request.param), settings=settings)
        make_table(primary, "t", PAGES)
        standby = bench.standby(primary, disk)
        version = primary.value("SHOW server_version").split()[0]
        before = len(primary.log())
        with recording(primary, folder / "primary"):
            with alone(standby.pid, folder / "standby"):
                primary.sql("UPDATE t SET n = 1", "CHECKPOINT")
                replayed(primary, standby)
                standby.sql("CHECKPOINT", "CHECKPOINT")
                primary.sql("UPDATE t SET n = 2", "CHECKPOINT")
                replayed(primary, standby)
                standby.stop()
            fail_once(primary)
            until(lambda: any(note["counters"] for note in Trace.open(folder / "primary").notes("sql")))
            primary.sql("UPDATE t SET n = 4")
            with recovering(primary), paced_checkpoint(primary) as checkpointer:
                time.sleep(0.5)
                os.kill(checkpointer, signal.SIGKILL)
            primary.sql("UPDATE t SET n = 5")
            primary.stop()
        logs = primary.log()[before:], standby.log()
    found = report(folder / "primary")
    return SimpleNamespace(
        version=version,
        usdt=request.param.startswith("debian"),
        trace=Trace.open(folder / "primary"),
        report=found,
        checkpoints=found["checkpoints"],
        log=logs[0],
        standby=report(folder / "standby"),
        standby_log=logs[1],
    )


def fail_once(cluster):
    cluster.sql("UPDATE t SET n = 3")
    file = cluster.data_dir / cluster.value("SELECT pg_relation_filepath('t')")
    file.chmod(0)
    with pytest.raises(psycopg.Error, match="checkpoint request failed"):
        cluster.sql("CHECKPOINT")
    file.chmod(0o600)
    cluster.sql("CHECKPOINT")


@pytest.fixture(autouse=True)
def _tested(life, record_property):
    record_property("tested", life.version)


def test_every_checkpoint_is_as_the_log_has_it(life):
    assert [one["partial"] for one in life.checkpoints] == [[], [], ["abandoned"], [], ["abandoned"], [], []]
    finished = [one for one in life.checkpoints if one["complete"]]
    for checkpoint, line in zip(finished, logged(life.log), strict=True):
        assert_as_logged(checkpoint, line)
        assert checkpoint["agrees_with_server"]
    log = life.log.replace(" fast", " immediate").replace("flush-unlogged", "flush-all")
    starts = [line.split("starting: ")[1] for line in log.splitlines() if "checkpoint starting" in line]
    assert [" ".join(one["causes"]) for one in life.checkpoints] == starts
    assert life.trace.snapshots[0].server.probes == ("usdt" if life.usdt else "uprobes")
    assert life.report["recordings"][0]["server_version"] == life.version


def test_pages_reach_the_device_under_their_relation_s_name(life):
    table = relation(life.checkpoints[1], "t")
    assert (table["pages"], table["bytes"]) == (PAGES, PAGES * 8192)
    assert life.checkpoints[1]["what_if"]["unsorted"]["requests"] > 0  # it rests on the buffer ids
    assert life.report["devices"][0]["agreement"] in ("exact", "within-edges")
    assert life.report["quality"]["lost_events"] == 0


def test_a_paced_checkpoint_naps_and_a_forced_one_does_not(life):
    paced = life.checkpoints[4]
    assert paced["paced"] and paced["phases"]["napping_s"] >= 0.3
    assert [one["phases"]["napping_s"] for one in life.checkpoints if not one["paced"]] == [0] * 6


def test_wal_is_written_by_the_roles_that_write_it(life):
    calls = life.trace.table(Kind.CALL, where=lambda calls: calls.owner == Owner.WAL)
    paths = {file: life.trace.files[file].path for file in set(calls.file.tolist())}
    # A new segment keeps the name that it was made under until it is announced again.
    files = [file for file, path in paths.items() if len(path) == 24 or path.startswith("xlogtemp")]
    segments = calls[[file in files for file in calls.file.tolist()] & (calls.result > 1)]
    assert Role.BACKEND in segments.role
    assert set(segments.role.tolist()) <= {
        *(Role.BACKEND, Role.WALWRITER, Role.CHECKPOINTER, Role.STARTUP, Role.BGWRITER)
    }
    assert any("summar" in path for path in paths.values()) == (life.version >= "17")
    wal = life.report["recordings"][0]["wal"]
    assert wal["bytes"] % 8192 == 0 and wal["bytes"] > PAGES * 700


def test_a_standby_on_the_same_disk_has_its_own_restartpoints(life):
    asked, at_shutdown = life.standby["checkpoints"]
    assert asked["kind"] == at_shutdown["kind"] == "restartpoint"
    assert "shutdown" in at_shutdown["causes"]
    for restartpoint, line in zip((asked, at_shutdown), logged(life.standby_log), strict=True):
        assert_as_logged(restartpoint, line)
    assert PAGES <= at_shutdown["relations"][0]["pages"] <= PAGES + 3  # replay keeps the free space map too
    for found in (life.report, life.standby):
        written = {row["label"]: row["write_bytes"] for row in found["devices"][0]["traffic"]}
        assert written["neighbour"] >= PAGES * 8192


def test_sql_fills_every_key_and_troubles_nobody(life):
    sample = next(note for note in life.trace.notes("sql") if note["counters"])
    unknown = {key for key, value in (sample | sample["counters"]).items() if value is None}
    in_14 = {"wal_bytes", "wal_fpi", "wal_records", "wal_buffers_full"}
    in_19 = {"wal_fpi_bytes"} if life.version < "19" else set()
    assert unknown == in_19 | (in_14 if life.version.startswith("13") else set())
    assert {"transaction", "subtransaction", "multixact_offset"} <= set(sample["slru"])
    errors = [line for line in life.log.splitlines() if "ERROR" in line or "temporary file" in line]
    assert len(errors) == 2, errors  # the failed checkpoint's, and its client's
