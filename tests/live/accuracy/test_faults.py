"""A ring that overflows, a recorder that dies and a trace that cannot be written."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from ckpttrace.record.preflight import find_recorder
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from tests.support.accuracy import QUIET, disk_counts, logged, make_table, recording, report, shown
from tests.support.commands import descriptors, running, until

pytestmark = [pytest.mark.live, pytest.mark.alone]


@pytest.fixture
def cluster(bench, disk):
    return bench.cluster(disk, settings=QUIET | {"checkpoint_flush_after": 1})


def programs_of(pid):
    return {
        int(line.split()[1])
        for _, info in descriptors(pid)
        for line in info.splitlines()
        if line.startswith("prog_id:")
    }


def loaded_programs():
    listing = subprocess.run(
        [shutil.which("bpftool") or "/usr/sbin/bpftool", "-j", "prog"], capture_output=True
    )
    return {program["id"] for program in json.loads(listing.stdout) if "id" in program}


def assert_unharmed(cluster, checkpointer, programs):
    assert len(programs) > 20
    until(lambda: not programs & loaded_programs())
    cluster.sql("CHECKPOINT")
    assert cluster.checkpointer_pid() == checkpointer


def test_with_a_tiny_ring_kept_plus_lost_is_the_workload(cluster, disk, tmp_path):
    path, pages = tmp_path / "trace", 5000
    make_table(cluster, "t", 2000)
    # With the server's name and working directory, dd passes for one of its processes.
    writer = shutil.copy(shutil.which("dd"), tmp_path / "postgres")
    disk.settle()
    before = disk.stats()
    with recording(cluster, path, "--ring-size", 4096, "--no-sql") as running:
        os.kill(running.recorder, signal.SIGSTOP)
        arguments = ["if=/dev/zero", "of=known", "bs=8k", f"count={pages}", "oflag=direct", "status=none"]
        subprocess.run([writer, *arguments], cwd=cluster.data_dir, check=True)
        os.kill(running.recorder, signal.SIGCONT)
        disk.settle()
        after = disk.stats()
    found = report(path)

    kept, lost = found["quality"]["kept_by_kind"], found["quality"]["lost_by_kind"]
    assert lost["call"] > pages / 2
    assert kept["call"] + lost["call"] == pages
    reads, writes, discards, flushes = (after[at] - before[at] for at in (0, 4, 11, 15))
    assert kept["request"] + lost["request"] == reads + writes + discards + flushes
    counts = disk_counts(before, after)
    assert {key: found["devices"][0][key] for key in counts} == counts
    assert f"{found['quality']['lost_events']:,} lost" in shown(path)


def test_a_checkpoint_that_lost_events_has_no_order_figures(cluster, tmp_path):
    make_table(cluster, "t", 2000)
    with recording(cluster, tmp_path / "trace", "--ring-size", 4096) as running:
        os.kill(running.recorder, signal.SIGSTOP)
        cluster.sql("CHECKPOINT")
        os.kill(running.recorder, signal.SIGCONT)

    (checkpoint,) = report(tmp_path / "trace")["checkpoints"]
    assert checkpoint["lost_events"] > 2000
    assert checkpoint["server"]["buffers"] == logged(cluster.log())[-1]["buffers"]
    assert checkpoint["agrees_with_server"] is False
    assert checkpoint["io"]["sequential_share"] is checkpoint["io"]["sweeps"] is None
    assert checkpoint["io"]["call_order"] is checkpoint["io"]["bytes_per_request"] is None


def test_a_killed_recorder(cluster, tmp_path):
    path, checkpointer = tmp_path / "trace", cluster.checkpointer_pid()
    make_table(cluster, "t", 500)
    with running([find_recorder(), "-p", str(cluster.pid), "-o", path], stderr=subprocess.PIPE) as alone:
        assert alone.stderr.readline().startswith("recording")
        programs = programs_of(alone.pid)
        cluster.sql("CHECKPOINT")
        line = logged(cluster.log())[-1]
        until(lambda: path.stat().st_size > 3000 and Trace.open(path).rows(Kind.STATS))
        until(lambda: report(path)["checkpoints"][0]["complete"])
        alone.kill()

    assert_unharmed(cluster, checkpointer, programs)
    found = report(path)
    assert found["quality"]["truncated"]
    assert found["checkpoints"][0]["buffers"] == line["buffers"]
    assert "truncated" in shown(path)


def test_a_trace_that_cannot_be_written(cluster, tmp_path):
    path, checkpointer = tmp_path / "trace", cluster.checkpointer_pid()
    make_table(cluster, "t", 3000)
    command = ["prlimit", "--fsize=9000", find_recorder(), "-p", str(cluster.pid), "-o", path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as alone:
        assert alone.stderr.readline().startswith("recording")
        programs = programs_of(alone.pid)
        cluster.sql("CHECKPOINT")
        said = alone.stderr.read()

    assert alone.returncode == 1
    assert "File too large" in said and "hint:" in said
    assert_unharmed(cluster, checkpointer, programs)
    found = report(path)
    assert path.stat().st_size == 9000
    assert found["quality"]["truncated"]
    assert not any(checkpoint["complete"] for checkpoint in found["checkpoints"])


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["-p", str(os.getpid())], 1, "is not a PostgreSQL server"),
        (["-p", "2000000000"], 1, "there is no process"),
        (["-p", "x"], 2, "-p takes a number"),
        (["-p", "1", "--ring-size", "5000"], 2, "a power of two"),
        (["-p", "1", "--check", "1"], 2, "unknown option"),
        ([], 2, "-p is needed"),
    ],
    ids=["other-process", "no-process", "no-number", "ring-size", "abbreviation", "nothing"],
)
def test_the_recorder_alone_explains_a_wrong_start(arguments, code, message, tmp_path):
    run = subprocess.run(
        [find_recorder(), "-o", tmp_path / "trace", *arguments], capture_output=True, text=True
    )
    assert run.returncode == code
    assert message in run.stderr and "hint:" in run.stderr
    assert not (tmp_path / "trace").exists()
