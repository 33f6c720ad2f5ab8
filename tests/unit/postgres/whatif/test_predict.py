"""What is predicted for a whole checkpoint, and when nothing is."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.kernel.whatif.replay import Prediction
from ckpttrace.postgres.whatif import orders
from ckpttrace.postgres.whatif.predict import predict
from tests.support.made_up_checkpoints import PAGE, flushed_every, made_up

DENSE = np.arange(12800)  # 100 full requests, or 400 batches of 32


def others(what_if):
    return {(other.setting, other.value): other for other in what_if.alternatives}


def test_sorting_saves_nothing_if_everything_fits_in_one_window():
    what_if = predict(made_up(DENSE, requests=100))
    assert what_if.sorted == what_if.unsorted == Prediction(requests=100, bytes_per_request=1 << 20, sweeps=1)
    assert (what_if.recorded_order, what_if.error, what_if.window_bytes) == ("sorted", 0, 12800 * PAGE)


def test_sorting_saves_nothing_if_the_buffers_are_in_file_order():
    what_if = predict(made_up(DENSE, buffer=DENSE, batch=32, requests=400))
    assert what_if.sorted.requests == what_if.unsorted.requests == 400


def test_two_neighbours_share_a_window_by_chance():
    what_if = predict(flushed_every(made_up(DENSE, requests=100), 3200))
    assert what_if.sorted.requests == 100
    assert what_if.unsorted.requests == pytest.approx(12800 * 3 / 4, rel=0.02)
    assert what_if.unsorted.sweeps == pytest.approx(4, rel=0.01)


def test_an_unsorted_recording_predicts_the_sorted_one():
    shuffled = np.random.default_rng(3).permutation(DENSE)
    from_the_hand = np.roll(DENSE, 5000)
    what_if = predict(made_up(shuffled, buffer=from_the_hand, batch=32, requests=12800))
    assert (what_if.recorded_order, what_if.sorted.requests) == ("unsorted", 400)


def test_the_real_count_only_judges_the_replay():
    low, high = (predict(made_up(DENSE, batch=32, requests=count)) for count in (350, 470))
    assert (low.error, high.error) == (400 / 350 - 1, 400 / 470 - 1)
    assert replace(low, error=None) == replace(high, error=None)


def test_other_settings_are_replayed_too():
    found = others(predict(made_up(DENSE, batch=32, requests=400, background_bytes=1 << 30)))
    assert {key: other.sorted.requests for key, other in found.items()} == {
        ("checkpoint_flush_after", 0): 100,
        ("checkpoint_flush_after", 256): 100,
        ("dirty_window", 16 << 20): 100,
        ("dirty_window", 64 << 20): 100,
        ("dirty_window", 256 << 20): 100,
    }
    small, medium, large = (found["dirty_window", megabytes << 20].unsorted for megabytes in (16, 64, 256))
    assert small.requests > medium.requests > large.requests == 100
    assert found["checkpoint_flush_after", 256].unsorted.requests == pytest.approx(12800 - 255, rel=0.01)


def test_direct_writes_are_a_request_each_in_any_order():
    what_if = predict(replace(made_up(DENSE, requests=12800), direct=True))
    assert (what_if.sorted.requests, what_if.unsorted.requests, what_if.alternatives) == (12800, 12800, [])


def unplaced(recorded, count):
    kept = {name: column[count:] for name, column in vars(recorded.extents).items()}
    return replace(recorded, extents=replace(recorded.extents, **kept))


RANGE_SYNCED = made_up(DENSE, batch=32, requests=400)


@pytest.mark.parametrize(
    ("recorded", "reason"),
    [
        (made_up(DENSE, batch=32, requests=340), "gives 400 requests where 340 were traced"),
        (made_up(DENSE, batch=32, requests=480), "off by more than 15 %"),
        (made_up([0], tablespace=-1), "wrote no shared buffers"),
        (made_up(DENSE, buffer=-1, requests=100), "the shared buffer of 12,800 of its 12,800 pages"),
        (unplaced(RANGE_SYNCED, 1000), "1,000 of its 12,800 pages were not seen to reach a disk"),
        (made_up(DENSE, requests=0), "none of its requests"),
        (
            replace(RANGE_SYNCED, range_syncs=RANGE_SYNCED.range_syncs[:100]),
            "sync_file_range covered only some of its pages",
        ),
    ],
)
def test_no_prediction_and_why(recorded, reason):
    what_if = predict(recorded)
    assert reason in what_if.withheld
    assert what_if.sorted == what_if.unsorted == Prediction() and not what_if.alternatives


def test_tablespaces_take_turns_and_other_pages_keep_their_slots():
    space = [-1, 0, 0, 1, 0, 1, 0]
    pages = made_up(
        [7, 3, 2, 1, 1, 0, 0], file=np.add(space, 1), tablespace=space, buffer=[-1, 5, 4, 3, 2, 1, 0]
    ).pages
    assert orders.file_order(pages).tolist() == [0, 6, 5, 4, 2, 3, 1]
    assert orders.buffer_order(pages).tolist() == [0, 6, 5, 4, 3, 2, 1]


def test_copies_of_a_database_are_sorted_into_each_other():
    pages = made_up([0, 0, 1, 1, 2, 2], file=[0, 1] * 3, rank=0).pages
    assert orders.is_in_file_order(pages)
    assert orders.file_order(pages).tolist() == list(range(6))


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=1, max_size=40),
    st.sampled_from([0, 1, 7]),
    st.sampled_from([PAGE, 4 * PAGE]),
    st.sampled_from([None, 1, 5 * PAGE]),
    st.sampled_from([None, 0, 4500]),
    st.integers(1, 9),
)
def test_any_checkpoint_gives_a_bounded_prediction_or_a_reason(pages, batch, folio, limit, expiry, flushed):
    file, block = np.array(pages).T
    options = {"file": file, "tablespace": file - 1, "batch": batch, "folio": folio}
    for real in range(1, len(pages) + 1, 3):
        recorded = made_up(block, requests=real, background_bytes=limit, expiry_ns=expiry, **options)
        what_if = predict(flushed_every(recorded, flushed) if flushed % 2 else recorded)
        for pair in [] if what_if.withheld else [what_if, *what_if.alternatives]:
            assert all(
                1 <= one.requests <= len(pages) and one.sweeps > 0 for one in (pair.sorted, pair.unsorted)
            )
