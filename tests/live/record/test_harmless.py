"""A recording must not get in an operator's way."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import psycopg
import pytest

from ckpttrace.record.cluster import find_cluster
from ckpttrace.record.free_space import to_keep_free
from ckpttrace.report.build import build_report
from ckpttrace.trace.reader import Trace
from tests.support.commands import Linked, Recording, Watching, until

pytestmark = [pytest.mark.live, pytest.mark.alone]
MB = 1 << 20


def remount(disk):
    """Raises if anything holds the filesystem."""
    source = subprocess.check_output(["findmnt", "-no", "SOURCE", disk.path], text=True).strip()
    subprocess.run(["umount", disk.path], check=True)
    subprocess.run(["mount", source, disk.path], check=True)


def checkpoint_of_a_new_table(cluster, name):
    cluster.sql(f"CREATE TABLE {name} AS SELECT g, repeat('x', 500) FROM generate_series(1, 5000) g")
    cluster.sql("CHECKPOINT")
    return int(re.findall(r"wrote (\d+) buffers", cluster.log())[-1])


def last_checkpoint(path):
    return build_report([str(path)]).checkpoints[-1]


def test_a_stopped_servers_filesystem_can_be_unmounted_and_is_traced_again(bench, disk, cluster):
    out = bench.path / "trace"
    with Recording("-p", cluster.pid, "-o", out) as recording:
        until(lambda: any(Trace.open(out).notes("sql")))
        cluster.stop()
        remount(disk)
        time.sleep(3)  # the samples at both ends of the gap cover a part of it
        cluster.start()
        time.sleep(2)
        buffers = checkpoint_of_a_new_table(cluster, "after_remount")
        assert recording.finish(signal.SIGINT) == 0
    assert last_checkpoint(out).buffers == buffers > 300
    assert build_report([str(out)]).recordings[0].waits.unsampled_s > 2


def test_a_dropped_tablespaces_filesystem_can_be_unmounted(bench, cluster):
    other = bench.disk()
    (other.path / "space").mkdir()
    shutil.chown(other.path / "space", cluster.data_dir.owner())
    cluster.sql(f"CREATE TABLESPACE space LOCATION '{other.path / 'space'}'")
    with Watching("-p", cluster.pid, "-o", bench.path / "traces"):
        cluster.sql("DROP TABLESPACE space")
        remount(other)


def test_a_binary_on_the_clusters_filesystem_is_let_go(bench, disk):
    stock = bench.cluster().bindir
    for folder in (stock.parent, f"/usr/share/postgresql/{stock.parent.name}"):
        shutil.copytree(folder, f"{disk.path}{folder}", ignore_dangling_symlinks=True)
    cluster = bench.cluster(disk, bindir=disk.path / stock.relative_to("/"))
    out = bench.path / "trace"
    with Recording("-p", cluster.pid, "-o", out) as recording:
        cluster.stop()
        time.sleep(3)
        remount(disk)
        cluster.start()
        time.sleep(3)
        buffers = checkpoint_of_a_new_table(cluster, "after_remount")
        assert recording.finish(signal.SIGINT) == 0
    assert last_checkpoint(out).buffers == buffers


def test_a_restored_data_directory_is_followed_with_sql(bench, cluster):
    out, data = bench.path / "trace", cluster.data_dir
    with Recording("-p", cluster.pid, "-o", out) as recording:
        cluster.stop()
        subprocess.run(["cp", "-a", data, f"{data}.copy"], check=True)
        shutil.rmtree(data)
        os.rename(f"{data}.copy", data)
        cluster.start()
        until(lambda: cluster.value("SELECT count(*) FROM pg_stat_activity WHERE application_name ~ 'ckptt'"))
        time.sleep(1)
        buffers = checkpoint_of_a_new_table(cluster, "restored")
        assert recording.finish(signal.SIGINT) == 0
    checkpoint = last_checkpoint(out)
    assert checkpoint.buffers == buffers
    assert "restored" in checkpoint.relations[0].name


def test_wal_that_moves_to_another_filesystem_is_traced_there(bench, cluster):
    other, out, wal = bench.disk(), bench.path / "trace", cluster.data_dir / "pg_wal"
    with Recording("-p", cluster.pid, "-o", out) as recording:
        cluster.stop()
        subprocess.run(["mv", wal, other.path], check=True)
        wal.symlink_to(other.path / "pg_wal")
        cluster.start()
        time.sleep(2)
        cluster.sql("CREATE TABLE t (n int)")
        for _ in range(100):
            cluster.sql("INSERT INTO t VALUES (1)")
        assert recording.finish(signal.SIGINT) == 0
    report = build_report([str(out)])
    assert report.recordings[0].wal.flush.count >= 100
    (device,) = (one for one in report.devices if "WAL" in one.holds and "data" not in one.holds)
    assert device.write_requests >= 100


def test_perf_still_counts_every_classic_tracepoint(bench, disk, cluster):
    calls = {
        "fdatasync": "os.fdatasync(f)",
        "fsync": "os.fsync(f)",
        "pwrite64": "os.pwrite(f, b'x', 0)",
        "write": "os.write(f, b'x')",
        "writev": "os.writev(f, [b'x'])",
        "pwritev2": "os.pwritev(f, [b'x'], 0, os.RWF_DSYNC)",
        "fallocate": "os.posix_fallocate(f, 0, 4096)",
    }
    script = f"import os\nf = os.open('{disk.path}/file', os.O_RDWR | os.O_CREAT)\n"
    script += f"for _ in range(200): {'; '.join(calls.values())}"
    wanted = {f"syscalls:sys_{edge}_{call}": 200 for call in calls for edge in ("enter", "exit")}
    wanted["syscalls:sys_enter_exit_group"] = 1

    def counted(*options):
        command = ["perf", "stat", "-x,", *options, sys.executable, "-IBS", "-c", script]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {name: int(count) for count, name in re.findall(r"^(\d+),,([\w:]+),", said, re.MULTILINE)}

    with Recording("-p", cluster.pid, "-o", bench.path / "trace", "--no-sql"):
        assert counted("-e", ",".join(wanted)) == wanted
        assert min(counted("-a", "-e", "jbd2:jbd2_start_commit,jbd2:jbd2_end_commit").values()) >= 200


def test_the_sampler_gives_way_when_slots_run_short_and_returns(bench):
    cluster = bench.cluster(settings={"max_connections": 10})

    def ours(connection):
        query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'ckpttrace'"
        return connection.execute(query).fetchone()[0]

    with Linked(cluster.pid) as linked:
        with ExitStack() as clients:
            for _ in range(6):
                client = clients.enter_context(psycopg.connect(cluster.dsn(), autocommit=True))
            until(lambda: not ours(client))
            for _ in range(3):
                clients.enter_context(psycopg.connect(cluster.dsn()))
            for _ in range(30):  # the last slot is the DBA's, whenever they come
                psycopg.connect(cluster.dsn()).close()
                time.sleep(0.15)
            assert "short of connection slots" in linked.remarks()
        linked.next_sample()


def test_the_last_slot_is_not_kept_at_the_start(bench):
    cluster = bench.cluster(settings={"max_connections": 5})
    with ExitStack() as clients:
        for _ in range(4):
            clients.enter_context(psycopg.connect(cluster.dsn()))
        with Linked(cluster.pid) as linked:
            time.sleep(0.5)
            assert cluster.value("SELECT count(*) FROM pg_stat_activity WHERE datid > 0") == 5
            assert "It connects when slots are free" in linked.remarks()


def test_a_full_filesystem_costs_no_earlier_trace(bench, cluster):
    out = bench.path / "trace"
    out.write_text("a good trace")
    recording = Recording("-p", cluster.pid, "-o", out, "--overwrite", "--min-free", "1000T")
    assert recording.finish() == 1
    assert "--min-free keeps 1000 TB" in recording.said
    assert out.read_text() == "a good trace"


def test_a_trace_beside_the_wal_leaves_it_room(bench, disk):
    cluster = bench.cluster(disk, settings={"max_wal_size": "100GB"})
    recording = Recording("-p", cluster.pid, "-o", disk.path / "trace")
    assert recording.finish() == 1
    assert "the cluster's WAL may need 100 GB" in recording.said
    with Watching("-p", cluster.pid, "-o", disk.path / "traces") as watch:
        until(lambda: "no trace can be saved now" in watch.said)
    with open(bench.path / "elsewhere", "w") as elsewhere, open(disk.path / "beside", "w") as beside:
        found = find_cluster(pid=cluster.pid)
        assert to_keep_free(elsewhere.fileno(), found, 4096 * MB) == 256 * MB
        assert to_keep_free(beside.fileno(), found, 64 * MB) == 1024 * MB
        assert to_keep_free(beside.fileno(), found, 4096 * MB) // MB in range(
            4096 + 256 - 33, 4096 + 256 - 15
        )


def test_a_file_in_use_is_refused_and_a_moved_one_is_named(bench, cluster):
    out, moved = bench.path / "trace", bench.path / "moved"
    with Recording("-p", cluster.pid, "-o", out, "--no-sql") as first:
        for options in ([], ["--overwrite"]):
            second = Recording("-p", cluster.pid, "-o", out, *options)
            assert second.finish() == 1
            assert "another ckpttrace record is writing" in second.said
        out.rename(moved)
        assert first.finish(signal.SIGINT) == 0
    assert f"wrote {moved}:" in first.said


def test_a_deleted_trace_ends_the_recording_as_a_failure(bench, cluster):
    out = bench.path / "trace"
    with Recording("-p", cluster.pid, "-o", out, "--no-sql") as recording:
        out.unlink()
        assert recording.finish() == 1
    assert "was deleted" in recording.said and "wrote" not in recording.said
