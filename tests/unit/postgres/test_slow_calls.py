"""What a slow call is said to have waited for."""

import pytest

from ckpttrace.trace.kinds import Call, IoFlag, Op, Owner, Role, Span
from tests.support.made_up_server import FILES, JOURNAL, MB, NEIGHBOUR, TABLE, WAL, call, observe, request
from tests.support.made_up_traces import SECOND, at, made_up

OWN = {"owner": Owner.DATA, "file": TABLE, "role": Role.CHECKPOINTER, "call": Call.FSYNC}


def slowest(**tables):
    found = observe(made_up(10, files=FILES, **tables)).waits.slow_calls[0]
    return found, {part.behind or part.part: pytest.approx(part.seconds) for part in found.parts}


def test_a_flush_of_10_ms_whose_data_took_under_1_ms():
    found, parts = slowest(
        call=[call(1, 0.0001, Call.PWRITE, result=8192), call(1.0001, 0.0099, Call.FDATASYNC)],
        request=[
            request(1.0002, 0.0007, owner=Owner.WAL, file=WAL),
            request(1.001, 0.0089, op=Op.EMPTY_FLUSH, bytes=0),
            request(1.001, 0.0089, op=Op.FLUSH, bytes=0),
        ],
    )
    assert (found.call, found.seconds, found.own_bytes) == ("wal-flush", 0.01, 8192)
    assert parts == {"cache-flush": 0.0089, "own-data": 0.0007, "unexplained": 0.0004}


def test_an_fsync_behind_a_neighbour_then_its_data_then_the_journal():
    found, parts = slowest(
        call=[call(1, 4, Call.FSYNC, TABLE, role=Role.CHECKPOINTER)],
        request=[
            request(0.5, 1.5, **NEIGHBOUR),
            request(1.5, 2, 0.5, bytes=MB, **OWN),
            request(3.75, 0.25, **JOURNAL),
            request(4, 0.5, op=Op.FLUSH, bytes=0),
        ],
        span=[{"time": at(3.5), "duration": round(1.25 * SECOND), "what": Span.COMMIT}],
    )
    assert (found.call, found.role, found.name) == ("fsync", "checkpointer", "base/5/16384")
    assert parts == {
        "own-data": 1.5,
        "neighbour": 1,
        "journal-commit": 0.75,
        "cache-flush": 0.5,
        "unexplained": 0.25,
    }


def test_traffic_that_it_was_not_waiting_for_explains_nothing():
    """Another disk's, one that outlasted the call, and one while it had nothing outstanding."""
    _, parts = slowest(
        call=[call(1, 2, Call.FSYNC, TABLE)],
        request=[
            request(1, 2, disk=1, op=Op.FLUSH),
            request(0.5, 5, **NEIGHBOUR),
            request(2, 0.5, **NEIGHBOUR),
            request(1, 0.5, **OWN),
        ],
    )
    assert parts == {"unexplained": 1.5, "own-data": 0.5}


@pytest.mark.parametrize(("what", "file"), [(Call.FSYNC, TABLE), (Call.FDATASYNC, WAL)])
def test_a_call_that_outlasts_the_recording(what, file):
    found, parts = slowest(
        pending=[call(4, 6, what, file)],
        request=[request(10, 0, 6, flags=IoFlag.OPEN | IoFlag.ISSUE_UNSEEN, **OWN | {"file": file})],
    )
    assert (found.returned, found.seconds, parts) == (False, 6, {"own-data": 6})
