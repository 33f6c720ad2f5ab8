"""Sizes, slow statements, waiters, versions and totals, with other figures than the public reports'."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.errors import Problem
from ckpttrace.postgres.log.notices import read_notice
from ckpttrace.postgres.statistics import read_statistics
from ckpttrace.report.json_output import to_json
from ckpttrace.report.prose.pacing import pacing
from tests.support.logs import after, line, report_on
from tests.unit.diagnosis.test_logs import logged


def causes(report):
    return [each.cause for each in report.findings]


def statement(end, seconds, sql):
    return line(after(end), f"duration: {1000 * seconds:.3f} ms  statement: {sql}", pid=90)


def in_order(*parts):
    return "".join(sorted("".join(parts).splitlines(keepends=True)))


@pytest.mark.parametrize("seconds", [4, 40, 400])
def test_a_backlog_needs_pages_that_could_take_that_long(tmp_path, seconds):
    few, many = (
        report_on(tmp_path, logged(0, sync=seconds, longest=0.9 * seconds, buffers=buffers))
        for buffers in (seconds, 2000 * seconds)
    )
    assert causes(many) == ["dirty-backlog"]
    assert "dirty-backlog" not in causes(few)
    assert "flush_after" not in few.findings[0].advice


@pytest.mark.parametrize("files", [150, 900, 60_000])
def test_even_fsyncs_are_many_files(tmp_path, files):
    log = logged(0, sync=0.025 * files, files=files, longest=0.06, buffers=3 * files)
    assert causes(report_on(tmp_path, log)) == ["many-files"]


@pytest.mark.parametrize("cycles", [6, 200])
def test_slow_commits_are_tied_to_write_phases_only_beyond_chance(tmp_path, cycles):
    checkpoints, draw = [logged(300 * n, write=150) for n in range(cycles)], random.Random(cycles)

    def found(sql, longest):
        slow = [statement(300 * n + draw.uniform(5, longest), 2, sql) for n in range(cycles) for _ in "ab"]
        return causes(report_on(tmp_path, in_order(*checkpoints, *slow)))

    assert found("COMMIT", 150) == ["wal-contention"]
    assert found("COMMIT", 300) == ["unexplained"]
    assert found("SELECT monthly_report()", 150) == ["unexplained"]
    assert found("SELECT monthly_report()", 300) == []


def test_no_statement_is_kept(tmp_path):
    log = in_order(
        logged(0), statement(9, 3, "COMMIT /* secret */"), statement(19, 3, "DROP DATABASE secret")
    )
    assert "secret" not in to_json(report_on(tmp_path, log))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("force wait", "--checkpoint=fast"),
        ("shutdown immediate", "Run CHECKPOINT"),
        ("end-of-recovery immediate wait", "Let it finish"),
    ],
)
def test_a_long_wait_for_a_checkpoint_is_a_finding_and_a_short_one_is_not(tmp_path, flags, said):
    (found,) = report_on(tmp_path, logged(0, flags, write=500, buffers=700_000)).findings
    assert (found.cause, said in found.advice) == ("waiting-for-checkpoint", True)
    assert report_on(tmp_path, logged(0, flags, write=2)).findings == []


def test_advice_fits_the_version(tmp_path):
    log = logged(0, sync=30, longest=25, buffers=80_000)
    old = log.replace("WAL file(s)", "transaction log file(s)").partition("; distance")[0]
    assert "Check that checkpoint_flush_after" in report_on(tmp_path, log).findings[0].advice
    assert "came with 9.6" in report_on(tmp_path, old).findings[0].advice


@pytest.mark.parametrize(("cycle", "target"), [(60, 0.5), (900, 0.9), (3600, 0.7)])
def test_pacing_is_told_for_any_cycle(tmp_path, cycle, target):
    log = "".join(logged(cycle * n, write=cycle * target, buffers=900_000 + 200_000 * n) for n in range(3))
    (said,) = pacing(report_on(tmp_path, log))
    assert f"is {target} of the" in said


def test_a_write_time_that_follows_the_buffers_is_not_called_pacing(tmp_path):
    log = "".join(
        logged(300 * n, write=write, buffers=2000 * write) for n, write in enumerate([160, 290, 220])
    )
    assert "as it should be" not in " ".join(pacing(report_on(tmp_path, log)))
    assert pacing(report_on(tmp_path, logged(0, "immediate force wait", write=40, buffers=900))) == []


@given(st.sampled_from(["LOG", "ERROR", "HINT", "STATEMENT", ""]), st.text())
def test_any_text_is_a_notice_or_none(level, text):
    notice = read_notice(level, f"duration: 1500.000 ms  statement: {text}")
    assert notice is None or notice.seconds == 1.5


FORMS = {
    "aligned": lambda row: f" {' | '.join(row)}\n---+---\n {' | '.join(map(str, row.values()))}\n(1 row)\n",
    "expanded": lambda row: "-[ RECORD 1 ]--+---\n" + "".join(f"{k:22} | {v}\n" for k, v in row.items()),
    "csv": lambda row: f"{','.join(row)}\r\n{','.join(map(str, row.values()))}\r\n",
}


@pytest.mark.parametrize("form", FORMS)
@given(st.integers(1, 10**7), st.integers(0, 10**7), st.integers(0, 10**12))
def test_totals_in_each_of_psqls_forms(form, timed, requested, sync_ms):
    row = {"num_timed": timed, "num_requested": requested, "write_time": 0, "sync_time": sync_ms}
    found = read_statistics("x", FORMS[form](row))
    assert (found.timed, found.requested, found.mean_buffers) == (timed, requested, None)
    assert found.mean_sync_s == pytest.approx(sync_ms / 1000 / (timed + requested))


def test_the_wrong_view_names_the_right_one(tmp_path):
    with pytest.raises(Problem) as raised:
        report_on(tmp_path, FORMS["aligned"]({"buffers_clean": 1, "maxwritten_clean": 2, "buffers_alloc": 3}))
    assert "pg_stat_checkpointer" in raised.value.hint


def test_hammerdbs_counter_with_its_times_lies_beside_a_log(tmp_path):
    def sample(n):
        tpm = 30 if 106 <= 5 * n <= 126 else 120_000
        return f"{tpm} PostgreSQL tpm @ {after(5 * n):%a %b %d %H:%M:%S UTC %Y}\n"

    log = logged(0, write=100, sync=26, longest=20, buffers=90_000) + logged(300)
    report = report_on(tmp_path, log, "".join(map(sample, range(1, 50))))
    assert (report.throughput.median_tps, report.throughput.stalled_s) == (2000, 20)
    assert causes(report) == ["dirty-backlog"]
    assert report.findings[0].lost_s == pytest.approx(20, abs=3)


HEALTHY = "".join(logged(300 * n) for n in range(20))


@pytest.mark.parametrize(("after_s", "expected"), [(500, []), (7000, ["unexplained"])])
def test_a_checkpoint_that_never_ends(tmp_path, after_s, expected):
    hanging = line(after(6000), "checkpoint starting: time") + line(
        after(6000 + after_s), "connection received", 9
    )
    assert causes(report_on(tmp_path, HEALTHY + hanging)) == expected


def test_checkpoints_that_all_overrun_are_not_called_pacing(tmp_path):
    report = report_on(
        tmp_path, "".join(logged(742 * n, write=741, buffers=10**6 + n * 10**5) for n in range(9))
    )
    assert (causes(report), pacing(report)) == (["device-limit"], [])


def test_one_mild_commit_and_a_nightly_backup_are_told_but_no_finding(tmp_path):
    report = report_on(tmp_path, in_order(HEALTHY, logged(6000, "force wait"), statement(50, 1.3, "COMMIT")))
    assert (report.verdict, report.findings) == ("unknown", [])
    assert all(
        part in " ".join(report.verdict_reasons) for part in ("1 commit took 1.30 s", "A backup waited")
    )


def test_commits_that_stalled_together_have_their_time(tmp_path):
    storm = [statement(290, 5 + n / 10, "COMMIT") for n in range(30)]
    (found,) = report_on(tmp_path, in_order(HEALTHY, statement(1480, 9, "COMMIT"), *storm)).findings
    assert "30 ran together, from 2025-03-01 10:04:42 UTC" in found.evidence[0]
    assert (found.periods[0].start_s, found.periods[0].seconds) == pytest.approx(
        (after(282.1).timestamp(), 7.9), abs=0.01
    )


def test_a_crash_is_trouble(tmp_path):
    report = report_on(
        tmp_path, HEALTHY + line(after(5990), "terminating any other active server processes", 70)
    )
    assert (report.verdict, "crashed at 2025-03-01 11:39:50 UTC" in report.verdict_reasons[0]) == (
        "trouble",
        True,
    )
