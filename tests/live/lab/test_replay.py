"""`replay` and the job for fio, against the checkpoint that they come from."""

import json
import os
import signal
import subprocess

import pytest

from ckpttrace.cli.main import main
from ckpttrace.record.processes import alive, family
from ckpttrace.report.build import build_report
from tests.support.commands import CKPTTRACE, Recording, running, until
from tests.support.paths import TRACES

pytestmark = pytest.mark.live

PACED = TRACES / "stall.data"
UPDATES = """DO $$ BEGIN FOR i IN 1..3000 LOOP
UPDATE pgbench_accounts SET abalance = 1 WHERE aid = (SELECT 1 + floor(random() * 300000)::int); END LOOP; END
$$"""


@pytest.fixture(scope="module")
def recorded(module_bench):
    """A real checkpoint of scattered pages, and the disk of the server that made it, which still runs."""
    disk, trace = module_bench.disk(scheduler="none"), module_bench.path / "trace"
    cluster = module_bench.cluster(disk, settings={"autovacuum": False})
    cluster.pgbench("-iq", "-s3")
    cluster.restart()
    cluster.sql(UPDATES)
    disk.settle()
    for path in cluster.data_dir.glob("base/*/*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with Recording("-p", cluster.pid, "-o", trace):
        cluster.sql("CHECKPOINT")
    return trace, build_report([trace]).checkpoints[0], disk


def replay(*words):
    return subprocess.run([*CKPTTRACE, "replay", *map(str, words)], capture_output=True, text=True)


def left_on(disk):
    return [path.name for path in disk.path.iterdir() if path.name != "lost+found"]


def test_it_makes_the_real_checkpoints_requests(bench, recorded):
    (trace, real, _), disk, wal = recorded, bench.disk(scheduler="none"), bench.disk()
    (disk.path / "mine").write_text("kept")
    done = replay(
        trace, "--dir", disk.path, "--wal-dir", wal.path, "--repeats=1", "--json", "-o", bench.path / "runs"
    )
    assert done.returncode == 0, done.stderr
    assert "It needs" in done.stderr.replace("\n", " ").split("Run 1 of 5")[0]
    reports = {run["name"]: run["report"] for run in json.loads(done.stdout)["runs"]}
    own = {name: report["checkpoints"][0]["io"] for name, report in reports.items()}
    assert {each["pages"] for each in own.values()} == {real.io.pages}
    assert own["recorded"]["sync_file_range_calls"] == real.io.sync_file_range_calls
    assert (
        own["recorded"]["requests"] == own["sorted"]["requests"] == pytest.approx(real.io.requests, rel=0.1)
    )
    assert own["unsorted"]["requests"] > 1.3 * own["sorted"]["requests"]
    assert own["recorded:0"]["sync_file_range_calls"] == 0
    for report in reports.values():
        assert report["recordings"][0]["wal"]["flush"]["count"] > 10
        assert all(each["agreement"] in ("exact", "within-edges") for each in report["devices"])
    assert (left_on(disk), left_on(wal), (disk.path / "mine").read_text()) == (["mine"], [], "kept")
    assert main(["compare", str(bench.path / "runs"), "--mail"]) == 0


def test_a_paced_checkpoint_keeps_its_schedule(disk):
    done = replay(PACED, "--dir", disk.path, "--repeats=1", "--variants=sorted", "--max-size=12MB", "--json")
    (own,), (real,) = (
        json.loads(done.stdout)["runs"][0]["report"]["checkpoints"],
        build_report([PACED]).checkpoints,
    )
    due_s = real.write_s * own["io"]["pages"] / real.io.pages
    assert own["paced"] and own["write_s"] > 0.9 * due_s and own["phases"]["napping_s"] > 0


def test_a_running_servers_disk_is_refused(recorded):
    trace, _, disk = recorded
    done = replay(trace, "--dir", disk.path)
    assert done.returncode == 1 and f"is on {disk.name}" in done.stderr
    assert (
        replay(
            trace, "--dir", disk.path, "--allow-shared-disk", "--variants=sorted", "--repeats=1"
        ).returncode
        == 0
    )


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_after_a_signal(bench, disk, stop):
    command = [*CKPTTRACE, "replay", PACED, "--dir", disk.path, "-o", bench.path / "runs"]
    with running(command, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith("Run 1"))
        helpers = until(lambda: len(found := family(process.pid)) > 5 and found)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    until(lambda: not any(map(alive, helpers)))
    if stop == signal.SIGKILL:
        assert (
            "Removed"
            in replay(PACED, "--dir", disk.path, "--unpaced", "--variants=sorted", "--repeats=1").stderr
        )
    assert not left_on(disk)


def test_a_small_disk_gets_a_part_and_a_full_one_a_message(bench, monkeypatch, capsys):
    disk = bench.disk(size_bytes=32 << 20)
    quick = [str(PACED), "--dir", str(disk.path), "--unpaced", "--variants=sorted", "--repeats=1"]
    assert "% of each" in replay(*quick).stderr.replace("\n", " ")
    assert "the scratch files need 39.5 MB" in replay(*quick, "--max-size=1GB").stderr
    # As if another program filled it after the check.
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1 << 40}))
    assert main(["replay", *quick]) == 1
    assert "No space left on device" in capsys.readouterr().err and not left_on(disk)


def test_fio_runs_the_exported_job(disk, recorded):
    (trace, real, _), folder = recorded, disk.path / "job"
    assert main(["export", str(trace), "--format=fio", "-o", str(folder)]) == 0
    subprocess.run(["fio", "--output-format=json", "--output=said", "checkpoint.fio"], cwd=folder, check=True)
    _, job = json.loads((folder / "said").read_text())["jobs"]
    assert (job["error"], job["write"]["total_ios"]) == (0, real.io.write_calls)
    assert job["sync"]["lat_ns"]["N"] >= real.sync_files


def test_fio_keeps_the_naps_of_a_paced_checkpoint(disk):
    folder, (real,) = disk.path / "paced", build_report([PACED]).checkpoints
    assert main(["export", str(PACED), "--format=fio", "-o", str(folder)]) == 0
    command = ["fio", "--output-format=json", "--output=said", "checkpoint.fio"]
    subprocess.run(command, cwd=folder, check=True, timeout=120)
    _, job = json.loads((folder / "said").read_text())["jobs"]
    assert job["write"]["total_ios"] >= real.io.write_calls
    assert job["job_runtime"] / 1000 >= 0.9 * real.phases.napping_s
