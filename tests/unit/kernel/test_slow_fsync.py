"""Intervals, the order of a queue and the parts of a call, against counting every instant."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.kernel.intervals import Intervals
from ckpttrace.kernel.request_queue import RequestQueue
from ckpttrace.kernel.slow_fsync import explain_fsync
from ckpttrace.postgres.waits.io_sources import SOURCE_NAMES, IoSource
from ckpttrace.trace.kinds import Op, Owner
from tests.support.made_up_traces import table

_PAIRS = st.lists(
    st.tuples(st.integers(0, 60), st.integers(0, 25)).map(lambda p: (p[0], sum(p))), max_size=12
)
_KINDS = [
    (Op.WRITE, Owner.DATA, 1, IoSource.FSYNC),
    (Op.WRITE, Owner.NEIGHBOUR, 0, IoSource.NEIGHBOUR),
    (Op.WRITE, Owner.JOURNAL, 0, IoSource.JOURNAL),
    (Op.FLUSH, Owner.UNKNOWN, 0, IoSource.CACHE_FLUSH),
]


def requests(pairs, kinds):
    rows = [(start, end - start, 0, 0, *kind) for (start, end), kind in zip(pairs, kinds, strict=False)]
    return table("time duration queued flags op owner file source", rows)


@given(_PAIRS, st.sets(st.integers(0, 90), min_size=1, max_size=8))
def test_time_between_edges_is_the_count_of_instants(pairs, edges):
    edges, spans = np.array(sorted(edges)), Intervals.from_pairs(pairs)
    depth = np.array([sum(a <= t < b for a, b in pairs) for t in range(91)])
    assert spans.hold(np.arange(91)).tolist() == (depth > 0).tolist()
    counted = [depth[a:b].sum() for a, b in pairwise(edges)]
    assert (spans.seconds_between(edges) * 1e9).tolist() == pytest.approx(counted)


@given(_PAIRS)
def test_the_head_is_the_oldest_request_in_flight_unless_a_later_one_overtakes_it(pairs):
    queue = RequestQueue.of(requests(pairs, [_KINDS[0]] * len(pairs)))
    issued = queue.column_at("time", queue.head_at(np.arange(90)))
    ordered = sorted(pairs, key=lambda pair: pair[0])
    for t, found in enumerate(issued.tolist()):
        oldest = next((n for n, (a, b) in enumerate(ordered) if a <= t < b), None)
        in_turn = oldest is not None and all(b >= ordered[oldest][1] for _, b in ordered[oldest:])
        assert found == (ordered[oldest][0] if in_turn else -1)


@given(_PAIRS, st.lists(st.sampled_from(_KINDS), min_size=12), _PAIRS, _PAIRS)
def test_every_instant_of_a_call_is_in_exactly_one_part(pairs, kinds, commits, sleeps):
    parts = explain_fsync(
        10,
        70,
        1,
        requests(pairs, kinds),
        Intervals.from_pairs(commits),
        Intervals.from_pairs(sleeps),
        SOURCE_NAMES,
    )
    assert sum(part.seconds for part in parts) == pytest.approx(60e-9)
    assert len({(part.part, part.behind) for part in parts}) == len(parts)
    asleep = sum(any(a <= t < b for a, b in sleeps) for t in range(10, 70))
    assert sum(part.seconds for part in parts if part.part == "throttled") == pytest.approx(asleep * 1e-9)
