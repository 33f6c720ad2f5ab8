"""Flushes and the sums by file, against a plain loop over drawn calls."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.directory.flushes import UNENDED
from ckpttrace.directory.measure import measure
from ckpttrace.trace.kinds import Call, CallFlag
from tests.support.made_up_traces import at, made_up

SNAPSHOT = {
    "server": {"major": 0, "data_directory": "", "probes": "none"},
    "roots": [{"path": "/d", "disks": []}],
}
FILES = [(8 * number + 1, 0, name) for number, name in enumerate("abc")]
STEPS = st.tuples(
    st.sampled_from(["write", "write", "synchronous", "failed", "fsync", "sync"]),
    st.sampled_from([file for file, _, _ in FILES]),
    st.integers(1, 1 << 21),
)


def row(index, what, file, size):
    call = {"fsync": Call.FSYNC, "sync": Call.SYNC}.get(what, Call.PWRITE)
    return {
        "time": at(index + 1),
        "duration": 1000,
        "tid": 7,
        "call": call,
        "file": file * (what != "sync"),
        "result": {"write": size, "synchronous": size, "failed": -28}.get(what, 0),
        "flags": CallFlag.DSYNC * (what == "synchronous"),
        "waited_us": 0,
        "delay_us": 0,
    }


@given(st.lists(STEPS, min_size=1, max_size=40))
def test_each_write_is_in_the_flush_that_the_next_sync_of_its_file_ends(steps):
    rows = [row(index, *step) for index, step in enumerate(steps)]
    expected, unsent, written = [], Counter(), Counter()
    for (what, file, size), each in zip(steps, rows, strict=True):
        if what in ("write", "synchronous"):
            unsent[file] += size
            written[file] += size
        for synced in list(unsent) if what == "sync" else [file] * (what in ("fsync", "synchronous")):
            expected += [(synced, unsent.pop(synced), each["call"])] if synced in unsent else []
    expected += [(file, size, UNENDED) for file, size in unsent.items()]

    trace = made_up(snapshot=SNAPSHOT, files=FILES, call=rows)
    found = measure(trace, trace.start, trace.end)
    assert sorted(found.flushes.rows("file", "size", "call")) == sorted(expected)
    by_path = {each.path: each.written_bytes for each in found.recording.files if each.written_bytes}
    assert by_path == {name: written[file] for file, _, name in FILES if written[file]}
    assert found.recording.sync.count == sum("sync" in what for what, _, _ in steps)
