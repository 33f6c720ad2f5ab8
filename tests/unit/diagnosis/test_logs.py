"""Findings from a server log alone, with the cases that people have reported, and --fail-on."""

import json
import subprocess
import sys

import pytest

from ckpttrace.cli.main import main
from ckpttrace.report.build import build_report
from tests.support.logs import after, line
from tests.support.paths import SAMPLES


def logged(start, flags="time", write=269.0, sync=0.02, files=40, longest=0.01, buffers=5000, rest=0.03):
    total = write + sync + rest
    return line(after(start), f"checkpoint starting: {flags}") + line(
        after(start + total),
        f"checkpoint complete: wrote {buffers} buffers (3.0%); 0 WAL file(s) added, 0 removed, 60 recycled; "
        f"write={write:.3f} s, sync={sync:.3f} s, total={total:.3f} s; sync files={files}, "
        f"longest={longest:.3f} s, average={sync / files:.3f} s; distance=500000 kB, estimate=500000 kB",
    )


@pytest.fixture
def log(tmp_path):
    def write(*parts):
        (tmp_path / "server.log").write_text("".join(parts))
        return tmp_path / "server.log"

    return write


def verdicts(path):
    return [(each.cause, each.confidence) for each in build_report([path]).findings]


def test_long_paced_write_phases_are_healthy(log, capsys):
    path = log(*(logged(300 * n, files=3000, sync=0.4) for n in range(12)))
    assert main(["report", "--fail-on", "any", str(path)]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("No finding")


def test_17_s_over_885_files_with_the_longest_at_3_8_s(log):
    reported = {"sync": 17, "files": 885, "longest": 3.8}
    assert verdicts(log(logged(0, **reported))) == [("many-files", "likely"), ("dirty-backlog", "possible")]
    # With megabytes to send for each file, it is the bytes that take the time.
    heavy = verdicts(log(logged(0, buffers=400_000, **reported)))
    assert heavy == [("dirty-backlog", "likely"), ("many-files", "possible")]


def test_74_s_with_one_file_at_64_s_and_the_next_checkpoint_in_the_same_second(log):
    slow = logged(0, sync=74, longest=64, files=600, buffers=90_000)
    (found,) = build_report([log(slow, logged(343.1))]).findings
    assert (found.cause, found.confidence, found.checkpoints) == ("dirty-backlog", "likely", [1])
    assert found.figures == {"sync_s": 74, "sync_files": 600, "longest_sync_s": 64}
    assert "overran" in found.evidence[1]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([logged(20 * n, "wal", write=15) for n in range(5)], [("frequent-checkpoints", "likely")]),
        (
            [logged(9 * n, "immediate force wait", write=1) for n in range(8)],
            [("frequent-checkpoints", "likely")],
        ),
        ([logged(9 * n, "immediate force wait", write=1) for n in range(3)], []),
        ([logged(280 * n, "wal", write=250) for n in range(5)], []),
        ([logged(30 * n, write=26) for n in range(9)], []),
        ([logged(0, rest=12)], [("wal-housekeeping", "possible")]),
        ([logged(0), logged(300), logged(600, write=500), logged(1100.1)], [("device-limit", "possible")]),
        ([logged(0, "shutdown immediate", write=9, sync=30, longest=25)], []),
        ([logged(300 * n, sync=1.2 if n == 7 else 0.02) for n in range(40)], []),
    ],
    ids=[
        "wal",
        "requests",
        "a few requests",
        "wal on time",
        "short timeout",
        "clean-up",
        "late",
        "shutdown",
        "rare",
    ],
)
def test_what_a_log_shows(log, parts, expected):
    assert verdicts(log(*parts)) == expected


def progress(tps_at, seconds):
    return "".join(
        f"progress: {after(n).timestamp():.3f} s, {tps_at(n - 0.5):.1f} tps, lat 1.000 ms stddev 0.100\n"
        for n in range(1, seconds)
    )


@pytest.mark.parametrize(
    ("sync", "tps_at", "expected"),
    [
        (6, lambda t: 0 if 45 <= t % 60 < 51 else 1000, [("dirty-backlog", "likely")]),
        (6, lambda t: 1000, []),
        (0.02, lambda t: min(1000, 300 + 35 * ((t - 5) % 60)), [("full-page-writes", "likely")]),
        (0.02, lambda t: 0 if 112 <= t < 117 else 1000, [("not-checkpoint", "possible")]),
    ],
    ids=["stalls in sync", "kept its pace", "saw-tooth", "stalls between"],
)
def test_a_log_with_a_benchmark(log, tmp_path, sync, tps_at, expected):
    path = log(*(logged(60 * n + 5, write=40, sync=sync, longest=0.8 * sync) for n in range(6)))
    (tmp_path / "pgbench.out").write_text(progress(tps_at, 358))
    found = build_report([path, tmp_path / "pgbench.out"]).findings
    assert [(each.cause, each.confidence) for each in found] == expected


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs the public samples")
def test_one_benchmark_before_and_after_the_flushing_patch():
    """Both sync 900 files. Only one leaves them dirty until then."""
    assert verdicts(SAMPLES / "pglog" / "pg96-master.log") == [("dirty-backlog", "likely")]
    assert verdicts(SAMPLES / "pglog" / "pg96-patched.log") == []


@pytest.mark.parametrize(
    ("what", "status"),
    [
        *(
            (what, 3)
            for what in ("any", "possible", "likely", "dirty-backlog", "hint-bits,likely,many-files")
        ),
        *((what, 0) for what in ("proven", "hint-bits", "likely,dirty-backlog")),
    ],
)
def test_fail_on(log, capsys, what, status):
    path = log(logged(0, sync=17, files=885, longest=3.8))
    assert main(["report", "--json", "--fail-on", what, str(path)]) == status
    assert json.loads(capsys.readouterr().out)["findings"][0]["cause"] == "many-files"


def test_fail_on_refuses_a_word_that_it_does_not_know(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["report", "--fail-on", "backlog"])
    assert "dirty-backlog" in capsys.readouterr().err


def test_the_status_outlives_the_reader(log):
    argv = [sys.executable, "-m", "ckpttrace", "report", "--json", "--fail-on=any"]
    with subprocess.Popen([*argv, log(logged(0, sync=74, longest=64))], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 3


@pytest.mark.parametrize(
    ("warnings", "checkpoints", "expected"),
    [(1, 12, []), (1, 0, ["possible"]), (2, 40, ["possible"]), (3, 12, ["likely"])],
)
def test_a_rare_warning_of_frequent_checkpoints_is_a_bulk_load(log, warnings, checkpoints, expected):
    warning = line(after(-5), "checkpoints are occurring too frequently (9 seconds apart)")
    path = log(warning * warnings, *(logged(300 * n) for n in range(checkpoints)))
    assert verdicts(path) == [("frequent-checkpoints", confidence) for confidence in expected]


def test_the_worst_sync_phase_is_not_passed_off_as_typical(log):
    path = log(*(logged(300 * n, sync=s, longest=s) for n, s in enumerate([20, 2, 2, 0.1])))
    said = build_report([path]).findings[0].evidence[-1]
    assert said == "Of the 4 in the log, 3 were slow, typically 2.00 s."
