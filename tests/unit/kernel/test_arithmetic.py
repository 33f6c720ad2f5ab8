"""The array code against slow, obvious versions of the definitions."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.kernel import arrays, sequentiality
from ckpttrace.kernel.written_blocks import match_blocks
from tests.support.made_up_traces import table

PAGE, HALF = 8192, 4096
small = st.integers(0, 12)


def ints(values):
    return np.array(values, np.int64)


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 2), small), max_size=15),
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 3), small, st.integers(1, 9), st.integers(0, 1))),
)
def test_a_block_goes_with_the_first_extent_after_its_write_on_each_disk(writes, extents):
    writes = [(time, file, page * PAGE, PAGE) for time, file, page in sorted(writes)]
    extents = [
        (time, file, half * HALF, halves * HALF, disk, 1000 * index)
        for index, (time, file, half, halves, disk) in enumerate(sorted(extents))
    ]
    expected = {}
    for write, (time, file, offset, _) in enumerate(writes):
        for unit in (offset, offset + HALF):
            for disk in (0, 1):
                for extent, (queued, its_file, first, size, its_disk, sector) in enumerate(extents):
                    if (
                        queued >= time
                        and (its_file, its_disk) == (file, disk)
                        and first <= unit < first + size
                    ):
                        expected.setdefault((extent, unit), (write, sector * 512 + unit - first))
                        break

    found = match_blocks(
        table("time file offset bytes", writes), table("time file offset bytes disk sector", extents)
    )
    rows = list(zip(found.extent, found.offset, found.write, found.address, strict=True))
    assert sorted(rows) == sorted((*key, *value) for key, value in expected.items())
    assert found.counted.sum() == len({(write, unit) for _, unit, write, _ in rows})


@given(st.lists(st.tuples(st.integers(0, 2), small, st.integers(1, 3)), min_size=2))
def test_order_in_files(writes):
    jumps = [b[1] - a[1] - a[2] if a[0] == b[0] else None for a, b in pairwise(writes)]
    found = sequentiality.order_in_files(*ints(writes).T)
    within = [jump for jump in jumps if jump is not None]
    assert found.adjacent_share == jumps.count(0) / len(jumps)
    assert found.backward_share == sum(jump < 0 for jump in within) / len(jumps)
    assert found.other_file_share == jumps.count(None) / len(jumps)
    assert (
        found.adjacent_share + found.forward_share + found.backward_share + found.other_file_share
        == pytest.approx(1)
    )
    assert found.total_seek_bytes == sum(map(abs, within))
    assert found.mean_run_bytes == pytest.approx(sum(w[2] for w in writes) / (len(writes) - jumps.count(0)))


def test_two_disks_that_take_turns_are_both_sequential():
    found = sequentiality.order_on_disks(ints([0, 1, 0, 1]), ints([0, 50, 8, 58]), ints([8, 8, 8, 8]))
    assert (found.steps, found.adjacent_share, found.longest_run_bytes) == (2, 1, 16)


@pytest.mark.parametrize(
    ("offsets", "expected"),
    [([0, 1, 2, 3], 1), ([3, 2, 1, 0], 1), ([0, 9], 1), ([5], 1), ([0, 99, 0, 99], 1.99), ([], None)],
)
def test_sweeps(offsets, expected):
    zeros = np.zeros(len(offsets), np.int64)
    assert sequentiality.sweeps(zeros, zeros, ints(offsets), 1) == expected


@pytest.mark.parametrize("offsets", [[0, 50, 1, 51, 2, 52], [0, 1, 2, 3, 4, 5]], ids=["at-once", "in-turn"])
def test_two_senders_that_share_one_pass_make_one_sweep(offsets):
    assert sequentiality.sweeps(ints([0] * 6), ints([1, 9] * 3), ints(offsets), 1) == 1


def test_two_senders_at_once_each_have_their_own_window():
    rows = [(0, 1 + i % 2, offset * PAGE, 0, 9) for i, offset in enumerate([0, 50, 2, 52, 4, 54])]
    assert sequentiality.window_density(table("file sender offset written sent", rows), PAGE) == 0.5


@given(st.lists(st.integers(0, 10**12), min_size=1))
def test_quantiles_are_nearest_ranks(durations):
    found, ranked = arrays.latency(ints(durations)), sorted(durations)
    assert found.p50_s == ranked[math.ceil(len(ranked) / 2) - 1] / 1e9
    assert found.p99_s == ranked[math.ceil(len(ranked) * 99 / 100) - 1] / 1e9
    assert (found.max_s, found.total_s) == (ranked[-1] / 1e9, sum(ranked) / 1e9)


@given(st.lists(st.tuples(st.integers(0, 50), small)))
def test_the_union_of_intervals(intervals):
    starts, lengths = ints(intervals).reshape(-1, 2).T
    samples = {sample for start, length in intervals for sample in range(start, start + length)}
    assert arrays.covered(starts, starts + lengths) == len(samples)


@given(st.lists(st.integers(1, 10**9), min_size=1))
def test_each_value_is_in_the_first_bucket_that_holds_it(values):
    found = arrays.buckets(ints(values), 4096, 2)
    bounds = [0, *(bucket.up_to for bucket in found)]
    assert [b.count for b in found] == [
        sum(low < v <= high for v in values) for low, high in pairwise(bounds)
    ]
