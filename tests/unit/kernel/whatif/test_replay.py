"""The vectorised replay and flusher, against plain loops and known results."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.kernel.sequentiality import sweeps
from ckpttrace.kernel.whatif.flusher import Flusher, from_passes, sweep_windows
from ckpttrace.kernel.whatif.replay import Layout, Replay
from ckpttrace.kernel.whatif.windows import Batches, fixed
from tests.support.made_up_checkpoints import PAGE, WRITE_EVERY, flushed_every, made_up

places = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 24)), min_size=1, max_size=60, unique=True)


def shuffled(count):
    return np.random.default_rng(2).permutation(count)


def window_sizes(windows):
    sizes = np.bincount(windows.of_slot)
    return sizes[sizes > 0]


@given(places, st.integers(1, 40), st.integers(1, 6), st.randoms())
def test_requests_and_sweeps_are_those_of_sorting_each_window(pages, window, longest, random):
    file, block = zip(*pages, strict=True)
    order = random.sample(range(len(pages)), len(pages))
    sent, requests = [], 0
    for start in range(0, len(order), window):
        last, length = None, 0
        for page in sorted(pages[i] for i in order[start : start + window]):
            length = length + 1 if last == (page[0], page[1] - 1) and length < longest else 1
            requests += length == 1
            last = page
            sent.append(page)
    by_file = np.array(sorted(sent, key=lambda page: page[0]))

    one_sender = np.zeros(len(sent), np.int64)
    layout = Layout(made_up(block, file=file, request_bytes=longest * PAGE))
    predicted = Replay(layout, np.array(order)).predict(fixed(len(pages), window))

    assert predicted.requests == requests
    assert predicted.bytes_per_request == len(pages) * PAGE / requests
    assert predicted.sweeps == pytest.approx(sweeps(by_file[:, 0], one_sender, by_file[:, 1] * PAGE, PAGE))


@given(places, st.integers(1, 12), st.sampled_from([1, 2, 8]))
def test_a_flusher_that_cleans_everything_starts_when_enough_folios_are_dirty(pages, limit, per_folio):
    expected, dirty, window = [], set(), 0
    for file, block in pages:
        expected.append(window)
        dirty.add((file, block // per_folio))
        if len(dirty) >= limit:
            dirty, window = set(), window + 1
    file, block = zip(*pages, strict=True)
    recorded = made_up(block, file=file, folio=per_folio * PAGE)
    flusher = Flusher(start_bytes=limit * per_folio * PAGE, pass_bytes=1 << 60)

    windows = sweep_windows(recorded.pages, np.arange(len(pages)), flusher)

    assert np.unique(windows.of_slot, return_inverse=True)[1].tolist() == expected


@pytest.mark.parametrize(
    ("pass_pages", "overlap", "factor"),
    [
        (1 << 40, 0.0, 1),
        (1, 0.0, 2),  # replacement selection: Knuth's snowplough
        (1 << 40, 1.0, 2),
        (1 << 40, 0.5, 4 / 3),  # half of what is written during a sweep lands ahead of it
    ],
)
def test_a_window_holds_up_to_twice_the_dirty_pages(pass_pages, overlap, factor):
    flusher = Flusher(start_bytes=2000 * PAGE, pass_bytes=pass_pages * PAGE, overlap=overlap)
    windows = sweep_windows(made_up(np.arange(60000)).pages, shuffled(60000), flusher)
    assert np.median(window_sizes(windows)) == pytest.approx(2000 * factor, rel=0.05)


@pytest.mark.parametrize("overlap", [0, 0.5, 0.9, 1])
def test_pages_written_in_file_order_make_one_sweep(overlap):
    order = np.arange(20_000)
    recorded = made_up(order % 15_000, file=order // 15_000)
    flusher = Flusher(start_bytes=1000 * PAGE, pass_bytes=3000 * PAGE, overlap=overlap)
    windows = sweep_windows(recorded.pages, order, flusher, ascending=True)
    assert Replay(Layout(recorded), order).predict(windows).sweeps == 1


def test_pages_below_the_limit_leave_when_they_expire():
    flusher = Flusher(start_bytes=1 << 40, expiry_ns=300 * WRITE_EVERY - 1)
    windows = sweep_windows(made_up(np.arange(1000)).pages, shuffled(1000), flusher)
    assert window_sizes(windows).tolist() == [300, 300, 300, 100]
    assert windows.of_slot[-1] == windows.by_flusher


def test_recorded_passes_overrule_the_limits_and_count_whole_folios():
    every_fourth = made_up(np.arange(1000) * 4, folio=16 * PAGE, background_bytes=1 << 40)
    seen = from_passes(flushed_every(every_fourth, 100))
    assert (seen.start_bytes, seen.pass_bytes, seen.overlap) == (400 * PAGE, 400 * PAGE, 0)


def test_a_flusher_that_never_ran_starts_above_what_was_dirty():
    assert from_passes(made_up(np.arange(100), background_bytes=10 * PAGE)).start_bytes == 100 * PAGE + 1


@pytest.mark.parametrize(("waiting", "requests"), [(0, 4), (1, 3), (2, 2)])
def test_a_page_joins_a_request_that_is_still_waiting(waiting, requests):
    # 1 directly follows its neighbour 0. One other request comes between 2 and its neighbour 1.
    replay = Replay(Layout(made_up([0, 1, 9, 2])), np.arange(4))
    windows = fixed(4, 1)
    assert replay.requests(replace(windows, waiting=windows.waiting + waiting)) == requests


@pytest.mark.parametrize(
    ("done", "expected"), [(0, [0, 0, 0, 1, 1, 1, 2, 2]), (1 << 40, [0, 0, 0, 3, 1, 1, 3, 3])]
)
def test_sync_file_range_skips_a_folio_that_is_still_being_written(done, expected):
    recorded = made_up(np.arange(8), folio=4 * PAGE, batch=3)
    batches = Batches(replace(recorded, requests=replace(recorded.requests, done=np.array([done]))))
    assert batches.windows(batches.recorded_sizes, np.arange(8)).of_slot.tolist() == expected


@pytest.mark.parametrize(("blocks", "requests"), [([2, 3, 4, 5], 1), ([0, 2, 3, 4], 3), ([3, 4, 6, 7, 8], 3)])
def test_a_run_breaks_where_an_earlier_sync_file_range_took_its_first_folio(blocks, requests):
    recorded, order = made_up(blocks, folio=4 * PAGE, batch=32), np.arange(len(blocks))
    batches = Batches(recorded)
    assert (
        Replay(Layout(recorded), order).requests(batches.windows(batches.recorded_sizes, order)) == requests
    )


def test_only_the_flusher_joins_neighbours_of_different_files():
    recorded = made_up([0, 0], file=[0, 1])
    touching = replace(recorded, extents=replace(recorded.extents, address=np.array([0, PAGE])))
    replay = Replay(Layout(touching), np.arange(2))
    assert (replay.requests(fixed(2, 2)), replay.requests(fixed(2, 3))) == (1, 2)


def test_a_fragmented_or_mirrored_file_takes_more_requests():
    recorded = made_up(np.arange(10))
    extents = recorded.extents
    fragmented = replace(extents, address=extents.address + (extents.page >= 5) * PAGE)
    mirrored = replace(extents, **{name: np.tile(column, 2) for name, column in vars(extents).items()})
    mirrored.disk[10:] = 1
    counts = [
        Replay(Layout(replace(recorded, extents=placed)), np.arange(10)).requests(fixed(10, 10))
        for placed in (extents, fragmented, mirrored)
    ]
    assert counts == [1, 2, 2]
