"""The arithmetic that predicts a longer cycle, against simulated loads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.postgres.cycles import curves
from ckpttrace.postgres.cycles.forecast import Cycles, extended, unwritten
from ckpttrace.postgres.cycles.types import Basis
from ckpttrace.report.build import build_advice
from ckpttrace.report.options import ReportOptions
from tests.support.paths import TRACES


def uniform(pages, changes, cycles):
    """The distinct pages of each relation after so many cycles of changes at random."""
    return np.array(pages) * (1 - np.exp(-np.multiply.outer(cycles, np.array(changes) / pages)))


@given(
    st.lists(st.tuples(st.integers(10, 10**7), st.integers(1, 10**6)), min_size=1, max_size=5),
    st.floats(4, 300),
)
def test_uniform_changes_are_extrapolated_exactly_and_within_the_range(relations, cycles):
    pages, changes = zip(*relations, strict=True)
    low, expected, high = extended(uniform(pages, changes, np.arange(4)), cycles)
    assert expected == pytest.approx(uniform(pages, changes, cycles).sum(), rel=1e-3)
    assert low <= expected * (1 + 1e-9) and expected <= high * (1 + 1e-6)


def test_a_paced_checkpoint_skips_only_pages_that_change_again():
    def skipped(curve, share):
        return unwritten(curves.Curves([], curve, curve, curve, 0 * curve, 0), 1, share)

    appended, hot = np.arange(5.0)[:, None], np.array([[0.0], [9], [9], [9], [9]])
    assert (skipped(appended, 0.9), skipped(hot, 0), skipped(hot, 0.9)) == (0, 0, 0.45)


@pytest.mark.parametrize(("evicted", "paced", "known"), [(0, 0.9, True), (4000, 0, True), (4000, 0.9, False)])
def test_buffers_are_unknown_where_evictions_overtake_a_paced_checkpoint(evicted, paced, known):
    dirty, distinct = np.array([[0.0], [200], [200], [200]]), np.arange(4.0)[:, None] * (200 + evicted)
    cycles = Cycles(
        basis=Basis(source="trace", checkpoints=[1, 2, 3], started_by="time", seconds=30),
        buffers=200,
        wal_bytes=1 << 25,
        page_bytes=8192,
        completion_target=0.9,
        curves=curves.Curves([], distinct, distinct, dirty, 0 * dirty, evicted),
        writing_share=paced,
    )
    assert (cycles.at(1).buffers, cycles.at(2).buffers) == (200, 200 if known else None)
    assert cycles.at(2).pages_written == 2 * (200 + evicted)


def test_a_sample_of_the_pages_stands_for_all(monkeypatch):
    def predicted():
        advice = build_advice([TRACES / "causes" / "frequent-checkpoints.planted.data"], ReportOptions())
        return [value for each in advice.intervals[:3] for value in (each.buffers, each.page_images)]

    whole = predicted()
    monkeypatch.setattr(curves, "_MOST_WRITES", 4000)
    assert predicted() != whole and predicted() == pytest.approx(whole, rel=0.1)
