"""Layouts and lives of a cluster other than one idle primary on one disk."""

import os
import re
import signal
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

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
from tests.support.commands import traces_directory, until

pytestmark = pytest.mark.live
PACED = QUIET | {"checkpoint_timeout": "10min", "checkpoint_flush_after": 1}


def start_paced_checkpoint(cluster):
    """A backup asks for a checkpoint at the usual pace. Returns the connection that waits for it."""
    connection = cluster.connect()
    starts = cluster.log().count("checkpoint starting")
    function = (
        "pg_backup_start" if int(cluster.value("SHOW server_version_num")) >= 150000 else "pg_start_backup"
    )
    connection.pgconn.send_query(f"SELECT {function}('test', false)".encode())
    until(lambda: cluster.log().count("checkpoint starting") > starts)
    return connection


def is_napping(pid):
    return re.search("poll|select|sleep", Path(f"/proc/{pid}/wchan").read_text())


def test_wal_and_a_new_tablespace_on_disks_of_their_own(bench, tmp_path):
    data, wal, extra = bench.disk(), bench.disk(), bench.disk("xfs")
    cluster = bench.cluster(data, settings=QUIET, wal_dir=wal.path / "wal")
    other = bench.cluster(data, settings=QUIET)
    with recording(cluster, tmp_path / "trace") as running:
        cluster.sql(f"CREATE TABLESPACE extra LOCATION '{cluster.make_directory(extra.path / 'space')}'")
        until(lambda: traces_directory(running.recorder, extra.path / "space"))
        make_table(cluster, "far", 500, "extra")
        make_table(other, "foreign_table", 700)
        other.sql("CHECKPOINT")
        cluster.sql("CHECKPOINT")
    found = report(tmp_path / "trace")

    (checkpoint,) = found["checkpoints"]
    assert_as_logged(checkpoint, logged(cluster.log())[-1])
    far = relation(checkpoint, "far")
    assert far["bytes"] == far["pages"] * 8192 >= 500 * 8192  # with its free space map
    written = {
        d["name"]: {row["label"]: row["write_bytes"] for row in d["traffic"]} for d in found["devices"]
    }
    assert written[extra.name]["checkpoint"] >= 500 * 8192
    assert written[data.name]["neighbour"] >= 700 * 8192
    assert "wal" in written[wal.name] and "wal" not in written[data.name]


def test_pages_that_a_backend_wrote_are_inherited(bench, disk, tmp_path):
    cluster = bench.cluster(disk, settings=QUIET | {"shared_buffers": "2MB"})
    make_table(cluster, "t", 2000)
    cluster.sql("CHECKPOINT")
    disk.settle()
    with recording(cluster, tmp_path / "trace"):
        cluster.sql("UPDATE t SET n = 1", "CHECKPOINT")
    found = report(tmp_path / "trace")

    table = relation(found["checkpoints"][0], "t")
    assert table["pages"] <= 256
    assert table["bytes"] + table["inherited_bytes"] == 2000 * 8192
    (backends,) = (one for one in found["recordings"][0]["roles"] if one["role"] == "backend")
    assert backends["write_calls"] >= 2000 - 256


@pytest.mark.parametrize("probes", [[], ["--no-usdt"]], ids=["usdt", "uprobes"])
def test_a_restartpoint_and_one_that_is_skipped(bench, disk, probes, tmp_path):
    primary = bench.cluster(settings={"autovacuum": False})
    standby = bench.standby(primary, disk)
    make_table(primary, "t", 500)
    primary.sql("CHECKPOINT", "SELECT pg_switch_wal()")
    written = primary.value("SELECT pg_current_wal_lsn()")
    until(lambda: standby.value(f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))
    with recording(standby, tmp_path / "trace", *probes):
        standby.sql("CHECKPOINT", "CHECKPOINT")

    (restartpoint,) = report(tmp_path / "trace")["checkpoints"]
    assert restartpoint["kind"] == "restartpoint"
    assert_as_logged(restartpoint, logged(standby.log())[-1])
    assert relation(restartpoint, "t")["pages"] >= 500


def test_a_checkpoint_seen_in_part_then_to_its_end(bench, disk, tmp_path):
    cluster = bench.cluster(disk, settings=PACED | {"wal_level": "replica"})
    make_table(cluster, "t", 6000)
    with closing(start_paced_checkpoint(cluster)):
        with recording(cluster, tmp_path / "middle", "-d", 1.5) as running:
            assert running.finish() == 0
        with recording(cluster, tmp_path / "end"):
            cluster.sql("CHECKPOINT")
    paced_line = logged(cluster.log())[-2]

    (middle,) = report(tmp_path / "middle")["checkpoints"]
    assert not middle["complete"]
    assert middle["partial"] == ["start-not-seen", "end-not-seen"]
    # 6,000 pages in 9 minutes are 11 a second, written in bursts as the clock's seconds turn.
    assert 5 <= middle["buffers"] <= 40
    assert middle["io"]["bytes"] >= (middle["buffers"] - 3) * 8192
    assert middle["io"]["sweeps"] == 1
    assert middle["write_s"] == middle["total_s"] == pytest.approx(1.5, abs=0.3)
    assert middle["phases"]["napping_s"] > 0.8 * middle["write_s"]
    assert middle["sync_s"] is middle["sync_files"] is middle["io"]["inherited_bytes"] is None
    assert "partial" in shown(tmp_path / "middle")

    end, forced = report(tmp_path / "end")["checkpoints"]
    assert (end["partial"], forced["partial"]) == (["start-not-seen"], [])
    assert 5000 < end["buffers"] < end["server"]["buffers"] == paced_line["buffers"]
    assert end["sync_files"] == paced_line["sync_files"]
    assert end["agrees_with_server"] is None


def test_a_crash_in_mid_checkpoint_then_a_shutdown(bench, disk, tmp_path):
    cluster = bench.cluster(disk, settings=PACED | {"wal_level": "replica"})
    make_table(cluster, "t", 2000)
    with recording(cluster, tmp_path / "trace"):
        waiting = start_paced_checkpoint(cluster)
        until(lambda: is_napping(cluster.checkpointer_pid()))
        os.kill(cluster.checkpointer_pid(), signal.SIGKILL)
        until(lambda: cluster.log().count("ready to accept connections") == 2)
        waiting.close()
        cluster.stop()

    crashed, recovered, last = report(tmp_path / "trace")["checkpoints"]
    assert (crashed["partial"], crashed["paced"], crashed["server"]) == (["abandoned"], True, None)
    assert "end-of-recovery" in recovered["causes"]
    assert_as_logged(recovered, logged(cluster.log())[-2])
    assert last["causes"] == ["shutdown", "immediate"] and last["complete"]
    assert last["buffers"] == logged(cluster.log())[-1]["buffers"]


@pytest.mark.parametrize("method", ["fdatasync", "fsync", "open_datasync", "open_sync"])
def test_with_no_checkpoint_wal_is_still_reported(bench, disk, method, tmp_path):
    cluster = bench.cluster(disk, settings=QUIET | {"wal_sync_method": method, "wal_writer_delay": "10s"})
    cluster.sql("CREATE TABLE t AS SELECT 1")
    with recording(cluster, tmp_path / "trace"):
        cluster.sql(*["INSERT INTO t VALUES (1)"] * 200)
    found = report(tmp_path / "trace")

    assert found["checkpoints"] == []
    (recorded,), (device,) = found["recordings"], found["devices"]
    assert 200 <= recorded["wal"]["flush"]["count"] <= 203
    # Medians do not compare: an fsync that commits the journal holds two cache flushes, and others one.
    # But the slower half of the cache flushes must fit into the fsyncs' time.
    cache = device["flush_latency"]
    assert cache["count"] >= 200
    assert recorded["wal"]["flush"]["total_s"] > cache["count"] / 2 * cache["p50_s"] > 0
    assert device["write_requests"] >= 200
    assert recorded["writeback"]["flusher"] is not None
    assert recorded["next_checkpoint_in_s"] == pytest.approx(3600, abs=120)
    assert "--force-checkpoint" in shown(tmp_path / "trace")


def test_a_checkpoint_that_fails_ends_before_the_server_s_pause(bench, disk, tmp_path):
    cluster = bench.cluster(disk, settings=QUIET)
    make_table(cluster, "t", 50)
    file = cluster.data_dir / cluster.value("SELECT pg_relation_filepath('t')")
    with recording(cluster, tmp_path / "trace", "--no-sql"):
        file.chmod(0)
        with pytest.raises(psycopg.Error, match="checkpoint request failed"):
            cluster.sql("CHECKPOINT")
        file.chmod(0o600)
        cluster.sql("CHECKPOINT")

    failed, repeated = report(tmp_path / "trace")["checkpoints"]
    assert (failed["partial"], failed["phases"]["napping_s"]) == (["abandoned"], 0)
    assert_as_logged(repeated, logged(cluster.log())[-1])
