"""A flood of lines is read to its end or refused, and never takes time beyond its size."""

import gzip

import pytest

from ckpttrace.errors import Problem
from ckpttrace.postgres.log import events, limits, scan
from tests.support.logs import T0, after, checkpoint, complete, line, report_on

TIMEOUT = line(T0, "canceling statement due to statement timeout", level="ERROR")
FLOODS = {
    "starting": line(T0, "checkpoint starting: time"),
    "complete": line(T0, complete()),
    "warning": line(T0, "checkpoints are occurring too frequently (9 seconds apart)"),
    "error": line(T0, 'could not write to file "base/5/1": No space left on device', level="ERROR"),
    "quoted": line(T0, "statement: SELECT 'checkpoint starting: time'"),
    "timeout": TIMEOUT,
    "duration": line(T0, "SELECT 'duration: 12345'", level="STATEMENT"),
}


@pytest.mark.parametrize("kind", FLOODS)
def test_a_flood_is_refused_before_most_of_it_is_read(tmp_path, monkeypatch, kind):
    read = []
    monkeypatch.setattr(scan.LogScanner, "_read_line", lambda _self, start, _end: read.append(start))
    with pytest.raises(Problem, match=r"input0: .* over 1,000,000 lines") as refusal:
        report_on(tmp_path, gzip.compress(FLOODS[kind].encode() * 1000) * 1100)
    assert "zgrep -v" in refusal.value.hint
    assert 0 < len(read) < 50_000


def test_a_flood_under_the_limit_is_read_whole_and_in_order(tmp_path):
    calm = line(after(10), "statement: SELECT 1") * 60_000
    first, last = checkpoint(T0).splitlines(keepends=True)
    report = report_on(tmp_path, TIMEOUT * 15_000 + first + TIMEOUT * 15_000 + calm + last + TIMEOUT * 15_000)
    assert [each.count for each in report.log.slow_statements] == [45_000]
    assert [(each.causes, each.buffers) for each in report.checkpoints] == [(["time"], 100)]


def test_a_flood_of_slow_statements_is_thinned_out_and_not_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CROWDED_LINES", 20_000)
    monkeypatch.setattr(events, "_MOST_SLOW", 2000)
    slow, slower = (line(T0, f"duration: {ms}.000 ms  statement: COMMIT") for ms in (1500, 15000))
    report = report_on(tmp_path, slow * 100_000 + slower)
    assert [(each.count, each.longest_s) for each in report.log.slow_statements] == [(1, 15)]


def test_the_limit_is_for_all_logs_together_and_only_for_crowded_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CROWDED_LINES", 100)
    with pytest.raises(Problem, match="input1"):
        report_on(tmp_path, TIMEOUT * 60, TIMEOUT * 60)
    report = report_on(tmp_path, (TIMEOUT + line(T0, "statement: SELECT 1") * 40) * 300)
    assert [each.count for each in report.log.slow_statements] == [300]


@pytest.mark.parametrize(
    "lines",
    [
        lambda _: checkpoint(T0, write=0, sync=0, total=0),
        lambda n: line(T0, "checkpoint starting: time", pid=n + 1),
        lambda n: checkpoint(T0, "immediate force wait", buffers=n) + line(after(5), "redo starts at 0/1"),
    ],
    ids=["checkpoints", "starts", "waiters"],
)
def test_too_many_checkpoints_at_one_time_are_refused(tmp_path, monkeypatch, lines):
    monkeypatch.setattr(limits, "_FREE_COMPARISONS", 0)
    assert len(report_on(tmp_path, "".join(map(lines, range(50)))).checkpoints) == 50
    with pytest.raises(Problem, match="at the same time"):
        report_on(tmp_path, "".join(map(lines, range(500))))
