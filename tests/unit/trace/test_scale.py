"""What keeps a long trace cheap must not change a figure."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.kernel import arrays
from ckpttrace.kernel.intervals import Intervals, reached
from ckpttrace.postgres.wal import WalFlushes
from ckpttrace.report.build import build_report
from ckpttrace.report.options import ReportOptions
from ckpttrace.trace.blocks import Damaged, make_block
from ckpttrace.trace.columns import decode
from ckpttrace.trace.index import TimeIndex
from ckpttrace.trace.kinds import Kind
from tests.support.made_up_traces import rows_block, table
from tests.support.paths import TRACES

STALLED = TRACES / "causes/frequent-checkpoints.planted.data"
spans = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 9)), max_size=10)


def ints(values):
    return np.array(values, np.int64)


def stored(name, values, delta):
    """As narrow as docs/trace-format.md allows."""
    numbers = np.diff(values).tolist() if delta else values
    base = min(numbers, default=0)
    bits = int(np.bitwise_or.reduce(ints(numbers) - base))
    shift = max((bits & -bits).bit_length() - 1, 0)
    width = -(-(bits >> shift).bit_length() // 8)
    planes = ((ints(numbers) - base) >> shift).astype("<i8").view(np.uint8).reshape(-1, 8).T[:width]
    header = struct.pack("<16sBBB5xqq", name.encode(), width, shift, delta, base, values[0] * delta)
    return header + planes.tobytes()


@pytest.mark.parametrize(
    ("name", "values"), [("role", st.integers(0, 255)), ("sector", st.integers(0, 2**50))]
)
@given(data=st.data())
def test_blocks_that_store_a_column_in_different_ways_are_decoded_together(name, values, data):
    parts = data.draw(
        st.lists(st.tuples(st.lists(values, min_size=1, max_size=4), st.booleans()), max_size=4)
    )
    blocks = [make_block(Kind.REQUEST, stored(name, own, delta), len(own), 0, 0) for own, delta in parts]
    assert decode(blocks, [name]).columns[name].tolist() == [value for own, _ in parts for value in own]


def test_a_row_is_checked_against_the_times_of_its_own_block():
    early, late = (rows_block(Kind.MARK, [{"time": seconds * 10**9}]) for seconds in (1, 5))
    with pytest.raises(Damaged, match="impossible time"):
        decode([early, make_block(Kind.MARK, early.content(), 1, late.first, late.last)], ["time"])


@given(spans, st.integers(0, 50), st.integers(0, 9))
def test_the_index_finds_what_touches_an_interval_in_any_order(rows, start, length):
    index = TimeIndex([first for first, _ in rows], [first + lasts for first, lasts in rows])
    touching = [at for at, (first, lasts) in enumerate(rows) if start - lasts <= first <= start + length]
    assert index.touching(start, start + length) == touching


@given(st.lists(st.lists(st.integers(-5, 5) | st.integers(2**31 - 2, 2**31 + 2) | st.integers(0, 2**40))))
def test_short_and_long_durations_keep_their_ranks(parts):
    every = sorted(value for part in parts for value in part)
    assert arrays.Durations(map(ints, parts)).at_ranks(list(range(len(every)))) == every


@given(st.lists(st.integers(0, 3) | st.integers(2**16 - 2, 2**16 + 2)))
def test_keys_are_grouped_as_by_a_stable_sort(keys):
    assert arrays.grouped(ints(keys)).tolist() == sorted(range(len(keys)), key=keys.__getitem__)
    assert arrays.distinct(ints(keys)).tolist() == sorted(set(keys))


@given(st.lists(spans, max_size=4), st.integers(0, 40))
def test_flushes_in_parts_answer_as_one_table(parts, start):
    flushes = WalFlushes()
    for part in parts:
        flushes.add(table("time duration tid role", [(*row, 1, 1) for row in part]))
    every = sorted((row for part in parts for row in part), key=lambda row: row[0])

    def rows(found):
        return list(zip(found.time.tolist(), found.duration.tolist(), strict=True))

    assert rows(flushes.slowest(3)) == sorted(every, key=lambda row: -row[1])[:3]
    assert rows(flushes.between(start, start + 5)) == [
        (t, d) for t, d in every if start - d <= t <= start + 5
    ]


@given(spans, st.sets(st.integers(5, 45), min_size=1, max_size=8))
def test_the_steps_that_a_part_reaches_hold_all_of_its_time(rows, edges):
    edges, own = ints(sorted(edges)), Intervals.from_pairs((start, start + length) for start, length in rows)
    steps, near = reached(edges, *own)
    found = np.zeros(len(edges) - 1)
    found[steps] = own.nanoseconds_between(near)
    assert found.tolist() == own.nanoseconds_between(edges).tolist()


def test_leaving_out_what_is_not_shown_changes_nothing_else():
    whole = build_report([STALLED])
    assert whole.findings
    assert whole.checkpoints[1].call_positions
    bare = dict.fromkeys(["what_if", "call_positions", "request_positions"])
    assert build_report([STALLED], ReportOptions(timeline=False, detailed=lambda _: [2])) == replace(
        whole,
        recordings=[
            replace(each, timeline=None, waits=replace(each.waits, by_wait=None)) for each in whole.recordings
        ],
        checkpoints=[each if each.number == 2 else replace(each, **bare) for each in whole.checkpoints],
    )


def test_the_size_of_the_parts_changes_no_sum(monkeypatch):
    whole = build_report([STALLED])
    monkeypatch.setattr("ckpttrace.trace.reader._CHUNK_ROWS", 1)
    parted = build_report([STALLED])
    assert (parted.checkpoints, parted.devices) == (whole.checkpoints, whole.devices)
    (ours,), (theirs,) = parted.recordings, whole.recordings
    assert (ours.wal, ours.roles, ours.waits.slow_calls) == (
        theirs.wal,
        theirs.roles,
        theirs.waits.slow_calls,
    )
