"""Causes, intervals, trends and outliers, and how the report words them."""

import io

import numpy as np
import pytest

from ckpttrace.postgres.log.patterns import trend
from ckpttrace.postgres.log.types import Outlier, Trend
from ckpttrace.report.terminal.console import make_console
from ckpttrace.report.terminal.page import print_report
from tests.support.logs import LOG, T0, after, checkpoint, line, report_on


def series(count, figures=lambda _: {}, first=0):
    return "".join(checkpoint(after(100 * n), "wal", **figures(n)) for n in range(first, first + count))


def measures(report):
    return {measure.measure: measure for measure in report.log.measures}


def shown(report, width=80):
    print_report(report, full=True, console=make_console(file=(file := io.StringIO()), width=width))
    assert max(map(len, file.getvalue().splitlines())) <= width
    return " ".join(file.getvalue().split())


def test_causes_intervals_and_the_wal_rate(tmp_path):
    report = report_on(tmp_path, series(5) + checkpoint(after(700), "time", buffers=9, distance=300))
    groups = [(g.cause, g.checkpoints, g.median_interval_s, g.median_buffers) for g in report.log.causes]
    assert groups == [("wal", 5, 100, 100), ("time", 1, 300, 9)]
    rate = measures(report)["wal_bytes_per_s"]
    assert (rate.count, rate.min, rate.max) == (5, 1024, pytest.approx((16 << 20) / 100))
    assert measures(report)["other_s"].median == 0.05
    assert "5 of them were started by WAL volume, typically 100 s after the one before." in shown(report)


def test_no_interval_spans_a_missing_file_or_a_restart(tmp_path):
    restarted = checkpoint(after(5000), pid=78) + checkpoint(after(5100), "shutdown immediate", pid=78)
    report = report_on(tmp_path, series(3), series(3, first=20) + restarted + checkpoint(after(9000), pid=78))
    interval = measures(report)["interval_s"]
    assert (interval.count, interval.max) == (5, 100)


def test_the_logs_of_two_servers_are_noticed(tmp_path):
    report = report_on(tmp_path, series(3), checkpoint(after(110), pid=500, buffers=5))
    assert "more than one server" in report.quality.warnings[0]
    assert "interval_s" not in measures(report)


def test_a_trend_is_reported_for_the_figure_that_moved(tmp_path):
    report = report_on(tmp_path, series(27, lambda n: {"write": 20, "sync": n / 5, "total": 20.1 + n / 5}))
    moved = {name: measure.trend for name, measure in measures(report).items() if measure.trend}
    assert moved == {"sync_s": Trend(earlier=0.8, later=4.4), "longest_sync_s": Trend(earlier=0.4, later=2.2)}
    assert "Sync time rose from 800 ms to 4.40 s." in shown(report)


@pytest.mark.parametrize("count", [18, 30, 300])
def test_noise_is_rarely_a_trend(count):
    noise = np.random.default_rng(count)
    assert sum(trend(noise.lognormal(0, 1.5, count), 0) is not None for _ in range(1000)) < 10


def test_an_outlier_must_be_large_as_well_as_unusual(tmp_path):
    syncs = {3: 0.2, 7: 9.0}
    text = series(12, lambda n: {"write": 10, "sync": syncs.get(n, 0.002), "total": 10.1 + syncs.get(n, 0)})
    report = report_on(tmp_path, text)
    assert [each for each in report.log.outliers if each.measure == "sync_s"] == [
        Outlier(checkpoint=8, measure="sync_s", value=9.0, median=0.002)
    ]
    assert "Sync time, usually 2.0 ms: 9.00 s in #8." in shown(report)
    assert "What does a sync like #8's (9.00 s) wait for" in shown(report)


def test_too_few_checkpoints_are_not_called_steady(tmp_path):
    assert shown(report_on(tmp_path, series(5))).count("Too few to tell") == 2


@pytest.mark.parametrize("width", [50, 80, 120])
def test_an_unreadable_line_is_shown_as_plain_text(tmp_path, width):
    garbled = line(after(9000), "checkpoint complete: [bold]x\x07")
    assert r"[bold]x\x07" in shown(report_on(tmp_path, series(30) + garbled), width)


def test_the_servers_own_warning_is_repeated(tmp_path):
    often = "checkpoints are occurring too frequently ({} seconds apart)".format
    report = report_on(tmp_path, LOG + line(after(700), often(9)) + line(after(704), often(4)))
    assert "warned 2 times that checkpoints are occurring too frequently (as little as 4 s apart)" in shown(
        report
    )
    assert (
        report_on(tmp_path, LOG + line(after(700), often(9)), until=T0.timestamp() + 9).log.too_frequent == 0
    )
