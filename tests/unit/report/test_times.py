"""--since, --until and --bench-start on every kind of clock."""

from zoneinfo import ZoneInfo

import pytest

from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.report.times import parse_time
from tests.support.logs import LOG, T0, after, checkpoint, report_on

EPOCH = T0.timestamp()
BERLIN = "".join(
    checkpoint(after(300 * n, T0.astimezone(ZoneInfo("Europe/Berlin"))), buffers=n) for n in range(4)
)
NO_ZONE = BERLIN.replace(" CET", "")


def progress(origin=0.0):
    """Ten minutes at 100 tps, but for 10 tps in the first 27 seconds."""
    form = "progress: {:.3f} s, {:.1f} tps, lat 1.000 ms stddev 0.100\n"
    return "".join(form.format(origin + s, 10 if s <= 27 else 100) for s in range(1, 601))


def buffers(report):
    return [each.buffers for each in report.checkpoints]


@pytest.mark.parametrize(
    "since",
    [
        *("2025-03-01 11:06", "2025-03-01T11:06:00.5", "2025-03-01 10:06Z", "2025-03-01 10:06:00 UTC"),
        *(
            "2025-03-01 11:06 CET",
            "2025-03-01 05:06-05:00",
            "2025-03-01 19:06 Asia/Tokyo",
            "11:06",
            "11:06:00",
        ),
        *("360", "360s", "6m", "+0.1h", "end-9m", "-9m", f"{EPOCH + 360}", f"@{EPOCH + 360}", EPOCH + 360),
    ],
)
def test_every_way_to_write_one_time(tmp_path, since):
    assert buffers(report_on(tmp_path, BERLIN, since=since)) == [2, 3]
    assert buffers(report_on(tmp_path, BERLIN, until=since)) == [0, 1]


@pytest.mark.parametrize(
    "text", ["", "yesterday", "25:00", "01/02/2025", "2025-02-30", "2025-03-01 10:00 IST", "1e9"]
)
def test_what_is_no_time(text):
    with pytest.raises(ValueError):
        parse_time(text)


def test_a_checkpoint_that_the_window_cuts_is_kept_whole(tmp_path):
    (kept,) = report_on(tmp_path, BERLIN, since="11:05:10", until="11:05:20").checkpoints
    assert (kept.number, kept.buffers, kept.total_s) == (1, 1, 27)


def test_a_log_in_an_unknown_zone_is_cut_as_it_reads(tmp_path):
    assert buffers(report_on(tmp_path, NO_ZONE, since="11:06")) == [2, 3]
    with pytest.raises(UsageProblem, match="zone is unknown") as raised:
        report_on(tmp_path, NO_ZONE, since=EPOCH)
    assert "--log-timezone" in raised.value.hint


def test_a_time_of_day_that_occurs_twice_needs_a_date(tmp_path):
    with pytest.raises(UsageProblem, match="more than one day"):
        report_on(tmp_path, LOG + checkpoint(after(90_000)), since="10:05")


def test_an_empty_window_says_what_the_inputs_cover(tmp_path):
    with pytest.raises(Problem, match="nothing between") as raised:
        report_on(tmp_path, BERLIN, since="2025-03-02")
    assert raised.value.hint == "they run from 2025-03-01 11:00:00 to 2025-03-01 11:15:27"
    with pytest.raises(UsageProblem, match="not before"):
        report_on(tmp_path, BERLIN, since="5m", until="1m")


def test_from_the_start_means_the_start_of_the_run_not_of_the_log(tmp_path):
    report = report_on(tmp_path, BERLIN, progress(EPOCH + 300), since="60s")
    assert buffers(report) == [2, 3]
    assert (report.throughput.seconds, report.throughput.min_tps) == (pytest.approx(540), 100)


def test_a_benchmark_without_a_clock_is_placed_by_the_option(tmp_path):
    apart = report_on(tmp_path, BERLIN, progress()).throughput
    assert apart.phases == [] and "--bench-start" in apart.notes[0]
    placed = report_on(tmp_path, BERLIN, progress(), bench_start="11:00:00.25", until="4m").throughput
    assert {phase.phase: phase.mean_tps for phase in placed.phases if phase.mean_tps} == {
        "outside": 100,
        "checkpoint": 10,
        "write": 10,
    }


def test_a_benchmark_without_a_clock_takes_only_relative_times(tmp_path):
    assert report_on(tmp_path, progress(), since="100", until="end-100s").throughput.seconds == 400
    with pytest.raises(UsageProblem, match="count from its own start"):
        report_on(tmp_path, progress(), since="11:00")
    with pytest.raises(UsageProblem, match="needs a date"):
        report_on(tmp_path, progress(), bench_start="11:00")


def test_a_log_in_an_unknown_zone_is_not_set_against_a_benchmark(tmp_path):
    throughput = report_on(tmp_path, NO_ZONE, progress(EPOCH)).throughput
    assert throughput.phases == [] and "--log-timezone" in throughput.notes[-1]
