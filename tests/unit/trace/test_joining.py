"""Overlapping traces of one recording are one trace, and those of two recorders are refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.errors import Problem
from ckpttrace.report.build import build_report
from ckpttrace.trace.blocks import make_json_block
from ckpttrace.trace.joining import joined
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from tests.support.made_up_traces import SNAPSHOT, START, at, made_up, rows_block


def saved(first, last):
    """As `watch` saves the seconds `first` to `last` of a stream with one request in each."""
    blocks = []
    for second in range(first, last):
        blocks.append(make_json_block(Kind.SNAPSHOT, [(at(second), SNAPSHOT)]))
        blocks.append(rows_block(Kind.REQUEST, [{"time": at(second + 0.5), "serial": second}]))
    return Trace([*blocks, make_json_block(Kind.END, [(at(last), {"reason": "watch"})])])


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 8)), min_size=1, max_size=5))
def test_every_event_is_there_once(parts):
    traces = joined([saved(first, first + length) for first, length in parts])
    seconds = {second for first, length in parts for second in range(first, first + length)}
    assert sorted(serial for each in traces for serial in each.table(Kind.REQUEST).serial) == sorted(seconds)
    assert sum(each.end - each.start for each in traces) == at(len(seconds)) - START
    assert not any(each.truncated for each in traces)


def test_two_recorders_at_once_would_count_twice(tmp_path):
    for name, began in (("one", START), ("other", START - 1)):
        trace = made_up(10, snapshot={"began": began})
        (tmp_path / name).write_bytes(b"".join(block.read() for block in trace.blocks))
    with pytest.raises(Problem, match="cover the same time"):
        build_report([tmp_path])
