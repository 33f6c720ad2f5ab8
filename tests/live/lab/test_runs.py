"""Whole experiments through the command line, with the real recorder."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.live

LAB = [sys.executable, "-m", "ckpttrace", "lab"]

# The second variant leaves a process with a file open on the disk, says where, and never ends.
HANGING = """
repeats = 1
workload = "true"
[variants.quick]
[variants.endless]
workload = "sleep 600"
background = ['''
cd "$SCRATCH"
sleep 600 &
echo "$PGDATA $POSTMASTER $!" >"$meeting/new"
mv "$meeting/new" "$meeting/where"
wait''']
"""


def lab(*words, expect=0):
    done = subprocess.run([*LAB, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done


def sets(**values):
    return [f"--set={key.replace('__', '.')}={value}" for key, value in values.items()]


def index(folder):
    return json.loads((folder / "lab.json").read_text())


def only_checkpoint(run):
    (checkpoint,) = run["report"]["checkpoints"]
    return checkpoint


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def running(pid):
    return Path(f"/proc/{pid}/cwd").exists()  # unlike /proc/PID, gone in a zombie


def assert_removed(data_dir):
    workspace = Path(data_dir).parents[2]
    assert workspace.name.startswith("ckpttrace-scratch-")
    assert not workspace.exists()
    assert str(workspace) not in Path("/proc/mounts").read_text()
    assert str(workspace) not in subprocess.check_output(["losetup", "--list"], text=True)


def test_sort_shows_what_sorting_and_flushing_change(tmp_path):
    small = sets(variables__scale=4, variables__updates=11000, disk__dirty_limit="8MB")
    done = lab("sort", "--repeats=1", *small, "-o", tmp_path, "--json")
    seen = {run["name"]: only_checkpoint(run) for run in json.loads(done.stdout)["runs"]}
    assert list(seen) == ["unsorted", "sorted", "sorted-flush"]
    for name, checkpoint in seen.items():
        (logged,) = re.findall(r"wrote (\d+) buffers", (tmp_path / f"{name}.1/server.log").read_text())
        assert checkpoint["buffers"] == int(logged) == pytest.approx(seen["sorted"]["buffers"], rel=0.01)
        assert (checkpoint["io"]["sync_file_range_calls"] > 0) == (name == "sorted-flush")
    assert seen["unsorted"]["io"]["requests"] > 2 * seen["sorted"]["io"]["requests"]
    assert seen["unsorted"]["io"]["sweeps"] > 2 * seen["sorted"]["io"]["sweeps"]


def test_the_demo_prints_a_report(tmp_path):
    workload = "pgbench -n -N -t 200 -P 1; psql -c CHECKPOINT"
    done = lab("demo", *sets(variables__scale=1, workload=workload), "-o", tmp_path)
    assert done.stdout.startswith("Verdict") and "Order of the writes  checkpoint 1" in done.stdout
    assert f"Kept 1 run in {tmp_path}" in done.stderr


def test_own_disks_hold_data_and_wal_and_are_left_as_found(bench, tmp_path):
    data, wal = bench.disk(), bench.disk()
    (data.path / "precious").touch()
    before = [sorted(disk.path.iterdir()) for disk in (data, wal)]
    (tmp_path / "fill.sql").write_text("CREATE TABLE t AS SELECT generate_series(1, 20000); CHECKPOINT;")
    (tmp_path / "mine.toml").write_text("""
        files = ["fill.sql"]
        repeats = 1
        before = "psql -c CHECKPOINT"
        workload = 'psql -f fill.sql; echo "repeat $REPEAT"; realpath "$PGDATA" "$PGDATA/pg_wal"'
        skip = "to-first-checkpoint"
    """)
    words = [tmp_path / "mine.toml", "--dir", data.path, "--wal-dir", wal.path, "-o", tmp_path / "out"]
    lab(*words)
    runs = json.loads(lab(*words, "--append", "--json").stdout)["runs"]

    assert [(run["name"], run["repeat"]) for run in index(tmp_path / "out")["runs"]] == [
        ("mine", 1),
        ("mine", 2),
    ]
    for run in runs:  # so both began without the table, and neither took `before` for its own
        assert only_checkpoint(run)["complete"]
        assert {device["name"] for device in run["report"]["devices"]} == {data.name, wal.name}
    said = (tmp_path / "out/mine.2/workload.out").read_text()
    assert re.search(f"repeat 2\n{data.path}/.*\n{wal.path}/", said)
    assert "ERROR" not in said
    assert [sorted(disk.path.iterdir()) for disk in (data, wal)] == before


def test_a_guest_run_is_recorded_inside_and_says_that_its_disk_is_a_model(tmp_path):
    (tmp_path / "mine.toml").write_text("""
        repeats = 1
        prepare = "psql -c 'CREATE TABLE t (n int)'"
        workload = "psql -c 'INSERT INTO t SELECT generate_series(1, 20000)' -c CHECKPOINT"
        disk.size = "512MB"
    """)
    done = lab(tmp_path / "mine.toml", "--guest", "-o", tmp_path / "out", "--json")
    (run,) = json.loads(done.stdout)["runs"]
    (logged,) = re.findall(r"wrote (\d+) buffers", (tmp_path / "out/mine.1/server.log").read_text())
    assert only_checkpoint(run)["buffers"] == int(logged) > 80
    assert only_checkpoint(run)["io"]["bytes"] >= 80 * 8192
    assert "a model of a hard disk" in done.stdout


def test_a_failed_workload_is_quoted_and_its_logs_are_kept(tmp_path):
    workload = 'cd "$SCRATCH"; timeout 600 sleep 600 & echo "in $PGDATA $!"; psql -c "SELEKT 1"'
    done = lab("demo", *sets(prepare="'true'", workload=workload), "-o", tmp_path, expect=1)
    assert "demo, run 1: `workload` failed with exit code 1" in done.stderr
    assert "SELEKT" in done.stderr
    assert "SELEKT" in (tmp_path / "demo.1.failed/server.log").read_text()
    data_dir, straggler = re.search(r"in (/\S+) (\d+)", done.stderr).groups()
    assert not running(straggler)
    assert_removed(data_dir)


@pytest.mark.lengthy
def test_a_skip_longer_than_the_workload_is_named(tmp_path):
    done = lab("demo", *sets(prepare="'true'", workload="'true'", skip=600), "-o", tmp_path, expect=1)
    assert "`skip` leaves out 600 s, but the workload ran for only" in done.stderr
    assert (tmp_path / "demo.1.failed/ckpttrace.data").exists()


def test_data_that_does_not_fit_is_refused(tmp_path):
    done = lab("demo", *sets(prepare="'true'", disk__size="32MB"), "-o", tmp_path, expect=1)
    assert "does not fit on a disk of 32MB" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_a_stopped_lab_keeps_its_finished_runs_and_nothing_else(bench, tmp_path, number):
    meeting = bench.path / "meeting"
    meeting.mkdir()
    meeting.chmod(0o777)
    (tmp_path / "mine.toml").write_text(HANGING)
    argv = [*LAB, tmp_path / "mine.toml", *sets(variables__meeting=meeting), "-o", tmp_path / "out"]
    with subprocess.Popen(
        argv,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            wait_for(lambda: (meeting / "where").exists() or process.poll() is not None)
            process.send_signal(number)
            while number == signal.SIGINT and process.poll() is None:  # an impatient user
                process.send_signal(number)
                time.sleep(0.1)
            said = process.communicate()[1]
        finally:
            process.kill()
    assert "Traceback" not in said, said
    data_dir, *pids = (meeting / "where").read_text().split()
    if number == signal.SIGKILL:
        wait_for(lambda: not any(map(running, pids)))
        lab("demo", "--dir", tmp_path / "absent", expect=2)  # any lab sweeps, before it checks its place
    else:
        assert "Kept 1 run" in said
    assert not any(map(running, pids))
    assert_removed(data_dir)
    assert [run["name"] for run in index(tmp_path / "out")["runs"]] == ["quick"]
    assert (tmp_path / "out/quick.1/ckpttrace.data").stat().st_size
