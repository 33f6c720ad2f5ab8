"""`ckpttrace record` as a user runs it: real recorder, real server."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from ckpttrace.record.processes import alive, family
from ckpttrace.trace.reader import Trace
from tests.support.commands import CKPTTRACE, NOBODY, UNDER_SUDO, Recording, Terminal, child_running, until
from tests.support.made_up_traces import measure

pytestmark = pytest.mark.live


@pytest.fixture
def out(bench):
    """A place for the trace that any user may write to."""
    folder = bench.path / "out"
    folder.mkdir()
    folder.chmod(0o777)
    return folder / "trace"


def report_of(path):
    return measure(Trace.open(path))


def run(*arguments, env=None):
    done = subprocess.run(
        [*CKPTTRACE, "record", *map(str, arguments)], capture_output=True, env=os.environ | (env or {})
    )
    assert b"Traceback" not in done.stderr
    return done.returncode, done.stdout, done.stderr.decode()


def logged_buffers(server):
    return int(server.log().rpartition("complete: wrote ")[2].split()[0])


def test_a_command_then_a_forced_checkpoint_with_the_newest_table_named(server, out):
    create = "CREATE TABLE newest AS SELECT generate_series(1, 50000)"
    psql = server.command("psql", server.dsn(), "-c", create)
    code, printed, said = run("-D", server.data_dir, "-o", out, "--force-checkpoint", "--", *psql)
    assert (code, printed) == (0, b"SELECT 50000\n"), said
    assert "1 whole checkpoint" in said
    report = report_of(out)
    (checkpoint,) = report.checkpoints
    assert (checkpoint.complete, checkpoint.forced_by_recorder, checkpoint.paced) == (True, True, False)
    assert checkpoint.buffers == logged_buffers(server)
    assert "newest" in checkpoint.relations[0].name
    assert not report.quality.truncated


def test_pgbench_s_output_passes_through_and_is_kept_beside_the_samples(server, out):
    server.pgbench("-i")
    pgbench = server.command("pgbench", "-n", "-T3", "-P1", "-R100", server.dsn())
    code, printed, said = run("-p", server.pid, "-o", out, "--", *pgbench)
    assert code == 0, said
    trace = Trace.open(out)
    progress = [line for line in said.splitlines() if line.startswith("progress:")]
    assert progress
    assert sorted(n["line"] for n in trace.notes("output")) == sorted(
        progress + printed.decode().splitlines()
    )
    processed = int(printed.partition(b"actually processed: ")[2].split()[0])
    samples = trace.notes("sql")
    assert 0 < samples[-1]["completed_xid"] - samples[0]["completed_xid"] <= processed


def test_under_sudo_the_command_and_the_trace_are_the_caller_s(server, out):
    command = ["sh", "-c", "id -u; echo ${SUDO_UID-none}; exit 3"]
    code, printed, said = run("-p", server.pid, "-o", out, "--", *command, env=UNDER_SUDO)
    assert (code, printed.split()) == (1, [b"%d" % NOBODY.uid, b"none"])
    assert "sh exited with status 3; the trace is kept" in said
    assert (out.stat().st_uid, out.stat().st_mode & 0o777) == (NOBODY.uid, 0o600)
    assert not report_of(out).quality.truncated


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "no-such-program"], "cannot run no-such-program"),
        (["--force-checkpoint", "--dsn", "user=stranger"], 'role "stranger" does not exist'),
    ],
)
def test_a_failed_start_leaves_the_earlier_trace_alone(server, out, arguments, message):
    out.write_text("earlier")
    code, _, said = run("-p", server.pid, "-o", out, "--overwrite", *arguments)
    assert code == 1
    assert message in said
    assert "\nhint: " in said
    assert {path.name: path.read_text() for path in out.parent.iterdir()} == {"trace": "earlier"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_closes_the_trace_and_ends_the_command(server, out, number):
    with Recording("-p", server.pid, "-o", out, "--no-sql", "--", "sleep", "600") as recording:
        members = family(recording.process.pid)
        assert recording.finish(number) == 0, recording.said
    report = report_of(out)
    assert (report.recordings[0].stopped_by, report.quality.truncated) == ("signal", False)
    assert not any(map(alive, members))


def test_a_duration_to_standard_output_without_a_login(server, out):
    code, printed, said = run("-p", server.pid, "-o", "-", "-d", "1", "--dsn", "user=stranger")
    assert code == 0, said
    out.write_bytes(printed)
    (recording,) = report_of(out).recordings
    assert recording.stopped_by == "duration"
    assert recording.seconds >= 1
    assert any("relations are shown by path" in note for note in recording.notes)


def test_checkpoints_are_counted_through_a_crash_and_a_restart(bench, bindir, out):
    cluster = bench.cluster(bench.disk(), bindir=bindir)
    earlier = cluster.log().count("checkpoint complete")
    with Recording("-p", cluster.pid, "-o", out, "--checkpoints", 4) as recording:
        cluster.crash()  # the first is at the end of recovery
        cluster.sql("CHECKPOINT")
        cluster.restart()  # the third is at shutdown
        cluster.sql("CREATE TABLE after_restart AS SELECT 1", "CHECKPOINT")
        assert recording.finish() == 0, recording.said
    logged = [int(part.split()[0]) for part in cluster.log().split("complete: wrote ")[1 + earlier :]]
    assert [checkpoint.buffers for checkpoint in report_of(out).checkpoints] == logged


def test_a_killed_recorder_is_reported_and_its_trace_opens(server, out):
    checkpointer = server.checkpointer_pid()
    with Recording("-p", server.pid, "-o", out) as recording:
        until(lambda: out.stat().st_size)
        os.kill(child_running(recording.process.pid, "ckpttrace-recorder").pid, signal.SIGKILL)
        assert recording.finish() == 1
    assert "the recorder was ended by signal 9" in recording.said
    assert report_of(out).quality.truncated
    server.sql("CHECKPOINT")
    assert server.checkpointer_pid() == checkpointer


def test_when_record_is_killed_its_helpers_go_and_the_trace_is_whole(server, out):
    with Recording("-p", server.pid, "-o", out) as recording:
        members = family(recording.process.pid)
        assert len(members) == 3
        recording.finish(signal.SIGKILL)
    until(lambda: not any(map(alive, members)))
    assert not report_of(out).quality.truncated


def test_it_stops_before_the_disk_is_full_and_lets_the_command_finish(server, disk):
    out, keep = disk.path / "trace", shutil.disk_usage(disk.path).free - (10 << 20)
    disk.path.chmod(0o777)
    fill = f"fallocate -l 20M {disk.path}/filler; sleep 3; echo finished"
    code, printed, said = run("-p", server.pid, "-o", out, "--min-free", keep, "--", "sh", "-c", fill)
    assert (code, printed) == (0, b"finished\n"), said
    assert "nearly full" in said
    assert report_of(out).recordings[0].stopped_by == "low-space"


def test_a_server_in_a_container(container, out):
    code, _, said = run("-p", container.pid, "-o", out, "--force-checkpoint")
    assert code == 0, said
    (checkpoint,) = report_of(out).checkpoints
    assert checkpoint.complete


def test_the_status_line_in_a_terminal(server, bench):
    out = server.data_dir.parent / "trace"
    command = [sys.executable, "-m", "ckpttrace", "record", "-p", server.pid, "-o", out]
    with Terminal(bench.path, command) as terminal:
        assert "shares a device with what it records" in terminal.wait_for("recorded")
        server.sql("CHECKPOINT")
        assert "next timed checkpoint in" in terminal.wait_for("| 1 recorded")
        terminal.press("C-c")
        screen = terminal.wait_for("exit status")
    assert "exit status 0" in screen
    assert "next timed" not in screen
    assert "next: ckpttrace report" in screen
