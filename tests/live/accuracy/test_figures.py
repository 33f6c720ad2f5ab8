"""Figures that people act on, each against a second source."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psycopg
import pytest

from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.trace.kinds import Role
from ckpttrace.trace.reader import Trace
from tests.support.accuracy import QUIET, assert_as_logged, logged, make_table, recording, report
from tests.support.commands import CKPTTRACE, Watching, load, until

pytestmark = pytest.mark.live
LSN = "SELECT (pg_current_wal_flush_lsn() - '0/0')::int8"


def query(path, sql):
    rows = subprocess.check_output([*CKPTTRACE, "query", sql, path, "--json"], text=True)
    return [tuple(row.values()) for row in json.loads(rows)]


def test_a_server_that_writes_with_pwritev2(bench, disk, tmp_path, monkeypatch):
    library, source = bench.path / "musl.so", Path(__file__).with_name("musl_writes.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
    cluster = bench.cluster(disk, settings=QUIET)
    cluster.stop()
    monkeypatch.setattr(ScratchCluster, "env", cluster.env | {"LD_PRELOAD": str(library)})
    cluster.start()
    assert "musl.so" in Path(f"/proc/{cluster.pid}/maps").read_text()
    with recording(cluster, tmp_path / "trace"):
        make_table(cluster, "t", 2000)
        cluster.sql("CHECKPOINT")
    found = report(tmp_path / "trace")
    assert_as_logged(found["checkpoints"][0], logged(cluster.log())[-1])
    assert found["checkpoints"][0]["io"]["bytes"] >= 2000 * 8192
    assert found["recordings"][0]["wal"]["volume_bytes"] > 2000 * 700


def test_wal_volume_and_the_names_of_new_segments(bench, disk, tmp_path):
    cluster = bench.cluster(disk, settings=QUIET)
    cluster.sql("CREATE TABLE t (pad text)", "SELECT pg_switch_wal()", "INSERT INTO t VALUES ('')")
    with recording(cluster, tmp_path / "trace"), psycopg.connect(cluster.dsn(), autocommit=True) as client:
        before = cluster.value(LSN)
        for number in range(1500):
            client.execute("INSERT INTO t VALUES (repeat('x', 900))")
            if number == 500:
                client.execute("SELECT pg_switch_wal()")
        moved = cluster.value(LSN) - before
    wal = report(tmp_path / "trace")["recordings"][0]["wal"]
    assert wal["volume_bytes"] == pytest.approx(moved, abs=2 * 8192)
    assert wal["bytes"] > moved + 1000 * 8192
    segment = cluster.value("SELECT pg_walfile_name(pg_current_wal_lsn())")
    syncs = dict(
        query(tmp_path / "trace", "SELECT path, count(*) FROM calls WHERE call = 'fdatasync' GROUP BY 1")
    )
    assert syncs[f"pg_wal/{segment}"] >= 999
    assert not [path for path in syncs if "xlogtemp" in path]


def test_temporary_files_are_no_data_writes(bench, disk, tmp_path):
    cluster = bench.cluster(disk, settings=QUIET | {"log_temp_files": 0})
    with recording(cluster, tmp_path / "trace"):
        cluster.sql("SELECT count(*) FROM generate_series(1, 1000000)")
    (found,) = report(tmp_path / "trace")["recordings"]
    assert f"size {found['temporary_bytes']}" in cluster.log()
    assert sum(role["written_bytes"] for role in found["roles"]) < found["temporary_bytes"] / 20


def test_the_flushers_bytes_against_diskstats(bench, disk, tmp_path):
    cluster = bench.cluster(disk, settings=QUIET)
    subprocess.run(["sync", "-f", disk.path], check=True)
    with recording(cluster, tmp_path / "trace"):
        (disk.path / "file").write_bytes(bytes(20 << 20))
        subprocess.run(["sync", "-f", disk.path], check=True)
    found = report(tmp_path / "trace")
    flushed = sum(each["bytes"] for each in found["recordings"][0]["writeback"]["flusher"])
    assert 20 << 20 <= flushed <= found["devices"][0]["diskstats"]["write_bytes"]
    assert query(tmp_path / "trace", "SELECT sum(bytes) FROM writeback") == [(flushed,)]


def test_a_full_disk_is_the_first_finding_and_makes_watch_save(bench, disk):
    cluster = bench.cluster(disk, settings=QUIET, wal_dir=bench.disk().path / "wal")
    make_table(cluster, "t", 10)
    with Watching("-p", cluster.pid, "-o", bench.path / "traces", "--after", "1") as watch:
        with open(disk.path / "filler", "wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(disk.path).free - (1 << 20))
        with pytest.raises(psycopg.errors.DiskFull):
            cluster.sql("INSERT INTO t SELECT g, 0, '' FROM generate_series(1, 1000000) g")
        (disk.path / "filler").unlink()
        (saved,) = until(watch.saved)
        assert watch.metric("triggers_total", trigger="storage-error") == 1
    (bench.path / "log").write_text(cluster.log())
    for found in (report(saved), report(bench.path / "log")):
        assert (found["verdict"], found["findings"][0]["summary"]) == ("trouble", "The disk is full.")


def test_overlapping_traces_of_watch_are_one_and_agree_with_diskstats(bench, cluster):
    cluster.pgbench("-i", "-q")
    folder, before = bench.path / "traces", len(logged(cluster.log()))
    with Watching("-p", cluster.pid, "-o", folder, "--after", "1") as watch, load(cluster, "-R", 100):
        for count in (1, 2, 3):
            cluster.sql("CHECKPOINT")
            time.sleep(1)
            watch.process.send_signal(signal.SIGUSR1)
            until(lambda count=count: len(watch.saved()) == count)
    whole, last = report(folder), report(watch.saved()[-1])
    assert [each["buffers"] for each in whole["checkpoints"]] == [
        line["buffers"] for line in logged(cluster.log())[before:]
    ]
    assert whole["quality"]["events"] == last["quality"]["events"]
    assert query(folder, "SELECT count(*) FROM checkpoints") == [(3,)]
    assert last["devices"][0]["agreement"] in ("exact", "within-edges")


def test_io_urings_threads_belong_to_their_server_process(bench, disk, tmp_path):
    cluster = bench.cluster(disk, settings=QUIET)
    # As PostgreSQL 18 is to the recorder: a program of that name in the data directory.
    program = shutil.copy(shutil.which("fio"), bench.path / "postgres")
    job = ["--name=t", "--size=4M", "--ioengine=io_uring", "--force_async=1", "--rw=randread", "--direct=1"]
    with recording(cluster, tmp_path / "trace"):
        subprocess.run([program, *job], cwd=cluster.data_dir, check=True, stdout=subprocess.DEVNULL)
    workers = [task for task in Trace.open(tmp_path / "trace").tasks.values() if "iou-wrk" in task.comm]
    assert workers and Role.NEIGHBOUR not in {task.role for task in workers}
