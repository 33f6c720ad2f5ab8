"""The default report, --checkpoint and --at, on a recorded stall and on made-up ones."""

import json
import re

import jsonschema
import pytest

from ckpttrace.cli.main import main
from ckpttrace.report.json_output import report_schema
from ckpttrace.report.terminal.page import print_report
from tests.support import logs
from tests.support.made_up_reports import printed, words
from tests.support.made_up_server import reported
from tests.support.made_up_sessions import BILLING, Episode, Sessions, locked
from tests.support.paths import TOP, TRACES

STALL = str(TRACES / "stall.data")


@pytest.fixture
def run(capsys):
    def report(*arguments, code=0):
        assert main(["report", *map(str, arguments)]) == code
        return "".join(capsys.readouterr())

    return report


def test_the_readme_shows_the_real_report(run):
    assert run(STALL) in (TOP / "README.md").read_text()


def test_one_screen_has_the_answer_and_full_has_the_rest(run):
    brief, full = run(STALL), run(STALL, "--full")
    assert len(brief.splitlines()) <= 50 < len(full.splitlines())
    for part in (
        "10 of 11 clients waited (shop)",
        "dirty-backlog (proven)",
        "checkpoint_flush_after (now 0)",
    ):
        assert words(brief).count(part) == words(full).count(part) == 1
    assert all(part in full and part not in brief for part in ("Funnel", "Kernel stack", "Slowest calls"))


def test_a_healthy_server_takes_less(run):
    planted, advised = (run(TRACES / "causes" / f"dirty-backlog.{n}.data") for n in ("planted", "advised"))
    assert advised.startswith("Verdict: healthy")
    assert len(advised.splitlines()) < len(planted.splitlines()) - 5


def test_a_week_of_checkpoints_is_one_screen_with_dates(run, tmp_path):
    slow = {"sync": 20, "total": 47, "buffers": 90_000}
    lines = (logs.checkpoint(logs.after(300 * n), **slow if n == 1000 else {}) for n in range(2016))
    (tmp_path / "log").write_text("".join(lines))
    shown = run(tmp_path / "log")
    assert len(shown.splitlines()) <= 50
    assert "checkpoint 1001; 2025-03-04 21:20:27 for 20.0 s" in words(shown)
    assert "Typically one wrote for 26.9 s and synced for 50.0 ms; 1 synced for 1 s or more." in words(shown)
    assert "→1001 03-04 21:20:00" in words(shown)


def test_many_incidents_are_one_pattern_and_each_application_is_counted():
    waits = [*locked(6), *locked(2, who=BILLING)[:-1]]
    episodes = [Episode(start, start + 0.5, waits) for start in range(2, 30, 2)]
    shown = printed(print_report, reported(Sessions(seconds=32, episodes=episodes, billing=True).trace()))
    assert "held up 14 times, and lost 7.00 s" in shown
    assert shown.count("clients waited (shop 6, billing 2)") == 1
    assert "Again 13 times, losing 6.50 s" in words(shown)


def test_the_hint_leads_to_the_stall(run):
    shown = words(run(STALL, "--at", re.search(r"--at (\S+),", run(STALL))[1]))
    assert "Checkpoint 1 was in its sync phase." in shown
    assert (
        "9 clients of shop They waited for a WAL flush (LWLock:WALWrite) which waited for shop (pid 219)"
        in shown
    )
    assert re.search(r"checkpointer pid 170 State waiting for an fsync .*? < ext4_sync_file", shown)


@pytest.mark.parametrize(
    "time", ["11:45:29", "11:45:29 UTC", "12:45:29+01:00", "2026-12-31T11:45:29", "11:45:29.5", "12s"]
)
def test_a_moment_as_json(run, time):
    report = json.loads(run(STALL, "--json", "--at", time))
    jsonschema.validate(report, report_schema())
    counts = {each["event"]: each["count"] for each in report["instant"]["processes"]}
    assert counts == {"LWLock:WALWrite": 9, "IO:WALSync": 1, "IO:DataFileSync": 1, "IPC:CheckpointDone": 1}


def test_a_moment_without_the_kernels_samples_has_the_means(run):
    shown = words(run(TRACES / "causes" / "dirty-backlog.planted.data", "--at", "10:04:17"))
    assert "only the means of that second" in shown
    assert "× client State waiting for a WAL flush (LWLock:WALWrite)" in shown


def test_a_moment_is_anonymized(run):
    assert "shop" not in run(STALL, "--at", "11:45:29", "--anonymize", "--full")


def test_a_moment_that_nothing_shows_is_refused(run, tmp_path):
    assert "from 2026-12-31 11:45:17 to 2026-12-31 11:45:33" in run(STALL, "--at", "11:46", code=1)
    (tmp_path / "log").write_text(logs.LOG)
    assert "--at needs a trace" in run(tmp_path / "log", "--at", "10:00", code=2)
