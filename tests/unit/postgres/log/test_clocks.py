"""Zones, daylight saving and missing years."""

import os
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.errors import UsageProblem
from ckpttrace.report.build import build_report
from tests.support.logs import LOG, T0, THREE, after, checkpoint, essence, report_on

BERLIN = ZoneInfo("Europe/Berlin")
ZONES = [
    *(
        "Europe/Berlin",
        "Europe/London",
        "Europe/Dublin",
        "Europe/Moscow",
        "America/Chicago",
        "America/Havana",
    ),
    *("America/Sao_Paulo", "America/St_Johns", "Asia/Kolkata", "Asia/Kathmandu", "Asia/Shanghai"),
    *("Asia/Jerusalem", "Australia/Sydney", "Australia/Lord_Howe", "Pacific/Guam", "America/Los_Angeles"),
]


def starts(report):
    return [each.start_s for each in report.checkpoints]


def every_20_minutes(first, count=9):
    moments = [after(1200 * number, first) for number in range(count)]
    text = "".join(checkpoint(at, buffers=number + 1) for number, at in enumerate(moments))
    return text, [at.timestamp() for at in moments]


def without_zone(text):
    return re.sub(r"(\.\d{3}) \S+ \[", r"\1 [", text)


def as_syslog(text):
    def prefix(match):
        at = datetime.fromisoformat(match[1])
        return f"{at:%b} {at.day:2} {at:%H:%M:%S} db postgres[{match[2]}]: [3-1] "

    return re.sub(r"(?m)^(\S+ \S+) \S+ \[(\d+)\] ", prefix, text)


@given(st.sampled_from(ZONES), st.integers(1_450_000_000, 1_750_000_000))
def test_a_time_is_right_or_unknown_and_the_option_settles_it(tmp_path_factory, name, epoch):
    folder, zone = tmp_path_factory.mktemp("zones"), ZoneInfo(name)
    text = checkpoint(datetime.fromtimestamp(epoch, zone))
    report = report_on(folder, text)
    if starts(report) != [epoch]:
        assert starts(report) == [None]
        assert "--log-timezone" in report.quality.warnings[0]
    assert starts(report_on(folder, text, log_zone=zone)) == [epoch]


def test_an_ambiguous_abbreviation_names_its_meanings(tmp_path):
    report = report_on(tmp_path, LOG.replace("UTC", "IST"))
    assert report.checkpoints[0].start == "2025-03-01T10:00:00.250"
    assert "Asia/Jerusalem or Asia/Kolkata" in report.quality.warnings[0]


def test_a_zone_that_contradicts_the_log_is_refused(tmp_path):
    with pytest.raises(UsageProblem, match="in IST, which --log-timezone Europe/Berlin is not"):
        report_on(tmp_path, LOG.replace("UTC", "IST"), log_zone=BERLIN)


@pytest.mark.parametrize("first", [datetime(2025, 3, 30, 1, 19, 50), datetime(2025, 10, 26, 1, 19, 50)])
def test_across_a_change_of_the_clocks(tmp_path, first):
    text, expected = every_20_minutes(first.replace(tzinfo=BERLIN))
    report = report_on(tmp_path, text)
    assert starts(report) == expected
    assert {(m.min, m.max) for m in report.log.measures if m.measure == "interval_s"} == {(1200, 1200)}
    assert starts(report_on(tmp_path, "".join(text.splitlines(keepends=True)[::-1]))) == expected
    assert starts(report_on(tmp_path, without_zone(text), log_zone=BERLIN)) == expected
    unplaced = report_on(tmp_path, without_zone(text))
    assert sorted((each.buffers, *each.causes) for each in unplaced.checkpoints) == [
        (n + 1, "time") for n in range(9)
    ]
    assert [m.min for m in unplaced.log.measures if m.measure == "interval_s"] == [1200]


@pytest.mark.parametrize("fraction", ["", ".000"])
def test_the_start_of_the_session_is_not_the_time_of_the_line(tmp_path, fraction):
    text = f"2025-10-26 02:50:00 CEST 2025-10-26 02:10:00{fraction} CET LOG:  checkpoint starting: time"
    assert report_on(tmp_path, text).checkpoints[0].start == "2025-10-26T02:10:00.000+01:00"


def test_syslog_takes_its_year_from_the_file_and_runs_over_new_year(tmp_path):
    text, _ = every_20_minutes(datetime(2022, 12, 31, 23, tzinfo=UTC))
    path = tmp_path / "syslog"
    path.write_text(as_syslog(text))
    os.utime(path, (0, datetime(2023, 1, 5, tzinfo=UTC).timestamp()))
    report = build_report([path])
    assert (report.checkpoints[0].start, report.checkpoints[-1].start) == (
        "2022-12-31T23:00:00.000",
        "2023-01-01T01:40:00.000",
    )
    assert "--log-year" in report.quality.warnings[0] and "--log-timezone" in report.quality.warnings[1]


def test_syslog_with_both_options_needs_no_warning(tmp_path):
    text, expected = every_20_minutes(datetime(2019, 12, 31, 23, tzinfo=BERLIN))
    report = report_on(tmp_path, as_syslog(text), log_zone=BERLIN, log_year=2019)
    assert (starts(report), report.quality.warnings) == (expected, [])


def test_a_leap_day_in_the_wrong_year_is_refused(tmp_path):
    with pytest.raises(UsageProblem, match="29 February"):
        report_on(tmp_path, as_syslog(checkpoint(datetime(2024, 2, 29, tzinfo=UTC))), log_year=2023)


def test_syslog_takes_its_year_from_the_benchmark(tmp_path):
    progress = "".join(
        f"progress: {T0.timestamp() + s:.3f} s, 100.0 tps, lat 1.000 ms stddev 0.100\n" for s in range(1, 60)
    )
    report = report_on(tmp_path, as_syslog(LOG), progress, log_zone=UTC)
    assert starts(report)[0] == int(T0.timestamp())


def test_a_prefix_without_a_time_keeps_the_figures(tmp_path):
    report = report_on(tmp_path, re.sub(r"(?m)^.*?LOG", "LOG", LOG))
    assert essence(report) == [(None, *rest) for _, *rest in THREE]
    assert "log_line_prefix" in report.quality.warnings[0]


def test_a_copy_in_an_unknown_zone_is_not_counted_again(tmp_path):
    assert essence(report_on(tmp_path, as_syslog(LOG), LOG)) == THREE
