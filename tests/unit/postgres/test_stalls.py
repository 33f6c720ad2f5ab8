"""Which seconds count as stalled in a trace that has only SQL samples."""

from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.postgres.waits.client_samples import read_client_samples
from ckpttrace.trace.kinds import Op
from tests.support.made_up_server import MB, RANGE_SYNCED, Server, findings, note, observe, request
from tests.support.made_up_traces import at, made_up

GOING, STUCK = (100, [("IO:WALSync", 1), (None, 3)]), (10, [("IO:WALSync", 4)])


def judged(*seconds):
    done = accumulate(count for count, _ in seconds)
    notes = [note(0, 0), *(note(n + 1, total, seconds[n][1]) for n, total in enumerate(done))]
    return stalled_s(notes)


def stalled_s(notes, **more):
    return round(observe(made_up(len(notes), notes=notes, **more)).waits.stalled_s or 0)


@pytest.mark.parametrize(("pace", "stalled"), [(10, 2), (49, 2), (60, 0)])
def test_under_half_of_the_usual_pace_with_clients_waiting(pace, stalled):
    assert judged(GOING, GOING, *[(pace, STUCK[1])] * 2, GOING, GOING, GOING) == stalled


@pytest.mark.parametrize(
    "lull",
    [
        (0, []),
        (10, [(None, 4)]),
        (10, [("IO:WALSync", 0.8)]),
        (0, [("IPC:CheckpointDone", 3)]),
    ],
    ids=["no client", "nobody waits", "most clients left", "waiting for their own CHECKPOINT"],
)
def test_no_demand_is_no_stall(lull):
    assert not judged(*[GOING] * 4, lull, lull, *[GOING] * 4)


def test_the_seconds_in_which_a_load_starts_and_ends_are_no_stall():
    assert not judged((0, []), STUCK, *[GOING] * 5, STUCK, (0, []))


def test_a_server_that_is_stalled_most_of_the_time():
    assert judged(*[GOING] * 4, *[STUCK] * 16) == 16


def test_too_few_busy_seconds_are_not_judged():
    waits = observe(made_up(notes=[note(n, 100 * n, GOING[1]) for n in range(3)])).waits
    assert (waits.usual_per_s, waits.stalled_s, waits.lost_s) == (None, None, None)


def test_a_load_that_only_reads_is_measured_in_commits():
    samples = read_client_samples(note(n, 0, counters={"xact_commit": 5000 * n}) for n in range(6))
    assert (samples.measure, set(samples.progress.tolist())) == ("commits", {5000})


def test_a_counter_that_is_reset_or_seldom_read():
    readings = [100, None, 300, 0, 50]
    samples = read_client_samples(
        note(n, 9 * n, counters={"wal_fpi": value}) for n, value in enumerate(readings)
    )
    assert samples.page_images.tolist() == pytest.approx([100, 100, float("nan"), 50], nan_ok=True)


def test_flush_latency_and_waiting_clients_by_phase():
    server = Server(checkpoints=[(8, 4)]).send(8, 180, MB, RANGE_SYNCED, over_s=3.8)
    phases = {each.phase: each for each in observe(server.trace()).waits.phases}
    assert phases["outside"].wal_flush.p50_s == pytest.approx(0.00037, abs=1e-5)
    assert phases["write"].wal_flush.p50_s > 0.01
    assert phases["write"].waiting > 3 > 0.5 > phases["outside"].waiting
    assert phases["sync"].waiting is None
    assert sum(each.seconds for each in phases.values()) == pytest.approx(25)


_ANYTHING = st.recursive(
    st.none()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["backends", "hit"]), inner),
    max_leaves=4,
)


@given(
    st.sampled_from(["clock", "waiting", "active", "waits", "completed_xid", "counters", "slru"]), _ANYTHING
)
def test_a_note_may_hold_anything(key, value):
    notes = [note(n, 100 * n, GOING[1]) for n in range(8)]
    notes[4][key] = value
    trace = made_up(notes=notes)
    assert findings(trace) == []
    assert observe(trace, trace.epoch(at(200)), None).waits.usual_per_s is None


def test_a_load_that_halves_with_its_clients_is_no_stall():
    fewer = (45, [("IO:WALSync", 0.6), (None, 1.5)])
    assert not judged(*[GOING] * 4, fewer, fewer, *[GOING] * 4)


def test_a_burst_of_demand_does_not_make_the_other_seconds_a_stall():
    assert judged(*[GOING] * 8, *[(900, [("IO:WALSync", 1), (None, 4)])] * 3, *[GOING] * 8) == 0


def test_the_second_in_which_a_load_starts_does_not_hide_a_stall_of_half_the_time():
    assert judged((4, [(None, 0.1)]), *[GOING] * 3, *[STUCK] * 5, *[GOING] * 2) == 5


@pytest.mark.parametrize(
    ("others", "stalled"), [([], 0), ([("Lock:relation", 1)], 3), ([("IO:WALSync", 1)], 3)]
)
def test_a_session_that_always_waits_for_a_lock_does_not_make_a_lull_a_stall(others, stalled):
    waiter = ("Lock:advisory", 1)
    light = [(100, [waiter, (None, 0.2)])] * 4
    assert judged(*light, *[(0, [waiter, *others])] * 3, *light) == stalled


@pytest.mark.parametrize(("clients", "wal", "stalled"), [(1, 9 * MB, 0), (1, 0, 4), (4, 9 * MB, 4)])
def test_one_long_statement_after_the_load_is_no_stall(clients, wal, stalled):
    notes = [note(n, 100 * n, [(None, 0.3)]) for n in range(7)]
    notes += [note(6 + n, 600, [("IO:WALWrite", clients)], wal_lsn=120_000 + n * wal) for n in range(1, 5)]
    assert stalled_s(notes) == stalled


@pytest.mark.parametrize(("reads", "stalled"), [(200, 0), (0, 4)])
def test_a_scan_after_the_load_is_no_stall_unless_its_read_hangs(reads, stalled):
    notes = [note(n, 100 * n, [(None, 0.3)]) for n in range(7)]
    notes += [note(6 + n, 600, [("IO:DataFileRead", 1)]) for n in range(1, 5)]
    answered = [request(6 + n / 50, 0.01, op=Op.READ) for n in range(reads)]
    assert stalled_s(notes, request=answered) == stalled
