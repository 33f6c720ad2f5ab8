"""`ckpttrace watch` on a real server, with real hangs and a real Prometheus."""

import os
import re
import signal
import socket
import subprocess
import threading

import pytest

from ckpttrace.lab import disks
from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.record.live.tracker import Tracker
from ckpttrace.record.processes import alive, family
from ckpttrace.trace.reader import Trace
from tests.support.commands import NOBODY, UNDER_SUDO, Watching, child_running, frozen, load, until
from tests.support.made_up_traces import measure
from tests.support.prometheus import ALERTS, prometheus

pytestmark = pytest.mark.live
QUIET = ("--slow-fsync", "off", "--slow-wal-flush", "off", "--stall", "off")


def soon(condition):
    return until(condition, every_s=0.2)


def test_a_hanging_fsync_is_saved_before_it_returns(bench, bindir):
    # The table is on a disk whose image lies on another. Freezing that one stops the device.
    below = bench.disk()
    below.path.chmod(0o711)
    folder, settings = bench.path / "traces", {"checkpoint_flush_after": 0, "autovacuum": False}
    options = ("--slow-fsync", "1s", "--slow-wal-flush", "off", "--before", "1", "--after", "3")
    with (
        disks.loop_disk(below.path, size_bytes=256 << 20) as disk,
        ScratchCluster(bench.disk().path / "data", bindir=bindir, settings=settings) as cluster,
    ):
        cluster.sql(f"CREATE TABLESPACE slow LOCATION '{cluster.make_directory(disk.path / 'space')}'")
        cluster.sql("CREATE TABLE victim TABLESPACE slow AS SELECT 1 AS a", "CHECKPOINT")
        with Watching("-p", cluster.pid, "-o", folder, *options) as watch:
            # Long enough that the names, which came at the start, have left the lead-up.
            began = soon(lambda: watch.metric("last_block_timestamp_seconds"))
            soon(lambda: watch.metric("last_block_timestamp_seconds") > began + 10.5)
            cluster.sql("UPDATE victim SET a = 2")
            disk.settle()
            checkpoint = threading.Thread(target=cluster.sql, args=["CHECKPOINT"])
            with frozen(below):
                checkpoint.start()
                soon(lambda: "fsync of public.victim had not returned" in watch.said)
                soon(lambda: watch.metric("longest_open_call_seconds") > 2)
                (path,) = soon(lambda: [p for p in folder.iterdir() if p.stat().st_size])
                early = measure(Trace.open(path))
                assert watch.metric("checkpoint_in_phase", phase="sync") == 1
            checkpoint.join()
            assert soon(watch.saved) == [path]
            assert watch.metric("triggers_total", trigger="slow-fsync") >= 1
    (call,) = early.recordings[0].open_calls
    assert (call.call, call.role, early.quality.truncated) == ("fsync", "checkpointer", True)
    assert call.name == "public.victim"
    assert watch.said.count("fsync of public.victim") == 1
    report = measure(Trace.open(path))
    (recording,), (whole,) = report.recordings, report.checkpoints
    assert (report.quality.truncated, recording.open_calls, whole.complete) == (False, [], True)
    assert whole.longest_sync_s > 2
    assert began + 5 < recording.start_s < whole.start_s
    assert recording.notes[0].startswith("Trigger slow-fsync at")


def test_frozen_wal_is_a_slow_flush_and_a_stall(bench, bindir):
    disk = bench.disk()
    cluster = bench.cluster(disk, bindir=bindir)
    cluster.pgbench("-i")
    options = ("--stall", "2", "--after", "10m")
    with load(cluster, "-R200"), Watching("-p", cluster.pid, "-o", bench.path / "traces", *options) as watch:
        began = soon(lambda: watch.metric("last_block_timestamp_seconds"))
        soon(lambda: watch.metric("last_block_timestamp_seconds") > began + 6)
        with frozen(disk):
            soon(lambda: "WAL flush had not returned" in watch.said and "stall at" in watch.said)
        slow = {"operation": "wal_flush"}
        soon(lambda: watch.metric("longest_open_call_seconds") < 1)
        assert watch.metric("latency_seconds_sum", **slow) > 2
        assert watch.metric("stalled_seconds_total") > 1.9
        assert watch.finish(signal.SIGTERM) == 0
    report = measure(Trace.open(watch.saved()[0]))
    assert not report.quality.truncated
    assert report.recordings[0].wal.flush.max_s > 2


def test_metrics_agree_with_the_log_and_the_report_through_a_restart(bench, bindir, tmp_path):
    cluster = bench.cluster(bench.disk(), bindir=bindir)
    cluster.pgbench("-i")
    bench.path.chmod(0o777)
    options = ("-o", bench.path / "traces", "--keep", "1", "--after", "1", *QUIET)
    with (
        Watching("-p", cluster.pid, *options, env=UNDER_SUDO) as watch,
        prometheus(tmp_path, watch.address) as api,
    ):
        assert child_running(watch.process.pid, "live.worker").uid == NOBODY.uid
        assert watch.metric("last_checkpoint_buffers") is None
        watch.process.send_signal(signal.SIGUSR1)
        cluster.stop()
        soon(lambda: watch.metric("server_up") == 0)
        cluster.start()
        soon(lambda: "the server is up again" in watch.said)
        cluster.pgbench("-n", "-N", "-t", 500)
        cluster.sql("CHECKPOINT")
        logged = int(cluster.log().rpartition("complete: wrote ")[2].split()[0])
        query = "query?query=ckpttrace_last_checkpoint_buffers"
        soon(lambda: [row["value"][1] for row in api(query)["result"]] == [str(logged)] and watch.saved())
        assert [watch.metric("checkpoints_total", cause=c) for c in ("shutdown", "requested")] == [1, 1]
        assert watch.metric("latency_seconds_count", operation="wal_flush") >= 500
        assert {rule["health"] for rule in api("rules")["groups"][0]["rules"]} == {"ok"}
        soon(lambda: watch.metric("stalled_seconds_total") is not None)
        text = watch.scrape()
        figures = [watch.metric(f"last_checkpoint_{n}") for n in ("request_bytes", "sequential_ratio")]
        watch.process.send_signal(signal.SIGUSR1)
        soon(lambda: len(watch.saved()) == 2)
    lint = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (lint.returncode, lint.stderr) == (0, "")
    for name in re.findall(r"ckpttrace_\w+", ALERTS.read_text()):
        only_with_all = name.startswith("ckpttrace_recording")
        assert bool(re.search(f"^{name}[ {{]", text, re.MULTILINE)) != only_with_all
    assert "cluster=" not in text
    documented = (ALERTS.parents[2] / "docs/watch.md").read_text()
    assert [
        name for name in re.findall(r"# TYPE ckpttrace_(\w+)", text) if f"`{name}" not in documented
    ] == []

    (path,) = (bench.path / "traces").iterdir()
    assert (path, path.stat().st_uid, path.stat().st_mode & 0o777) == (watch.saved()[1], NOBODY.uid, 0o600)
    trace = Trace.open(path)
    report = measure(trace)
    io = report.checkpoints[-1].io
    assert figures == [io.bytes_per_request, io.sequential_share]

    # The same trace, replayed with too little memory for the checkpoint.
    tracker = Tracker(max_rows=100)
    steps = [step for block in trace.blocks if (step := tracker.add(block))]
    last = [checkpoint for step in steps for checkpoint in step.ended][-1]
    assert (last.shortened, last.buffers) == (True, logged)


def test_a_port_in_use_and_an_unwritable_folder(server, bench):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        watch = Watching("-p", server.pid, "-o", bench.path / "traces", listen=listen)
        assert watch.finish() == 1
    assert "Address already in use\nhint: choose a free port" in watch.said
    watch = Watching("-p", server.pid, "-o", bench.path / "traces", env=UNDER_SUDO)
    assert watch.finish() == 1
    assert "as nobody: Permission denied\nhint: " in watch.said


def test_it_outlives_a_full_disk_but_not_its_analysis(server, bench):
    with Watching("-p", server.pid, "-o", bench.path / "traces", "--min-free", "1000T", *QUIET) as watch:
        watch.process.send_signal(signal.SIGUSR1)
        soon(lambda: watch.metric("save_failures_total") == 1)
        members = family(watch.process.pid)
        os.kill(child_running(watch.process.pid, "live.worker").pid, signal.SIGKILL)
        assert watch.finish() == 1
    for said in ("no trace can be saved now", "no trace was saved", "analysis process was ended by signal 9"):
        assert said in watch.said
    until(lambda: not any(map(alive, members)))
