"""The timeline's arithmetic, against the same sums done one nanosecond at a time."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.kernel.time_steps import MOST_STEPS, Steps, doubling_buckets

STEPS = Steps(start=20, length=5, count=13)
RANGES = [range(20 + 5 * step, 25 + 5 * step) for step in range(13)]
OPERATIONS = st.lists(st.tuples(st.integers(0, 100), st.integers(0, 90)), max_size=12)


def arrays(pairs):
    return np.array(pairs, np.int64).reshape(-1, 2).T


def known(values):
    return [None if math.isnan(value) else value for value in values]


@given(OPERATIONS)
def test_totals_and_means(pairs):
    inside = [[amount for time, amount in pairs if time in step] for step in RANGES]
    assert list(STEPS.total(*arrays(pairs))) == [sum(amounts) for amounts in inside]


@given(OPERATIONS)
def test_concurrency(pairs):
    expected = [sum(start <= t < start + took for start, took in pairs for t in step) / 5 for step in RANGES]
    assert list(STEPS.concurrency(*arrays(pairs))) == pytest.approx(expected)


@given(OPERATIONS)
def test_a_slow_operation_shows_in_every_step_that_it_touches(pairs):
    expected = [
        max((took for start, took in pairs for t in step if start <= t < start + max(took, 1)), default=None)
        for step in RANGES
    ]
    assert known(STEPS.longest(*arrays(pairs))) == expected


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(-9, 9)), max_size=20))
def test_peak_level(pairs):
    expected = [max(sum(change for time, change in pairs if time <= t) for t in step) for step in RANGES]
    assert list(STEPS.peak_level(*arrays(pairs))) == expected


@given(st.integers(0, 10**15))
def test_steps_cover_the_recording_and_are_bounded(length):
    steps = Steps.covering(7, 7 + length)
    assert length <= steps.count * steps.length <= length + steps.length
    assert 1 <= steps.count <= MOST_STEPS


def test_a_bucket_includes_its_bound():
    buckets = doubling_buckets(np.array([1001, 2000, 2001, 4000, 16_000]))
    assert [(b.up_to, b.count) for b in buckets] == [(2e-6, 2), (4e-6, 2), (8e-6, 0), (16e-6, 1)]
    assert doubling_buckets(np.array([0, 1000]))[0].count == 2


@given(OPERATIONS)
def test_an_amount_is_spread_over_its_duration(pairs):
    def share(start, length, step):
        return len(set(range(start, start + length)) & set(step)) / length if length else start in step

    expected = [sum(7 * share(start, length, step) for start, length in pairs) for step in RANGES]
    assert STEPS.spread(*arrays(pairs), np.full(len(pairs), 7)) == pytest.approx(expected, abs=1e-9)
