"""The files of `pgbench --log`."""

import numpy as np
import pytest

from ckpttrace.errors import Problem
from ckpttrace.throughput.measure import measure_throughput
from tests.support.benchmarks import EPOCH, measure, read, transactions


def aggregate(counts, step=1):
    """Every transaction takes 2 ms."""
    return "".join(
        f"{EPOCH + step * index} {n} {2000 * n} {4_000_000 * n} {2000 * (n > 0)} {2000 * (n > 0)}\n"
        for index, n in enumerate(counts)
    )


def test_threads_are_added_and_an_empty_second_is_a_stall():
    texts = transactions([5, 20, 0, 30, 5]), transactions([5, 25, 0, 35, 5], client=1)
    for found in (measure(*texts), measure("".join(texts))):
        # The first and last seconds are only partly inside the run.
        assert found.series.tps == [45, 0, 65]
        assert (found.stalled_s, found.notes) == (1, [])


def test_large_blocks_and_a_damaged_one_among_them():
    counts = np.random.default_rng(1).integers(0, 2000, 40).tolist()
    rows = transactions(counts).splitlines(keepends=True)
    rows.insert(15_000, "0 17 20\n")
    found = read("".join(rows))
    assert found.rows["tps"].tolist() == counts
    assert 'line 15001: "0 17 20"' in found.notes[0]


@pytest.mark.parametrize("count", [50, 20_000])
def test_skipped_and_failed_transactions_are_not_throughput(count):
    words = ["1000", "3000", "skipped", "failed", "deadlock"]
    text = "".join(f"0 {n} {words[n % 5]} 0 {EPOCH + 5 * n // count} 7 12\n" for n in range(count))
    found = measure(text)
    assert (found.mean_tps, found.skipped, found.failed) == (2 * count / 25, count / 5, 2 * count / 5)
    assert (found.latency_ms, found.latency_stddev.max_ms, found.latency_max.max_ms) == (2, 1, 3)


def test_a_sample_is_scaled_and_resolves_only_a_threshold_high_enough():
    series = read(transactions([1000, 1000, 0, 1000, 1000, 1000], every=100))
    assert series.sampling_rate == pytest.approx(0.01)
    found = measure_throughput(series, [])
    assert found.mean_tps == pytest.approx(750)
    assert (found.stalled_percent, found.stalled_s) == (None, None)
    # Ten lines a second are five or fewer by chance in one second of fifteen.
    assert measure_throughput(series, [], stall_tps=500).stalled_percent is None
    busier = read(transactions([5000, 5000, 0, 5000, 5000, 5000], every=100))
    assert measure_throughput(busier, [], stall_tps=510).stalled_percent == 25


def test_a_given_sampling_rate_wins():
    assert measure(transactions([10] * 5), sampling_rate=0.5).mean_tps == 20


def test_a_missing_thread_is_named_and_leaves_stalls_unknown():
    found = measure(transactions([20, 20, 0, 20, 20], client=3))
    assert found.stalled_percent is None
    assert "only 1 of at least 4 clients" in found.notes[0]


def test_a_copy_of_a_file_is_not_counted_twice():
    assert measure(transactions([20] * 5), transactions([20] * 5)).mean_tps == 20


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (transactions([20] * 5) * 2, "numbers repeat"),
        (transactions([20] * 5) + f"0 101 5 0 {EPOCH + 10**8} 1\n", "limit of 31 days"),
    ],
    ids=["twice", "far"],
)
def test_what_cannot_be_one_run_is_refused(text, cause):
    with pytest.raises(Problem, match=cause):
        read(text)


def test_aggregates_are_added_and_divided_by_their_interval():
    texts = aggregate([1, 100, 0, 300], step=5), aggregate([2, 50, 0, 200], step=5)
    for found in (measure(*texts), measure("".join(texts))):
        assert (found.series.tps, found.seconds, found.latency_ms) == ([30, 0, 100], 15, 2)


def test_an_interval_that_one_thread_lacks_is_unknown():
    assert measure(aggregate([1, 20, 20, 20]), aggregate([2, 30, 30])).series.tps == [50, 50]
