"""More at once than the recorder has room for: blocked calls, names and marks."""

import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from ckpttrace.lab import disks, workspace
from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.postgres.checkpoint.bounds import find_checkpoints
from ckpttrace.postgres.checkpoint.server_stats import server_figures
from ckpttrace.trace.kinds import Call, CallFlag, Kind, Lost, Mark, Owner, Role
from ckpttrace.trace.reader import Trace
from tests.support.accuracy import QUIET, assert_as_logged, logged, make_table, recording, report
from tests.support.commands import frozen, until
from tests.support.faults import alone, blocked_call, measured

pytestmark = [pytest.mark.live, pytest.mark.alone]
CALL_SLOTS = 4096


def use_up_pids_until_just_before(pid):
    """Go on to where the next process will get the slot that `pid` has in the table of running calls."""
    while True:
        thread = threading.Thread()
        thread.start()
        thread.join()
        if 0 < (pid - thread.native_id) % CALL_SLOTS < 8:
            return


@pytest.mark.supports("Faults", "64 fsyncs blocked at once", note="Each is shown with its own file.")
def test_64_blocked_fsyncs_keep_their_files(bench, disk, tmp_path):
    # At this level a transaction that makes a table syncs it when it commits.
    cluster = bench.cluster(settings=QUIET | {"wal_skip_threshold": 0})
    with ExitStack() as stack:
        inner = stack.enter_context(disks.loop_disk(disk.path, "xfs", size_bytes=400 << 20))
        stack.callback(cluster.stop, "immediate")
        cluster.sql(f"CREATE TABLESPACE slow LOCATION '{cluster.make_directory(inner.path / 'space')}'")
        sessions, files = [], {}
        for number in range(64):
            if number == 32:
                use_up_pids_until_just_before(min(files))
            session = stack.enter_context(closing(cluster.connect()))
            session.execute(f"BEGIN; CREATE TABLE t{number} TABLESPACE slow AS SELECT 1")
            (path,) = session.execute(f"SELECT pg_relation_filepath('t{number}')").fetchone()
            sessions.append(session)
            files[session.info.backend_pid] = path
        assert len({pid % CALL_SLOTS for pid in files}) < 64
        inner.settle()

        with alone(cluster.pid, tmp_path / "whole"), ExitStack() as thawed:
            with alone(cluster.pid, tmp_path / "until"):
                thawed.enter_context(frozen(disk))
                for session in sessions:
                    session.pgconn.send_query(b"COMMIT")
                until(lambda: all(blocked_call(pid) == "fsync" for pid in files))
                time.sleep(0.2)
            with alone(cluster.pid, tmp_path / "during", "-d", 0.2) as recorder:
                recorder.wait()
            with alone(cluster.pid, tmp_path / "from"):
                thawed.close()
                until(lambda: not any(blocked_call(pid) == "fsync" for pid in files))

    for name in ("until", "during"):
        hanging = measured(tmp_path / name).recordings[0].open_calls
        assert sorted(call.name for call in hanging) == sorted(files.values())
        assert {(call.call, call.role) for call in hanging} == {("fsync", "backend")}
    for name, least_s in (("whole", 0.4), ("from", 0)):
        trace = Trace.open(tmp_path / name)
        syncs = trace.table(Kind.CALL, where=lambda calls: calls.call == Call.FSYNC)
        nodes = [trace.files[file].path.rpartition("/")[2] for file in syncs.file.tolist()]
        assert sorted(zip(syncs.tid.tolist(), nodes, strict=True)) == sorted(
            (pid, path.rpartition("/")[2]) for pid, path in files.items()
        )
        assert set(syncs.role.tolist()) == {Role.BACKEND} and syncs.duration.min() > least_s * 1e9
        assert measured(tmp_path / name).recordings[0].open_calls == [] and not trace.rows(Kind.LOSS)


@pytest.mark.supports(
    "Faults",
    "The recorder paused",
    note="What did not fit is counted, and no checkpoint is joined to another.",
)
def test_a_pause_that_outlasts_the_ring_of_marks(bench, tmp_path):
    cluster = bench.cluster(settings=QUIET | {"fsync": False, "shared_buffers": "1MB"})
    names, forced = 8000, 1600
    # With the server's name and working directory, split passes for one of its processes.
    writer = shutil.copy(shutil.which("split"), tmp_path / "postgres")
    (cluster.data_dir / "many").mkdir()
    cluster.sql("CHECKPOINT")
    with alone(cluster.pid, tmp_path / "trace") as recorder:
        recorder.send_signal(signal.SIGSTOP)
        subprocess.run(
            [writer, "-b1", "-a4", "-", "many/"], input=bytes(names), cwd=cluster.data_dir, check=True
        )
        cluster.sql(*["CHECKPOINT"] * forced)
        recorder.send_signal(signal.SIGCONT)
        until(lambda: Trace.open(tmp_path / "trace").rows(Kind.LOSS))
        make_table(cluster, "t", 20)
        cluster.sql("CHECKPOINT")
    trace = Trace.open(tmp_path / "trace")

    losses = trace.table(Kind.LOSS)
    named = sum(file.path.startswith("many/") for file in trace.files.values())
    assert 0 < names - named <= losses.count[losses.kind == Lost.FILE].sum()
    borders = trace.table(Kind.MARK, where=lambda marks: marks.what <= Mark.END)
    assert 0 < 5 * (forced + 1) - len(borders) <= losses.count[losses.kind == Lost.MARK].sum()
    *early, last = (outline for outline in find_checkpoints(trace) if outline.complete)
    assert 1000 < len(early) < forced, "the names must leave room for the marks"
    assert all(len(outline.marked) == 4 for outline in (*early, last))
    assert not any(outline.abandoned for outline in find_checkpoints(trace))
    assert server_figures(trace, last).buffers == logged(cluster.log())[-1]["buffers"]


def test_temporary_files_are_summed_up_and_a_slow_write_stays_whole(cluster, disk, tmp_path):
    join = (
        "SELECT count(*) FROM generate_series(1, 200000) a JOIN generate_series(1, 200000) b ON a + 0 = b + 0"
    )
    counted = "SELECT temp_files, temp_bytes FROM pg_stat_database WHERE datname = current_database()"
    with recording(cluster, tmp_path / "trace"), cluster.connect() as session:
        session.execute("SET work_mem = 64; SET enable_mergejoin = off; SET enable_nestloop = off")
        pid = session.info.backend_pid
        session.execute(join)
        # A cursor's rows go to its file as they are fetched.
        session.execute("BEGIN; DECLARE c SCROLL CURSOR FOR SELECT generate_series(1, 200000)")
        session.execute("MOVE 100000 IN c")
        with ThreadPoolExecutor() as pool:
            with frozen(disk):
                moving = pool.submit(session.execute, "MOVE ALL IN c")
                time.sleep(1)
            moving.result()
        session.execute("COMMIT")
    until(lambda: not cluster.value(f"SELECT count(*) FROM pg_stat_activity WHERE pid = {pid}"))
    ((files, size),) = cluster.sql(counted)
    trace = Trace.open(tmp_path / "trace")
    calls = trace.table(Kind.CALL, where=lambda rows: rows.owner == Owner.TEMPORARY)
    summed = calls[calls.flags & CallFlag.SUM != 0]

    # The server counts the files' sizes, and a few blocks are written twice.
    assert size <= report(tmp_path / "trace")["recordings"][0]["temporary_bytes"] <= 1.5 * size
    assert files > 50
    assert {trace.files[file].path for file in calls.file.tolist()} == {f"base/pgsql_tmp/pgsql_tmp{pid}.*"}
    assert summed.offset.sum() >= summed.bytes.sum() / 8192 > 10 * len(calls)
    assert calls.duration[calls.flags & CallFlag.SUM == 0].max() > 0.5e9


@pytest.mark.lengthy
@pytest.mark.supports("Faults", "100,000 relation files")
def test_a_checkpoint_of_100_000_files(tmp_path):
    count = 100_000
    settings = QUIET | {"shared_buffers": "1200MB", "log_temp_files": 0, "synchronous_commit": False}
    with ExitStack() as stack:
        # In memory, since each file costs a page and an fsync.
        workspace.sweep(Path("/dev/shm"))
        folder = stack.enter_context(workspace.workspace(Path("/dev/shm")))
        disk = stack.enter_context(disks.loop_disk(folder, size_bytes=4 << 30))
        cluster = stack.enter_context(ScratchCluster(disk.path / "data", settings=settings))
        cluster.sql(
            f"""DO $$ BEGIN FOR i IN 1..{count} LOOP
                EXECUTE 'CREATE SEQUENCE s' || i;
                IF i % 200 = 0 THEN COMMIT; END IF;
            END LOOP; END $$"""
        )
        with recording(cluster, tmp_path / "trace"):
            until(lambda: (tmp_path / "trace").stat().st_size and is_named(tmp_path / "trace", count))
            cluster.sql("CHECKPOINT")
        log = cluster.log()
    found = report(tmp_path / "trace")

    (checkpoint,) = found["checkpoints"]
    assert_as_logged(checkpoint, logged(log)[-1])
    assert checkpoint["sync_files"] > count and found["quality"]["lost_events"] == 0
    sizes = Counter(one["bytes"] for one in checkpoint["relations"] if one["name"].startswith("public.s"))
    assert sizes == {8192: count}
    assert found["devices"][0]["agreement"] in ("exact", "within-edges")
    assert "temporary file" not in log and "ERROR" not in log


def is_named(path, count):
    time.sleep(1)
    return sum(len(note["relations"]) for note in Trace.open(path).notes("relations")) > count
