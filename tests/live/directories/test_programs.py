"""Real programs, against their own counters. tests/matrix has their stalls, which need a slow disk."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.accuracy import report
from tests.support.commands import until
from tests.support.directories import file_in, recording
from tests.support.programs import etcd, mariadb, redis

pytestmark = pytest.mark.live


def test_etcd_s_wal_syncs_are_those_of_its_histogram(disk, tmp_path):
    with etcd(disk.path / "etcd", tmp_path / "log") as server:
        server.put(0)
        with recording(tmp_path / "trace", disk.path):
            before = server.wal_syncs()
            for number in range(300):
                server.put(number)
            count, seconds = (now - then for now, then in zip(server.wal_syncs(), before, strict=True))
    found = report(tmp_path / "trace")
    wal = file_in(found, "etcd/member/wal/0000000000000000-0000000000000000.wal")
    assert wal["sync"]["count"] == count >= 300
    assert seconds / 2 < wal["sync"]["total_s"] <= seconds
    assert {each["program"] for each in found["recordings"][0]["writers"]} == {"etcd"}
    assert not found["flushes"]


def test_redis_s_log_and_snapshot_go_by_their_paths_and_writers(disk, tmp_path):
    with redis(disk.path, tmp_path / "log") as (_, run), recording(tmp_path / "trace", disk.path):
        for number in range(200):
            run(f"SET key{number} value")
        run("BGSAVE")
        until((disk.path / "dump.rdb").exists)
    found = report(tmp_path / "trace")
    (log,) = disk.path.glob("appendonlydir/*.incr.aof")
    aof = file_in(found, str(log.relative_to(disk.path)))
    assert (aof["written_bytes"], aof["sync"]["count"]) == (log.stat().st_size, 200)
    (snapshot,) = (each for each in found["recordings"][0]["files"] if each["path"].endswith(".rdb"))
    assert snapshot["written_bytes"] == (disk.path / "dump.rdb").stat().st_size


def test_mariadb_s_bytes_are_those_of_its_counters(disk, tmp_path):
    with mariadb(disk.path / "db", tmp_path / "log") as run:

        def clean():
            """Its counters, once it has written every dirty page."""
            run("SET GLOBAL innodb_max_dirty_pages_pct = 0")
            until(lambda: counters()["buffer_pool_pages_dirty"] == 0, every_s=0.2)
            return counters()

        def counters():
            rows = run("SHOW GLOBAL STATUS LIKE 'Innodb%'")
            return {name[7:]: int(value) for name, value in rows if value.isdigit()}

        run("CREATE DATABASE shop; CREATE TABLE shop.orders (id int PRIMARY KEY, pad char(200))")
        before = clean()
        with recording(tmp_path / "trace", disk.path):
            run("INSERT INTO shop.orders SELECT seq, 'x' FROM shop.seq_1_to_50000")
            after = clean()
    grew = {name: after[name] - before[name] for name in before}
    found = report(tmp_path / "trace")
    written = {each["path"]: each["written_bytes"] for each in found["recordings"][0]["files"]}
    assert written["db/shop/orders.ibd"] + written["db/ibdata1"] == grew["data_written"]
    assert written["db/shop/orders.ibd"] > 50_000 * 200
    # It counts the log's records, and writes whole blocks and checkpoint records.
    assert 0 <= written["db/ib_logfile0"] - grew["os_log_written"] <= 2 * 4096 * grew["log_writes"]


def test_sqlite_s_bytes_follow_from_its_frames(disk, tmp_path):
    connection = closing(sqlite3.connect(disk.path / "db", isolation_level=None))
    with recording(tmp_path / "trace", disk.path), connection as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0; CREATE TABLE t (pad)")
        for _ in range(300):
            db.execute("INSERT INTO t VALUES (zeroblob(4000))")
        _, frames, _ = db.execute("PRAGMA wal_checkpoint").fetchone()
        ((pages,), (page,)) = (
            db.execute(f"PRAGMA {name}").fetchone() for name in ("page_count", "page_size")
        )
    found = report(tmp_path / "trace")
    wal = file_in(found, "db-wal")
    assert wal["written_bytes"] == 32 + frames * (24 + page)
    assert wal["sync"]["count"] >= 301
    # The first page is written once more, when the mode is set.
    assert file_in(found, "db")["written_bytes"] == (pages + 1) * page
    assert [each["path"] for each in found["flushes"]] == ["db"]
