"""What pgbench and sysbench print."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckpttrace.errors import Problem
from ckpttrace.throughput.formats.merging import merge
from ckpttrace.throughput.formats.read import read_benchmark, read_output, recognise
from ckpttrace.throughput.formats.series import Options
from ckpttrace.throughput.measure import measure_throughput
from tests.support.benchmarks import EPOCH, measure, progress, read, transactions

RATES = [100, 200, 0, 300, 400]
SUMMARY = """transaction type: <builtin: simple update>
number of clients: 2
number of threads: 1
duration: 5 s
number of transactions actually processed: 1000
latency average = 2.000 ms
tps = 199.5 (without initial connection time)
"""
SYSBENCH = "[ {}s ] thds: 2 tps: {:.2f} qps: 9.00 (r/w/o: 3.00/3.00/3.00) lat (ms,99%): 7.50 err/s: 0.00\n"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("progress", "> > progress"),
        lambda text: text.replace("progress", "2024-01-02T03:04:05Z pod/bench progress"),
        lambda text: text.replace("progress", "\x1b[31mprogress").replace("\n", "\x1b[0m\n"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace(".", ","),
        lambda text: text.upper(),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", ", 0 failed, lag 0.100 ms, 0 skipped\n"),
        lambda text: f"Hi all,\n```\n{text}```\nThanks",
        lambda text: "".join(reversed(text.splitlines(keepends=True))),
    ],
)
def test_progress_as_people_pass_it_on(change):
    found = read(change(progress(RATES)))
    assert found.rows["tps"].tolist() == RATES
    assert (found.first_s, found.last_s, found.notes) == (0, 5, ())


def test_a_late_line_stands_for_the_gap_before_it():
    found = measure(progress([100, 100, 100]) + progress([2], first=9) + progress([100], first=10))
    assert (found.seconds, found.stalled_s, found.stalled_percent) == (10, 6, 60)
    assert found.mean_tps == pytest.approx(41.2)
    assert "came late" in found.notes[0]


def test_time_before_an_excerpt_and_in_a_marked_cut_is_unknown():
    found = measure(progress([5, 100, 100], first=500) + "[...]\n" + progress([5, 100], first=900))
    assert (found.seconds, found.stalled_s) == (5, 2)


def test_a_latency_of_zero_is_no_data():
    assert measure(progress(RATES)).series.latency_ms == [2, 2, None, 2, 2]
    assert measure(progress([0, 0, 0])).latency_ms is None


def test_timestamps_give_the_wall_clock():
    found = read(progress(RATES, first=EPOCH + 5, step=5))
    assert (found.wall_clock, found.first_s, found.interval_s) == (True, EPOCH, 5)


def test_a_damaged_line_is_counted_and_its_time_left_out():
    found = measure(progress(RATES).replace("300.0 tps", "30#.0 tps"))
    assert found.seconds == 4
    assert "line 4" in found.notes[0]


def test_the_summary_gives_the_total_only_if_the_series_covers_the_run():
    assert measure(progress(RATES), SUMMARY).total_tps == 199.5
    part = measure(progress(RATES) + SUMMARY.replace("5 s", "500 s"))
    assert (part.total_tps, part.reported_tps) == (200, 199.5)


def test_stdout_and_stderr_saved_one_after_the_other_are_one_run():
    out, err = "pgbench (15.3)\n" + SUMMARY, "starting vacuum...end.\n" + progress(RATES)
    for text in (out + err, err + out):
        assert (measure(text).total_tps, measure(text).seconds) == (199.5, 5)


def test_a_summary_alone_cannot_show_stalls():
    found = measure(SUMMARY)
    assert (found.mean_tps, found.seconds, found.stalled_percent, found.min_tps) == (199.5, 5, None, None)


def test_several_runs_without_a_clock_need_a_choice():
    text = progress(RATES) + SUMMARY + progress([7, 8, 9])
    with pytest.raises(Problem, match="2 benchmark runs") as caught:
        read(text)
    assert "--bench-run" in caught.value.hint
    assert read(text, run=2).rows["tps"].tolist() == [7, 8, 9]
    with pytest.raises(Problem, match="share no clock"):
        read(progress(RATES), progress([7, 8, 9]))


def test_the_same_output_given_twice_counts_once():
    assert measure(progress(RATES), progress(RATES)).seconds == 5


def test_output_in_a_trace_is_placed_by_its_promptest_line():
    delays = [0.4, 0.01, 0.3, 0.02, 0.5]
    arrivals = [(EPOCH + n + 1 + delays[n], line) for n, line in enumerate(progress(RATES).splitlines())]
    found = merge([read_output("trace", arrivals)], Options())
    assert found.wall_clock
    assert found.first_s == pytest.approx(EPOCH + 0.01, abs=1e-4)
    assert read_output("trace", []) is None


def test_a_recorded_run_that_ended_before_its_first_report_keeps_its_summary():
    lines = [
        "transaction type: <builtin: simple update>",
        "number of transactions actually processed: 200/200",
        "tps = 454.252846 (without initial connection time)",
    ]
    (series,) = read_output("trace", [(1.0, line) for line in lines]).series
    assert (len(series.rows), series.summary.tps) == (0, 454.252846)


def test_two_benchmarks_in_a_trace_give_no_figure_and_no_refusal():
    pairs = zip(progress([9] * 12).splitlines(), progress([50] * 12).splitlines(), strict=True)
    arrivals = [(EPOCH + n, line) for n, pair in enumerate(pairs) for line in pair]
    found = measure_throughput(merge([read_output("trace", arrivals)], Options()), [])
    assert found.mean_tps is None
    assert ["ran at once" in note for note in found.notes] == [True]


@pytest.mark.parametrize("first", [1, EPOCH])
def test_a_report_that_the_summary_overtook_stays_in_its_run(first):
    text = progress(RATES[:4], first) + SUMMARY + progress(RATES[4:], first + 4)
    part = read_output("t", [(EPOCH + 5.0, line) for line in text.splitlines()])
    assert len(part.series) == 1
    assert (measure(text).series.tps, measure(text).reported_tps) == (RATES, 199.5)


@pytest.mark.parametrize("first", [1, 5, 10])
def test_a_report_that_cannot_be_of_the_ended_run_begins_another(first):
    with pytest.raises(Problem, match="2 benchmark runs"):
        read(progress(RATES) + SUMMARY + progress([7], first))


def test_sysbench_in_text_and_csv():
    text = measure("".join(SYSBENCH.format(n, tps) for n, tps in enumerate(RATES, 1)))
    rows = (f"{n},2,{tps}.00,{3 * tps},{tps},{tps},{tps},7.50,0.00,0.00\n" for n, tps in enumerate(RATES, 1))
    csv = measure("".join(rows))
    assert text.series.tps == csv.series.tps == RATES
    assert (text.percentile, text.latency_percentile.median_ms, text.latency_ms) == (99, 7.5, None)


@pytest.mark.parametrize("words", ["SQL statistics:", "    transactions:   12   (4.00 per sec.)"])
def test_sysbench_may_print_its_summary_before_a_reports_newline(words):
    rows = [f"{n},2,{n}.00,{3 * n}.00,{n}.00,{n}.00,{n}.00,7.50,0.00,0.00" for n in (1, 2, 3, 4)]
    found = measure("\n".join(rows) + words + "\n")
    assert found.series.tps == [1, 2, 3, 4]
    assert found.reported_tps == (4 if "per sec" in words else None)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Dear all,\nwe get 500 tps on a good day.\n",
        f"2024-01-01 10:00:00 UTC [1] LOG:  statement: SELECT '{progress([5]).strip()}'\n",
        "Device tps kB_read/s kB_wrtn/s\nsda 10.0 1.0 2.0\nsda 11.0 1.0 2.0\nsda 12.0 1.0 2.0\n",
    ],
)
def test_other_text_is_not_benchmark_output(text):
    assert recognise(text) is None


def test_an_endless_line_is_refused():
    with pytest.raises(Problem, match="limit of 1 MB"):
        read_benchmark("f", [b"progress: " * 600_000 + b"\n"], "pgbench-progress", Options())


ORIGINALS = [
    progress(RATES) + SUMMARY,
    progress(RATES, first=EPOCH),
    transactions([3, 2, 0, 2]),
    "".join(f"{EPOCH + n} 2 30 500 10 20\n" for n in range(5)),
    "time;tps;latency ms\n1;10,5;2\n2;11,5;3\n3;0;\n4;12;2\n",
    "date,tps\n2024-03-01 10:00:00,5\n2024-03-01 10:00:01,6\n2024-03-01 10:00:02,7\n",
]
EDITS = st.tuples(st.integers(0, 500), st.integers(0, 40), st.text('0189 .,;:-\n"ensaif', max_size=12))


@pytest.mark.filterwarnings("error")
@settings(max_examples=600)
@given(st.sampled_from(ORIGINALS), st.lists(EDITS, min_size=1, max_size=4))
def test_damaged_output_gives_a_sound_series_or_a_message(text, edits):
    for at, length, new in edits:
        at %= len(text) + 1
        text = text[:at] + new + text[at + length :]
    with contextlib.suppress(Problem):
        if recognise(text):
            series = read(text)
            rows = series.rows
            assert (rows["tps"] >= 0).all()
            assert (rows["end"] > rows["start"]).all()
            assert (rows["start"][1:] >= rows["end"][:-1]).all()
            found = measure_throughput(series, [])
            assert found.series is None or found.min_tps - 1e-6 <= found.mean_tps <= found.max_tps * 1.000001
