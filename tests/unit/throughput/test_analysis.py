"""The figures, on series whose answers are known."""

import statistics
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.throughput.measure import MAX_POINTS, measure_throughput
from tests.support.benchmarks import EPOCH, checkpoints, progress, read, saw_tooth, series


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9)), min_size=1, max_size=30))
def test_a_long_report_counts_as_that_many_seconds(reports):
    rates, lengths = zip(*reports, strict=True)
    made = series(rates)
    made.rows["end"] = EPOCH + np.cumsum(lengths)
    made.rows["start"] = made.rows["end"] - lengths
    seconds = np.repeat(rates, lengths).tolist()
    t = measure_throughput(made, [])
    assert t.mean_tps == pytest.approx(statistics.mean(seconds))
    assert t.stddev_tps == pytest.approx(statistics.pstdev(seconds), abs=1e-9)
    five = np.quantile(seconds, [0, 0.25, 0.5, 0.75, 1], method="averaged_inverted_cdf").tolist()
    assert [t.min_tps, t.q1_tps, t.median_tps, t.q3_tps, t.max_tps] == five
    assert t.stalled_s == sum(tps <= 10 for tps in seconds)


def test_threshold_window_and_longest_stall():
    made = series([100, 10, 0, 100, 50, 50, 50, 100])
    assert measure_throughput(made, []).longest_stall_s == 2
    assert measure_throughput(made, [], stall_tps=50).longest_stall_s == 3
    cut = measure_throughput(made, [], since_s=EPOCH + 3, until_s=EPOCH + 5)
    assert (cut.seconds, cut.mean_tps) == (2, 75)
    assert measure_throughput(made, [], since_s=EPOCH + 8) is None


def test_a_long_series_is_thinned_without_losing_a_stall():
    rates = np.full(50_000, 900)
    rates[31_234] = 0
    points = measure_throughput(series(rates), []).series
    assert len(points.tps) <= MAX_POINTS
    assert (sum(points.seconds), min(points.min_tps)) == (50_000, 0)


def test_each_phase_gets_its_own_seconds():
    made = series([1000] * 20 + [600] * 10 + [0] * 2 + [1000] * 8)
    phases = measure_throughput(made, checkpoints([20])).phases
    assert {p.phase: (p.seconds, p.mean_tps, p.stalled_percent) for p in phases} == {
        "outside": (28, 1000, 0),
        "checkpoint": (12, 500, pytest.approx(100 / 6)),
        "write": (10, 600, 0),
        "sync": (2, 0, 100),
    }


def test_time_that_no_log_covers_is_not_outside_a_checkpoint():
    made = series([0] * 15 + [1000] * 25)
    outside = measure_throughput(made, checkpoints([20]), covered=[(EPOCH + 15, EPOCH + 40)]).phases[0]
    assert (outside.seconds, outside.mean_tps) == (13, 1000)


def test_inputs_that_cannot_be_aligned_name_the_option():
    relative = measure_throughput(read(progress([5] * 9)), checkpoints([2]))
    apart = measure_throughput(series([5] * 9), checkpoints([7200]), covered=[(EPOCH + 7200, EPOCH + 7300)])
    unplaced = measure_throughput(series([5] * 9), [replace(checkpoints([2])[0], start_s=None)])
    for found, option in (
        (relative, "--bench-start"),
        (apart, "--log-timezone"),
        (unplaced, "--log-timezone"),
    ):
        assert not found.phases
        assert option in found.notes[-1]


@pytest.mark.parametrize("cycles", [1, 2, 8])
def test_the_fold_finds_depth_and_recovery_under_noise(cycles):
    rates, starts = saw_tooth(cycles)
    noisy = rates + np.random.default_rng(cycles).normal(0, 20, len(rates))
    fold = measure_throughput(series(noisy), checkpoints(starts)).fold
    assert (fold.distinct, fold.checkpoints_with_dip) == (True, cycles)
    assert fold.depth_percent == pytest.approx(50, abs=4)
    assert fold.recovery_s == pytest.approx(18, abs=2)


@pytest.mark.parametrize("cycles", [1, 2, 3, 8])
@pytest.mark.parametrize("memory", [0, 0.9])
def test_noise_is_rarely_called_a_saw_tooth(cycles, memory):
    """With `memory`, the rate wanders as on a shared machine."""
    random = np.random.default_rng(cycles)
    starts = checkpoints(range(60, 60 + 60 * cycles, 60))
    alarms = 0
    for _ in range(100):
        noise = np.convolve(random.normal(0, 50, 99 + 60 * (cycles + 1)), memory ** np.arange(100), "valid")
        alarms += measure_throughput(series(1000 + noise), starts).fold.distinct
    assert alarms <= 5
