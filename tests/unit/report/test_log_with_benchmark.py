"""A managed server's log beside a benchmark's output, and what the report may claim of the two."""

import json
import textwrap

import numpy as np
import pytest

from ckpttrace.cli.main import main
from ckpttrace.errors import Problem
from ckpttrace.report.build import build_report
from tests.support.benchmarks import progress, transactions
from tests.support.logs import LOG, T0, THREE, after, checkpoint, essence, line, report_on

RATES = [100, 200, 0, 300, 400, 500]
START = T0.timestamp()
LINES = progress(RATES).splitlines()
LOADING = "100000 of 100000000 tuples (0%) done (elapsed 0.10 s, remaining 99.00 s)\n" * 2000


@pytest.mark.parametrize(
    "text",
    [
        " ".join(LINES),
        json.dumps(LINES),
        "".join(f"> {part}\n" for each in LINES for part in textwrap.wrap(each, 20)),
        "".join(f"{part}\n" for each in LINES for part in textwrap.wrap(each, 38)),
        LOADING + progress(RATES),
    ],
    ids=["run together", "JSON", "narrow", "wrapped", "after loading"],
)
def test_progress_that_lost_its_lines(tmp_path, text):
    found = report_on(tmp_path, text).throughput
    assert (found.series.tps, found.latency_ms, found.notes) == (RATES, 2, [])


def test_three_dots_after_a_report_mark_a_cut(tmp_path):
    text = progress(RATES) + "...\n" + progress(RATES, first=500)
    assert report_on(tmp_path, text).throughput.seconds == 12


@pytest.mark.parametrize("text", [LOG + progress(RATES), progress(RATES * 9) + LOG], ids=["log", "benchmark"])
def test_both_in_one_file_whichever_has_more_lines(tmp_path, text):
    report = report_on(tmp_path, text)
    assert (essence(report), report.throughput.mean_tps) == (THREE, 250)


def test_reports_inside_a_statement_are_no_benchmark(tmp_path):
    statement = line(after(700), "statement: SELECT '", 90) + textwrap.indent(progress(RATES), "\t")
    assert report_on(tmp_path, LOG + statement).throughput is None


def test_a_collector_s_times_place_the_reports(tmp_path):
    text = "".join(f"{after(n + 1):%Y-%m-%dT%H:%M:%S.%f}123Z {each}\n" for n, each in enumerate(LINES))
    found = report_on(tmp_path, LOG, text).throughput
    assert (found.series.start_s[0], found.phases[0].phase) == (START, "checkpoint")


@pytest.mark.parametrize(("first", "apart"), [(1, 0), (START, 0.2)])
def test_two_benchmarks_at_once_are_refused(tmp_path, first, apart):
    runs = (progress(RATES * 2, first), progress([50] * 12, first + apart))
    text = "".join(a + b for a, b in zip(*(run.splitlines(keepends=True) for run in runs), strict=True))
    with pytest.raises(Problem, match="ran at once"):
        report_on(tmp_path, text)


def test_an_aborted_client_is_said(tmp_path):
    text = progress(RATES) + "pgbench: error: client 3 aborted in command 4 (SQL) of script 0\n"
    assert "aborted a client" in report_on(tmp_path, text).throughput.notes[0]


def test_the_first_thread_s_log_alone_is_a_part_of_the_load(tmp_path):
    files = [tmp_path / name for name in ("pgbench_log.7", "pgbench_log.7.1", "pgbench_log.71")]
    for client, file in enumerate(files):
        file.write_text(transactions([8] * 10, client=client))
    alone, both = (build_report(paths).throughput for paths in (files[:1], files[:2]))
    assert "holds 1 more" in alone.notes[0]
    assert (alone.stalled_percent, both.stalled_percent, both.notes) == (None, 0, [])


def test_the_summary_of_another_run_is_not_put_in_the_row(tmp_path):
    summary = "duration: 60 s\ntps = 900.0 (without initial connection time)\n"
    found = report_on(tmp_path, progress(RATES * 10), summary).throughput
    assert (found.total_tps, found.reported_tps) == (250, 900)
    assert "disagrees" in found.notes[0]


@pytest.mark.parametrize(
    ("tps", "stall_tps", "stalled", "remedy"),
    [(900, 600, None, "-P 1"), (10_000, 9000, None, "--stall-tps from"), (10_000, 600, 0, "")],
)
def test_the_noise_of_sampling_is_no_stall(tmp_path, tps, stall_tps, stalled, remedy):
    numbers = np.flatnonzero(np.random.default_rng(1).random(100 * tps) < 0.01)
    text = "".join(f"0 {number} 2000 0 {int(START) + number // tps} 0\n" for number in numbers)
    found = report_on(tmp_path, text, stall_tps=stall_tps).throughput
    assert found.stalled_percent == stalled
    assert remedy in found.notes[-1]


def test_a_stall_across_a_checkpoint_s_end_counts_for_it(tmp_path):
    log = checkpoint(T0, write=8.0, sync=1.5, total=9.5) + line(after(30), "disconnection")
    found = report_on(tmp_path, log, progress([100] * 9 + [0] + [100] * 10), bench_start=START).throughput
    stalled = {phase.phase: phase.stalled_percent for phase in found.phases}
    assert (stalled["checkpoint"], stalled["outside"], found.notes) == (10, 0, [])


def test_stalls_after_the_log_ends_are_not_lost_in_silence(tmp_path):
    found = report_on(tmp_path, checkpoint(T0), progress([100] * 50 + [0] * 10), bench_start=START).throughput
    assert "leave out 33 s of the benchmark's 60 s, with 10 s of stalls" in found.notes[0]


def test_a_log_in_whole_seconds_may_misplace_a_short_sync(tmp_path):
    log = checkpoint(T0, write=25.0, sync=1.0).replace(".250 UTC", " UTC")
    found = report_on(tmp_path, log, progress([100] * 26), bench_start=START).throughput
    assert "up to 1 s early" in found.notes[0]


def test_inputs_that_miss_each_other_say_when_each_ran(tmp_path):
    note = report_on(tmp_path, LOG, progress(RATES), bench_start=START + 3600).throughput.notes[0]
    assert "from 2025-03-01 11:00:00 to 2025-03-01 11:00:06" in note
    assert "from 2025-03-01 10:00:00 to 2025-03-01 10:10:00" in note


def test_a_run_inside_one_checkpoint_is_marked(tmp_path, capsys):
    (tmp_path / "both").write_text(LOG + progress(RATES, first=START + 5))
    main(["report", str(tmp_path / "both")])
    assert "━ is a checkpoint" in capsys.readouterr().out


def test_a_zone_west_of_greenwich_is_no_option(tmp_path, capsys):
    (tmp_path / "log").write_text(LOG.replace(" UTC", ""))
    main(["report", str(tmp_path / "log"), "--json", "--log-timezone", "-05:00"])
    assert json.loads(capsys.readouterr().out)["checkpoints"][0]["start_s"] == START + 5 * 3600
