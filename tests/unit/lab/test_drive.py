"""The hard disk model against the arithmetic of a data sheet, on a clock of its own."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckpttrace.lab.guest.drive import Drive, Mechanics

MB = 1 << 20
PAGE = 8192
TURN = 1 / 120
UNCACHED = Mechanics(TURN, 0.001, 0.016, 150 * MB, 0, 100_000 * MB)
CACHED = replace(UNCACHED, cache_bytes=8 * MB)


def one_by_one(operation, offsets, length=PAGE, pause=0.0002):
    now = 0.0
    for offset in offsets:
        now = operation(now + pause, offset, length)
    return now


def random_pages(count, span):
    return [page * PAGE for page in random.Random(1).sample(range(span // PAGE), count)]


@pytest.mark.parametrize("operation", ["read", "write"])
def test_a_random_request_costs_a_mean_seek_and_half_a_turn(operation):
    seconds = one_by_one(getattr(Drive(UNCACHED), operation), random_pages(5000, 100_000 * MB), pause=0)
    assert seconds / 5000 == pytest.approx(0.001 + 0.015 * 8 / 15 + TURN / 2, rel=0.02)


def test_queued_sequential_writes_stream():
    drive = Drive(UNCACHED)
    done = [drive.write(0, offset, PAGE) for offset in range(0, 150 * MB, PAGE)]
    assert done[-1] == pytest.approx(1, rel=1e-6)


def test_reading_ahead_hides_a_pause():
    assert one_by_one(Drive(UNCACHED).read, range(0, 150 * MB, MB), MB) == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("mechanics", [UNCACHED, CACHED])
def test_a_log_is_flushed_once_a_turn(mechanics):
    drive = Drive(mechanics)
    seconds = one_by_one(lambda *request: drive.flush(drive.write(*request)), range(0, 120 * PAGE, PAGE))
    assert seconds == pytest.approx(1, rel=0.02)


def test_the_cache_answers_at_once_and_the_flush_pays():
    drive = Drive(CACHED)
    pages = random_pages(500, 100_000 * MB)
    assert [drive.write(0, offset, PAGE) for offset in pages] == [0] * 500
    sorted_s = one_by_one(Drive(UNCACHED).write, sorted(pages), pause=0)
    assert drive.flush(0) == pytest.approx(sorted_s)
    assert sorted_s > 2


def test_an_idle_disk_empties_its_cache():
    drive = Drive(CACHED)
    one_by_one(drive.write, random_pages(500, 100_000 * MB))
    assert drive.flush(60) == 60


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from([UNCACHED, replace(CACHED, cache_bytes=MB)]),
    st.lists(
        st.tuples(st.floats(0, 0.02), st.integers(0, 2000), st.integers(1, 128)), unique_by=lambda r: r[1]
    ),
)
def test_no_order_of_writes_beats_the_platter(mechanics, requests):
    drive, now, done = Drive(mechanics), 0.0, 0.0
    for pause, page, pages in requests:
        now += pause
        before, done = done, drive.write(now, page * PAGE, pages * PAGE)
        assert done >= max(now, before)
    written = sum(pages * PAGE for _, _, pages in requests)
    assert drive.flush(now) >= written / mechanics.bytes_per_s - 1e-9
