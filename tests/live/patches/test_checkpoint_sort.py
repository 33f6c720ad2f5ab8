"""checkpoint_sort, judged by the checkpointer's system calls against pg_buffercache."""

import contextlib
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

pytestmark = [pytest.mark.live, pytest.mark.timeout(600, func_only=True)]

ROWS = 3000  # in each of two tables, two to a page: more pages than shared buffers
SETTINGS = {
    "shared_buffers": "16MB",
    # Nothing but the test may clean a buffer or move the clock hand.
    "autovacuum": False,
    "bgwriter_lru_maxpages": 0,
    "checkpoint_timeout": "1h",
}
PAGE_WRITE = re.compile(r"pwrite64\(\d+<.*/(?:global|\d+)/(\d+)(_fsm|_vm)?>, .*, 8192, (\d+)\) += 8192")
FORKS = {"": 0, "_fsm": 1, "_vm": 2}


class Buffer(NamedTuple):
    id: int
    tablespace: int
    page: tuple[int, int, int]  # relfilenode, fork, block


def start_server(bench, bindir, **settings):
    cluster = bench.cluster(bindir=bindir, settings=SETTINGS | settings, initdb_options=["--data-checksums"])
    location = cluster.make_directory(cluster.data_dir.with_suffix(".tablespace"))
    cluster.sql(
        *(f"CREATE EXTENSION {name}" for name in ("amcheck", "pg_buffercache", "pg_prewarm")),
        f"CREATE TABLESPACE other LOCATION '{location}'",
        "CREATE TABLE a (id int PRIMARY KEY, n int, pad char(1500)) WITH (fillfactor = 45)",
        "CREATE TABLE b (LIKE a INCLUDING ALL) WITH (fillfactor = 45) TABLESPACE other",
        *(f"INSERT INTO {table} SELECT i, 0, '' FROM generate_series(1, {ROWS}) i" for table in "ab"),
        "CREATE TABLE marker AS SELECT 1",
    )
    return cluster


def scatter(step):
    """Add one to each row of both tables, in an order that has nothing to do with their pages."""
    return f"""DO $$ BEGIN FOR i IN 1..{ROWS} LOOP
        UPDATE a SET n = n + 1 WHERE id = i * {step} % {ROWS} + 1;
        UPDATE b SET n = n + 1 WHERE id = i * {step} % {ROWS} + 1;
    END LOOP; END $$"""


@contextlib.contextmanager
def page_writes(cluster, output):
    """Yields a list, which on leaving holds the pages that the checkpointer wrote, in order."""
    pid, pages = cluster.checkpointer_pid(), []
    status = Path(f"/proc/{pid}/status")
    command = ["strace", "-qy", "-s0", "-e", "trace=pwrite64", "-o", output, "-p", str(pid)]
    with subprocess.Popen(command) as strace:
        try:
            cluster.wait_until(lambda: f"TracerPid:\t{strace.pid}\n" in status.read_text(), "get traced", 30)
            yield pages
        finally:
            strace.terminate()
    for node, fork, offset in PAGE_WRITE.findall(output.read_text()):
        pages.append((int(node), FORKS[fork], int(offset) // 8192))


def observe_checkpoint(cluster, output):
    """The dirty buffers by id, the clock hand, and the pages that a checkpoint then wrote."""
    listing = """SELECT bufferid, reltablespace, relfilenode, relforknumber, relblocknumber, isdirty
                 FROM pg_buffercache ORDER BY bufferid"""
    with page_writes(cluster, output) as written, cluster.connect() as session:
        marker = session.execute("SELECT pg_relation_filenode('marker')").fetchone()[0]
        session.execute(scatter(1117))
        session.execute("ALTER ROLE CURRENT_USER CONNECTION LIMIT 50")  # dirties a third tablespace
        # A rehearsal loads the catalogs, so that the marker's page is the last one to be read in.
        session.execute("SELECT pg_prewarm('a', 'buffer', 'main', 0, 0)")
        session.execute(listing)
        session.execute(f"SELECT pg_prewarm({marker}, 'buffer', 'main', 0, 0)")
        rows = session.execute(listing).fetchall()
        session.execute("CHECKPOINT")
    # The clock sweep stops just past the buffer that it gave to the marker.
    (victim,) = (row[0] for row in rows if row[2:5] == (marker, 0, 0))
    dirty = [Buffer(row[0], row[1], row[2:5]) for row in rows if row[5]]
    assert len(dirty) > 1000
    assert len({buffer.tablespace for buffer in dirty}) == 3
    return dirty, victim + 1, written


def assert_clock_order(dirty, hand, written):
    ahead = [buffer.page for buffer in dirty if buffer.id >= hand]
    behind = [buffer.page for buffer in dirty if buffer.id < hand]
    assert ahead and behind, "with the hand at an end, starting at buffer 0 would pass too"
    assert written == ahead + behind


def assert_file_order(dirty, _hand, written):
    assert len(written) == len(dirty)
    for tablespace in {buffer.tablespace for buffer in dirty}:
        pages = {buffer.page for buffer in dirty if buffer.tablespace == tablespace}
        assert [page for page in written if page in pages] == sorted(pages)


def test_a_reload_switches_between_file_order_and_clock_order(bench, bindir, tmp_path):
    cluster = start_server(bench, bindir)
    checkpointer = cluster.checkpointer_pid()
    described = "SELECT setting, vartype, context FROM pg_settings WHERE name = 'checkpoint_sort'"
    assert cluster.sql(described) == [("on", "bool", "sighup")]
    assert_file_order(*observe_checkpoint(cluster, tmp_path / "default"))

    cluster.configure(checkpoint_sort=False)
    assert_clock_order(*observe_checkpoint(cluster, tmp_path / "off"))

    cluster.configure(checkpoint_sort=True)
    assert_file_order(*observe_checkpoint(cluster, tmp_path / "on"))
    assert cluster.checkpointer_pid() == checkpointer


def test_a_crash_after_an_unsorted_checkpoint_loses_nothing(bench, bindir):
    # Without full-page images, replay cannot make up for a page that the checkpoint skipped.
    cluster = start_server(bench, bindir, checkpoint_sort=False, full_page_writes=False)
    cluster.sql(scatter(1117), scatter(1931), "CHECKPOINT")
    redo = cluster.value("SELECT redo_lsn::text FROM pg_control_checkpoint()")
    cluster.sql("UPDATE a SET n = n + 10 WHERE id <= 100")

    cluster.crash()

    assert f"redo starts at {redo}" in cluster.log()
    rows = range(1, ROWS + 1)
    assert cluster.sql("SELECT id, n FROM a ORDER BY id") == [(i, 12 if i <= 100 else 2) for i in rows]
    assert cluster.sql("SELECT id, n FROM b ORDER BY id") == [(i, 2) for i in rows]
    cluster.run("pg_amcheck", "--heapallindexed", "postgres")
