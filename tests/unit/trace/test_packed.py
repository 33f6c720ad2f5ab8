"""A packed table holds what a plain one does, and gives the same report."""

from contextlib import contextmanager
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.report.build import build_report
from ckpttrace.trace import packed
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.table import Table
from tests.support.made_up_large import LargeCheckpoint
from tests.support.made_up_traces import table
from tests.support.paths import TRACES

# Numbers of every width, with and without low bits in common.
numbers = st.integers(-(2**63), 2**63 - 1) | st.builds(int.__lshift__, st.integers(-3, 3), st.integers(0, 45))
rows = st.lists(st.tuples(st.integers(0, 6), numbers, numbers), max_size=40)


@contextmanager
def parts_of(count):
    with mock.patch.multiple(packed, PART_ROWS=count, PLAIN_PARTS=2):
        yield


def pack(plain):
    return packed.packed(part for _, part in packed.parts(plain))


@given(rows)
def test_ordering_is_a_stable_sort_by_each_key_in_turn(values):
    found = ordering(*table("a b c", values).columns.values())
    assert found.tolist() == sorted(range(len(values)), key=values.__getitem__)


@given(rows, st.integers(1, 8))
def test_rows_come_back_as_they_were(values, part_rows):
    with parts_of(part_rows):
        plain = table("a b c", values)
        held = packed.with_columns(pack(plain), odd=plain.a % 2 == 1)
        assert isinstance(held, packed.PackedTable) == (len(values) >= 2 * part_rows)
        assert list(held.rows("a", "b", "c")) == values
        assert list(held[held.odd].rows("a", "b", "c")) == [row for row in values if row[0] % 2]
        assert all(list(part.rows("a", "b", "c")) == values[own] for own, part in packed.parts(held))


def test_a_few_wide_steps_do_not_widen_the_rest():
    values = np.cumsum(np.where(np.arange(4096) % 100, 3, -(2**50)))
    with parts_of(1024):
        held = pack(Table({"a": values}))
    assert held.a.tolist() == values.tolist()
    assert {pieces["a"].kind for _, pieces in held.pieces} == {np.int8}


@given(rows, st.integers(1, 8))
def test_sorted_parts_are_in_order_and_never_divide_a_first_key(values, part_rows):
    with parts_of(part_rows):
        found = [list(part.rows()) for part in packed.sorted_parts(pack(table("a b c", values)), "a", "b")]
    assert [row for part in found for row in part] == sorted(values, key=lambda row: row[:2])
    assert all(before[-1][0] < after[0][0] for before, after in pairwise(found))


@given(st.lists(st.booleans(), max_size=30), st.integers(1, 8))
def test_slices_of_groups_cover_every_row_and_begin_with_a_group(opens, part_rows):
    with parts_of(part_rows):
        found = list(packed.group_slices(np.array(opens, np.bool_)))
    assert [row for own in found for row in range(own.start, own.stop)] == list(range(len(opens)))
    assert all(opens[own.start] for own in found[1:])


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"sort": False, "folio_shift": 16},
        {"flush_after": 0, "folio_shift": 15, "density": 0.02},
        {"disks": 2, "density": 0.02},
    ],
    ids=str,
)
def test_packing_changes_no_figure_of_a_checkpoint(tmp_path, shape):
    made = LargeCheckpoint(20_000, **shape)
    made.save(path := tmp_path / "trace")
    plain = build_report([path])
    (checkpoint,) = plain.checkpoints
    assert (checkpoint.buffers, checkpoint.io.unsent_bytes) == (made.pages, 0)
    assert checkpoint.what_if.alternatives
    with parts_of(500):
        assert build_report([path]) == plain


@pytest.mark.parametrize("name", ["dirty-backlog", "many-files", "scattered-writes"])
def test_packing_changes_no_figure_of_a_real_recording(name):
    path = TRACES / f"causes/{name}.planted.data"
    plain = build_report([path])
    assert max(each.io.pages for each in plain.checkpoints) > 200
    with parts_of(100):
        assert build_report([path]) == plain
