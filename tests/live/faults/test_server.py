"""A server that crashes, is restarted or fails in the middle of a checkpoint."""

import os
import signal
import subprocess
from contextlib import contextmanager

import psycopg
import pytest

from ckpttrace.lab import disks
from tests.support.accuracy import QUIET, assert_as_logged, logged, make_table, report, shown
from tests.support.commands import until
from tests.support.faults import PACED, alone, blocked_call, measured, paced_checkpoint, recovering

pytestmark = pytest.mark.live


@pytest.fixture
def cluster(bench, disk):
    running = bench.cluster(disk, settings=PACED)
    make_table(running, "t", 500)
    return running


@pytest.mark.supports("Faults", "Crash in mid-checkpoint", note="The checkpoint is shown as abandoned.")
def test_a_crash_of_a_checkpoint_that_began_before_the_recording(cluster, tmp_path):
    with (
        paced_checkpoint(cluster) as checkpointer,
        alone(cluster.pid, tmp_path / "trace"),
        recovering(cluster),
    ):
        os.kill(checkpointer, signal.SIGKILL)

    crashed, recovered = report(tmp_path / "trace")["checkpoints"]
    assert crashed["partial"] == ["start-not-seen", "abandoned"]
    assert_as_logged(recovered, logged(cluster.log())[-1])


@pytest.mark.supports("Faults", "Restart in mid-checkpoint")
def test_a_fast_and_an_immediate_restart(cluster, tmp_path):
    with alone(cluster.pid, tmp_path / "trace"):
        for mode in ("fast", "immediate"):
            cluster.sql("UPDATE t SET n = n + 1")
            with paced_checkpoint(cluster):
                cluster.restart(mode)
    found = report(tmp_path / "trace")

    hurried, shutdown, abandoned, recovered = found["checkpoints"]
    assert (abandoned["partial"], abandoned["paced"], abandoned["sync_s"]) == (["abandoned"], True, None)
    for checkpoint, line in zip((hurried, shutdown, recovered), logged(cluster.log())[-3:], strict=True):
        assert_as_logged(checkpoint, line)
    assert (found["quality"]["lost_events"], found["recordings"][0]["open_calls"]) == (0, [])


def test_one_that_failed_before_the_recording_is_not_taken_for_a_running_one(cluster, tmp_path):
    checkpointer = cluster.checkpointer_pid()
    (cluster.data_dir / cluster.value("SELECT pg_relation_filepath('t')")).chmod(0)
    with pytest.raises(psycopg.Error, match="checkpoint request failed"):
        cluster.sql("CHECKPOINT")
    until(lambda: blocked_call(checkpointer) == "epoll_wait")
    with alone(cluster.pid, tmp_path / "trace"):
        pass
    assert measured(tmp_path / "trace").checkpoints == []


def test_commit_delay_is_a_wait_for_wal_and_no_nap(cluster, tmp_path):
    cluster.configure(commit_delay=80_000, commit_siblings=0, wal_writer_delay="10s")
    # Until it commits, the WAL of these changes stays unflushed, and the checkpointer must flush it.
    with alone(cluster.pid, tmp_path / "trace"), cluster.connect() as open_transaction:
        open_transaction.execute("BEGIN; UPDATE t SET n = 1 WHERE id = 0")
        cluster.sql("CHECKPOINT")
    (found,) = measured(tmp_path / "trace").checkpoints
    assert found.phases.napping_s == 0 and found.phases.blocked_s > 0.07


@contextmanager
def thin_disk(bench):
    """A disk whose store can run out, as a thin volume's can, and a function that fills the store."""
    store = bench.path / "store"
    store.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m,mode=755", "tmpfs", store], check=True)

    def fill():
        space = os.statvfs(store)
        (store / "filler").write_bytes(bytes(space.f_bavail * space.f_frsize))

    try:
        with disks.loop_disk(store, size_bytes=64 << 20) as disk:
            yield disk, fill
    finally:
        subprocess.run(["umount", "--lazy", store], check=True)


@pytest.mark.supports("Faults", "An fsync error", note="The file and the error are named.")
def test_an_fsync_that_the_device_fails(bench, disk, tmp_path):
    settings = QUIET | {"checkpoint_flush_after": 0, "restart_after_crash": False, "wal_level": "replica"}
    cluster = bench.cluster(disk, settings=settings)
    with thin_disk(bench) as (thin, fill):
        cluster.sql(f"CREATE TABLESPACE thin LOCATION '{cluster.make_directory(thin.path / 'space')}'")
        make_table(cluster, "t", 500, "thin")
        file = cluster.value("SELECT pg_relation_filepath('t')")
        with alone(cluster.pid, tmp_path / "trace"):
            fill()
            with pytest.raises(psycopg.Error):
                cluster.sql("CHECKPOINT")
            until(lambda: "database system is shut down" in cluster.log())
        cluster.stop()
    found = report(tmp_path / "trace")

    (checkpoint,) = found["checkpoints"]
    failed = checkpoint["slowest_syncs"][0]
    assert checkpoint["partial"] == ["abandoned"]
    assert failed["path"].startswith(file)
    assert f'PANIC:  could not fsync file "{failed["path"]}": {failed["error"]}' in cluster.log()
    errors = {device["name"]: device["errors"] for device in found["devices"]}
    assert errors[thin.name] > 0 == errors[disk.name]
    assert failed["error"] in shown(tmp_path / "trace")
    assert (found["verdict"], found["findings"][0]["cause"]) == ("trouble", "storage-error")
