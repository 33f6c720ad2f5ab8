"""Ways in which a server is installed and run: its binary, its name, its neighbours and its namespaces."""

import os
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.record.cluster import cluster_at
from ckpttrace.record.preflight import find_recorder
from ckpttrace.record.processes import family
from ckpttrace.trace.reader import Trace
from tests.matrix.versions import builds
from tests.support.accuracy import QUIET, assert_as_logged, logged, make_table, recording, relation, report
from tests.support.commands import Recording, child_running, frozen, traces_directory, until
from tests.support.faults import alone, blocked_call, measured

pytestmark = pytest.mark.live
PAGES = 300


def supports(row, note=""):
    return pytest.mark.supports("Deployments", row, note=note)


@pytest.fixture
def cluster(bench, disk):
    running = bench.cluster(disk, settings=QUIET)
    make_table(running, "t", PAGES)
    return running


def install(cluster, bench, *strip_options):
    """Put a copy of the server in a folder of its own, as a package does: under a new inode."""
    # Outside a folder called bin, Debian's server looks for its other files where they were installed.
    folder = bench.path / "installed"
    folder.mkdir(mode=0o755, exist_ok=True)
    subprocess.run(["strip", *strip_options, "-o", folder / "new", cluster.bindir / "postgres"], check=True)
    (folder / "new").replace(folder / "postgres")
    cluster.bindir = folder


def checkpoint(cluster):
    cluster.sql("UPDATE t SET n = n + 1", "CHECKPOINT")
    return logged(cluster.log())[-1]


def assert_true(found, line, pages=PAGES):
    assert_as_logged(found, line)
    assert found["agrees_with_server"]
    assert (found["relations"][0]["pages"], found["relations"][0]["bytes"]) == (pages, pages * 8192)


@supports("Stripped of symbols and USDT notes")
def test_a_binary_stripped_of_all_that_can_go(cluster, bench, tmp_path):
    install(cluster, bench, "--strip-all", "--remove-section=.note.stapsdt", "--remove-section=.comment")
    cluster.restart()
    with alone(cluster.pid, tmp_path / "trace"):
        line = checkpoint(cluster)
    assert_true(*report(tmp_path / "trace")["checkpoints"], line)
    assert Trace.open(tmp_path / "trace").snapshots[0].server.probes == "uprobes"


@pytest.mark.lengthy
def test_a_binary_with_no_section_headers_is_refused_with_the_reason(cluster, bench, tmp_path):
    install(cluster, bench)
    with (cluster.bindir / "postgres").open("r+b") as program:
        program.seek(60)  # e_shnum
        program.write(bytes(2))
    cluster.restart()
    command = [find_recorder(), "-p", str(cluster.pid), "-o", tmp_path / "trace"]
    refusal = subprocess.run(command, capture_output=True, text=True)
    assert refusal.returncode == 1 and "section headers" in refusal.stderr


@supports(
    "Upgraded on disk while running",
    "After a restart on the new binary, a checkpoint that begins before the probes have moved is counted "
    "as lost.",
)
@pytest.mark.parametrize("other_build", [None, pytest.param("conda-15", marks=pytest.mark.lengthy)])
def test_an_upgrade_and_later_a_restart(bench, other_build, tmp_path):
    bindir = other_build and builds.bindir("debian-15")
    cluster = bench.cluster(bench.disk(), bindir=bindir, settings=QUIET)
    make_table(cluster, "t", PAGES)
    if not other_build:
        install(cluster, bench)
        cluster.restart()
        install(cluster, bench, "--remove-section=.note.stapsdt")
        assert os.readlink(f"/proc/{cluster.pid}/exe").endswith("(deleted)")
    else:
        cluster.sql("CHECKPOINT")
        cluster.bindir = builds.bindir(other_build)
    with alone(cluster.pid, tmp_path / "trace") as recorder:
        old = checkpoint(cluster)
        recorder.send_signal(signal.SIGSTOP)
        cluster.restart()
        checkpoint(cluster)
        recorder.send_signal(signal.SIGCONT)
        until(lambda: measured(tmp_path / "trace").quality.lost_events)
        new = checkpoint(cluster)
    found = report(tmp_path / "trace")

    before, shutdown, after = found["checkpoints"]
    assert_true(before, old)
    assert_true(after, new)
    assert "shutdown" in shutdown["causes"]
    assert found["quality"]["lost_by_kind"] == {"mark": 1}
    assert [one["lost_events"] for one in (before, after)] == [0, 0]
    snapshots = Trace.open(tmp_path / "trace").snapshots
    assert (snapshots[0].server.probes, snapshots[-1].server.probes) == ("usdt", "uprobes")


@supports("Restarted under the name `postmaster`")
@pytest.mark.lengthy
def test_a_restart_under_the_server_s_other_name(cluster, bench, tmp_path):
    folder = bench.path / "bin"
    folder.mkdir(mode=0o755)
    (folder / "postmaster").symlink_to(cluster.bindir / "postgres")
    (folder / "postgres").write_text(f'#!/bin/sh\nexec {shlex.quote(str(folder))}/postmaster "$@"\n')
    (folder / "postgres").chmod(0o755)
    with alone(cluster.pid, tmp_path / "trace"):
        cluster.bindir = folder
        cluster.restart()
        assert Path(f"/proc/{cluster.pid}/comm").read_text() == "postmaster\n"
        line = checkpoint(cluster)
    assert_true(report(tmp_path / "trace")["checkpoints"][-1], line)


@supports("Two clusters on one host and one device", "Each recording shows the other cluster as a neighbour.")
@pytest.mark.lengthy
def test_two_clusters_that_checkpoint_at_once(bench, disk, tmp_path):
    clusters = {pages: bench.cluster(disk, settings=QUIET) for pages in (1000, 1700)}
    for pages, cluster in clusters.items():
        make_table(cluster, "t", pages)
        cluster.sql("CHECKPOINT")
    first, second = clusters.values()
    with (
        recording(first, tmp_path / "1000"),
        recording(second, tmp_path / "1700"),
        ThreadPoolExecutor() as pool,
    ):
        for cluster in clusters.values():
            cluster.sql("UPDATE t SET n = 1")
        list(pool.map(lambda cluster: cluster.sql("CHECKPOINT"), clusters.values()))

    for pages, cluster in clusters.items():
        found = report(tmp_path / str(pages))
        assert_true(*found["checkpoints"], logged(cluster.log())[-1], pages)
        written = {row["label"]: row["write_bytes"] for row in found["devices"][0]["traffic"]}
        assert written["neighbour"] >= (2700 - pages) * 8192
        assert found["devices"][0]["agreement"] in ("exact", "within-edges")


@contextmanager
def container(cluster, folder):
    """Run the cluster in pid and mount namespaces, with its binary and data at paths of their own."""
    folder.mkdir(mode=0o755, exist_ok=True)
    server = cluster.command(
        folder / "postgres", "-D", folder / "data", "-k", cluster.socket_dir, "--listen_addresses="
    )
    steps = [
        ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder],
        ["cp", cluster.bindir / "postgres", folder],
        ["mkdir", folder / "data", folder / "space"],
        ["mount", "--bind", cluster.data_dir, folder / "data"],
        ["mount", "--bind", cluster.make_directory(cluster.data_dir.with_name("space")), folder / "space"],
        ["exec", *server],
    ]
    script = " && ".join(shlex.join(map(str, step)) for step in steps)
    command = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script]

    def ready():
        found = (cluster_at(member.pid) for member in family(process.pid))
        return next((one.postmaster.pid for one in found if one and one.status == "ready"), None)

    with cluster.log_file.open("ab") as log, subprocess.Popen(command, stderr=log, cwd="/") as process:
        try:
            pid = until(ready)
            yield pid
            os.kill(pid, signal.SIGINT)
            process.wait()
        finally:
            process.kill()


@pytest.fixture
def contained(bench):
    disk = bench.disk()
    with ScratchCluster(disk.path / "data", settings=QUIET) as cluster:
        cluster.stop()
        yield cluster, disk, bench.path / "inside"


@supports("Server in a container, recorded from the host")
def test_a_container_that_is_replaced_during_the_recording(contained, tmp_path):
    cluster, disk, inside = contained
    with ExitStack() as stack:
        with container(cluster, inside) as pid:
            running = stack.enter_context(Recording("-p", pid, "-o", tmp_path / "trace"))
            make_table(cluster, "t", PAGES)
            cluster.sql("CHECKPOINT")
            first = checkpoint(cluster)
        pid = stack.enter_context(container(cluster, inside))
        # The snapshot follows the probes, which take up to a second to move to the new copy of the binary.
        until(lambda: Trace.open(tmp_path / "trace").snapshots[-1].server.postmaster == pid)
        recorder = child_running(running.process.pid, "ckpttrace-recorder").pid
        cluster.sql(f"CREATE TABLESPACE extra LOCATION '{inside / 'space'}'")
        until(lambda: traces_directory(recorder, disk.path / "space"))
        cluster.sql("ALTER TABLE t SET TABLESPACE extra", "CHECKPOINT")
        second = checkpoint(cluster)
        assert running.finish(signal.SIGINT) == 0
    found = report(tmp_path / "trace")

    assert_true(found["checkpoints"][1], first)
    assert_true(found["checkpoints"][-1], second)
    assert relation(found["checkpoints"][-1], "t")["pages"] == PAGES
    assert found["quality"]["lost_events"] == 0


@supports(
    "Recorder inside the container",
    "It needs the host's capabilities and /sys. A time namespace with a shifted clock is refused.",
)
def test_the_recorder_inside_the_server_s_namespaces(contained, tmp_path):
    cluster, disk, inside = contained
    with container(cluster, inside) as pid:
        enter = ["nsenter", "--target", str(pid), "--pid", "--mount"]
        make_table(cluster, "t", PAGES)
        cluster.sql("CHECKPOINT", "UPDATE t SET n = 1")
        # With no option: it sees one cluster.
        with Recording("--force-checkpoint", "-o", tmp_path / "whole", prefix=enter) as running:
            assert running.finish() == 0
        line = logged(cluster.log())[-1]
        with closing(cluster.connect()) as waiting:
            waiting.execute("UPDATE t SET n = 2")
            with frozen(disk):
                waiting.pgconn.send_query(b"UPDATE t SET n = 3 WHERE id = 0")
                until(lambda: any(blocked_call(one.pid) == "pwrite64" for one in family(pid)))
                with alone(1, tmp_path / "blocked", "-d", 0.3, prefix=enter) as recorder:
                    recorder.wait()

    (whole,) = report(tmp_path / "whole")["checkpoints"]
    assert_true(whole, line)
    assert relation(whole, "t")["pages"] == PAGES
    (hanging,) = measured(tmp_path / "blocked").recordings[0].open_calls
    assert (hanging.call, hanging.name[:7]) == ("write", "pg_wal/") and hanging.role in (
        "backend",
        "walwriter",
    )


@supports("Recorder inside the container")
def test_a_shifted_monotonic_clock_is_refused(tmp_path):
    command = ["unshare", "--time", "--monotonic=500", "--fork", find_recorder(), "-p", "1"]
    refusal = subprocess.run([*command, "-o", tmp_path / "trace"], capture_output=True, text=True)
    assert refusal.returncode == 1 and "time namespace" in refusal.stderr and "500 s" in refusal.stderr
