"""The live stall rule, on made-up samples."""

import pytest

from ckpttrace.record.live.stalls import LiveStalls

BUSY = (1000, 500_000, 4, 2)


def after(*seconds):
    """Each second is transactions, WAL bytes, active clients and waiting clients."""
    stalls, xid, lsn = LiveStalls(), 0, 0
    for index, (transactions, wal, active, waiting) in enumerate(seconds):
        xid, lsn = xid + transactions, lsn + wal
        sample = {"clock": index * 10**9, "completed_xid": xid, "wal_lsn": lsn}
        stalls.add(sample | {"active": active, "waiting": waiting})
    return stalls


@pytest.mark.parametrize(
    ("second", "stalled"),
    [
        pytest.param((0, 0, 4, 4), True, id="frozen"),
        pytest.param((499, 200_000, 4, 3.5), True, id="under half"),
        pytest.param((500, 200_000, 4, 3.5), False, id="half"),
        pytest.param((0, 0, 0, 0), False, id="no demand"),
        pytest.param((0, 0, 1, 0), False, id="a long query that waits for nothing"),
        pytest.param((0, 9_000_000, 1, 1), False, id="the clients left, and one bulk load runs"),
        pytest.param((0, 0, None, None), False, id="waits unknown"),
    ],
)
def test_three_such_seconds_after_a_busy_minute(second, stalled):
    stalls = after(*[BUSY] * 60, *[second] * 3)
    assert (stalls.running_s, stalls.total_s) == (3 * stalled, 3 * stalled)


def test_a_stall_ends_and_its_seconds_stay_counted():
    stalls = after(*[BUSY] * 20, (0, 0, 4, 4), (0, 0, 4, 4), BUSY)
    assert (stalls.running_s, stalls.total_s) == (0, 2)


def test_what_is_no_stall():
    assert after(BUSY, BUSY, (0, 0, 4, 4)).total_s == 0  # nothing usual to compare with
    assert after(*[(0, 0, 4, 4)] * 30).total_s == 0  # readers only
    assert after(*[BUSY] * 20, (-5000, -(10**6), 4, 4)).total_s == 0  # restored from a backup
    assert after(*[(1000, 1000, None, None)] * 20).total_s is None


def test_a_stall_is_not_carried_on_without_samples():
    stalls = after(*[BUSY] * 20, (0, 0, 4, 4))
    stalls.expire(22 * 10**9)
    assert stalls.running_s == 1
    stalls.expire(30 * 10**9)
    assert stalls.running_s == 0
