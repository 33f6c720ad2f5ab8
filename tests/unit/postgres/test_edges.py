"""Races, losses and versions that a live test cannot bring about on demand."""

import pytest

from ckpttrace.postgres.checkpoint.bounds import find_checkpoints
from ckpttrace.postgres.relations import Names
from ckpttrace.postgres.settings import settings_at
from ckpttrace.trace.blocks import make_json_block
from ckpttrace.trace.kinds import Call, Kind, Lost, Mark, Op, Owner, Role
from ckpttrace.trace.reader import Trace
from tests.support.made_up_traces import SNAPSHOT, at, made_up, measure, rows_block

TID = 7
FILES = [(9, 0, "base/5/16384.1"), (17, 0, "pg_xact/0000")]


def marks(*pairs, tid=TID):
    return [{"time": at(s), "what": what, "tid": tid, "a": int(what == Mark.END)} for s, what in pairs]


def call(seconds, what, file=9, lasting=0.001, result=0):
    row = {"time": at(seconds), "duration": round(lasting * 1e9), "call": what, "file": file, "tid": TID}
    return row | {"role": Role.CHECKPOINTER, "owner": Owner.DATA, "result": result, "bytes": max(result, 0)}


WHOLE = marks((1, Mark.START), (2, Mark.WRITE), (5, Mark.SYNC), (9, Mark.CLEANUP), (10, Mark.END))


def under_way(phase):
    return {"checkpoint": {"phase": phase, "restartpoint": False}}


def phases(trace):
    return [
        {Mark(m).name: (t - trace.start) / 1e9 for m, t in o.entered.items()} for o in find_checkpoints(trace)
    ]


def test_skipped_checkpoints_and_repeated_ends_are_not_checkpoints():
    extra = marks((0.5, Mark.END), (11, Mark.END), (20, Mark.START), (20.001, Mark.END), (99.999, Mark.START))
    assert phases(made_up(mark=WHOLE + extra)) == [{"START": 1, "WRITE": 2, "SYNC": 5, "CLEANUP": 9}]


def test_a_phase_that_opened_as_the_server_s_memory_was_read():
    trace = made_up(snapshot=under_way(Mark.SYNC), mark=marks((0.001, Mark.SYNC), (3, Mark.END)))
    assert phases(trace) == [{"WRITE": 0, "SYNC": 0.001}]


def test_one_that_was_preparing_at_the_start_and_one_that_still_is_at_the_end():
    trace = made_up(mark=WHOLE[1:] + marks((90, Mark.START)))
    assert phases(trace) == [{"START": 0, "WRITE": 2, "SYNC": 5, "CLEANUP": 9}, {"START": 90}]
    assert [c.partial for c in measure(trace).checkpoints] == [["start-not-seen"], ["end-not-seen"]]


def test_the_memory_of_one_that_failed_long_ago_is_not_a_checkpoint():
    (only,) = find_checkpoints(made_up(snapshot=under_way(Mark.WRITE), mark=WHOLE))
    assert only.complete


def two_checkpoints_without(lost):
    """With the marks at these positions counted as lost."""
    rows = WHOLE + [row | {"time": row["time"] + 20 * 10**9} for row in WHOLE]
    rows = [row | {"sequence": (65533 + index) % 65536} for index, row in enumerate(rows)]
    since, until = rows[lost[0]]["time"] - 10**8, rows[lost[-1]]["time"]
    loss = {"time": since, "duration": until - since, "kind": Lost.MARK, "count": len(lost)}
    return made_up(mark=[row for index, row in enumerate(rows) if index not in lost], loss=[loss])


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        (range(2, 7), [(["end-not-seen"], 3.9), (["start-not-seen"], 5)]),
        ([4], [(["end-not-seen"], 8.9), ([], 9)]),
        ([2], [(["end-not-seen"], 3.9), (["start-not-seen"], 1), ([], 9)]),
        ([0], [(["start-not-seen"], 8), ([], 9)]),
        ([8, 9], [([], 9), (["end-not-seen"], 7.9)]),
    ],
    ids=["five-that-leave-no-hole", "an-end", "a-phase", "the-first-start", "the-last-end"],
)
def test_lost_marks_join_no_checkpoints_and_stretch_no_phase(lost, expected):
    found = measure(two_checkpoints_without(lost)).checkpoints
    assert [(one.partial, one.total_s) for one in found] == expected


@pytest.mark.parametrize(("step_s", "agrees"), [(3600, True), (0, False)])
def test_the_server_s_times_may_be_out_by_a_step_of_the_wall_clock(step_s, agrees):
    walls = {"start_us": 1, "write_us": 2, "sync_us": 3605, "sync_end_us": 3609, "end_us": 3610}
    stats = {"time": at(9.9999), "tid": TID} | {key: seconds * 10**6 for key, seconds in walls.items()}
    later = SNAPSHOT | {"wall_ns": SNAPSHOT["wall_ns"] + (11 + step_s) * 10**9}
    blocks = [*made_up(mark=WHOLE, stats=[stats]).blocks, make_json_block(Kind.SNAPSHOT, [(at(11), later)])]
    (found,) = measure(Trace(blocks)).checkpoints
    assert (found.write_s, found.server.write_s, found.agrees_with_server) == (3, 3603, agrees)


@pytest.mark.parametrize(("major", "buffers", "slru"), [(13, 1, None), (15, 2, None), (18, 1, 1)])
def test_slru_pages_are_buffers_where_the_log_counts_them(major, buffers, slru):
    counts = [0, 0, 0, 4] if slru is None else [slru, 0, 0, 0, 4]
    stats = {"time": at(9.9999), "tid": TID} | {f"count{i}": count for i, count in enumerate(counts)}
    writes = [call(2.1, Call.PWRITE, 17, result=8192), call(3, Call.PWRITE, result=8192)]
    writes.append(call(9.5, Call.PWRITE, 17, result=8192))  # truncating an SLRU, in the clean-up
    server = {"server": SNAPSHOT["server"] | {"major": major}}
    (found,) = measure(
        made_up(snapshot=server, files=FILES, mark=WHOLE, call=writes, stats=[stats])
    ).checkpoints
    assert (found.buffers, found.io.pages) == (buffers, 2)
    assert (found.server.slru_buffers, found.server.sync_files) == (slru, 4)


@pytest.mark.parametrize("major", [19, 20])
def test_a_server_newer_than_the_known_ones_gets_a_warning(major):
    found = measure(made_up(snapshot={"server": SNAPSHOT["server"] | {"major": major}}))
    assert any(f"PostgreSQL {major} is newer" in text for text in found.quality.warnings) == (major > 19)


def test_a_failed_fsync_is_shown_first_and_not_counted():
    syncs = [call(5.1, Call.FSYNC, 17, lasting=2), call(8, Call.FSYNC, result=-5)]
    (found,) = measure(made_up(files=FILES, mark=WHOLE, call=syncs)).checkpoints
    assert found.sync_files == 1
    assert (found.slowest_syncs[0].path, found.slowest_syncs[0].error) == (FILES[0][2], "Input/output error")


@pytest.mark.parametrize(
    ("later", "still_open"),
    [
        ({}, True),
        ({"call": [call(5.5, Call.FSYNC, lasting=20.1)]}, False),
        ({"loss": [{"time": at(25.6), "duration": 10**6, "kind": Lost.CALL, "count": 1}]}, False),
    ],
    ids=["hanging", "returned", "return-may-be-lost"],
)
def test_a_hanging_fsync_in_a_truncated_trace(later, still_open):
    pending = [call(5.5, Call.FSYNC, lasting=lasted) for lasted in (0, 19, 20)]
    found = measure(made_up(ended=False, files=FILES, mark=WHOLE[:3], pending=pending, **later))
    assert [(c.call, c.at_least_s) for c in found.recordings[0].open_calls] == [("fsync", 20)] * still_open


def test_a_name_takes_its_database_only_where_two_would_be_confused():
    def entry(database, name, **more):
        return {"database": database, "schema": "public", "name": name} | more

    relations = {
        "base/5/1": entry("shop", "orders"),
        "base/6/1": entry("test", "orders"),
        "base/6/2": entry("test", "items"),
        "base/6/3": entry("test", "pg_toast_2", schema="pg_toast", kind="t", owner="public.items"),
    }
    paths = ["base/5/1_fsm", "base/6/1.2", "base/6/2", "base/6/3", "base/6/4_vm", "global/pg_control"]
    notes = [{"type": "relations", "relations": relations}]
    names = Names(made_up(files=[(i, 0, path) for i, path in enumerate(paths, 1)], notes=notes))
    assert [names[i].name for i in range(1, 7)] == [
        *("shop.public.orders", "test.public.orders", "public.items", "public.items (TOAST)"),
        *("base/6/4", "global/pg_control"),
    ]


def test_settings_from_memory_read_as_show_gives_them():
    variables = {"checkpoint_timeout": 300, "shared_buffers": 16384, "max_wal_size": 1536, "fsync": 1}
    variables |= {"backend_flush_after": 0, "checkpoint_completion_target": 0.9}
    trace = made_up(snapshot={"server": SNAPSHOT["server"] | {"variables": variables}})
    assert list(settings_at(trace, trace.start).values()) == ["5min", "128MB", "1536MB", "on", "0", "0.9"]


@pytest.mark.parametrize(
    ("root_disks", "synced", "unowned_bytes", "unknown"),
    [([0], True, 4096, True), ([], False, 0, True), ([0], True, 0, False), ([0], False, 4096, False)],
    ids=["compressed", "no-block-device", "dropped-table", "fsync-off"],
)
def test_pages_that_cannot_be_followed_are_not_called_unsent(root_disks, synced, unowned_bytes, unknown):
    calls = [call(3 + i / 100, Call.PWRITE, result=8192) | {"offset": i * 8192} for i in range(16)]
    request = {
        "time": at(6),
        "duration": 1000,
        "op": Op.WRITE,
        "owner": Owner.UNKNOWN,
        "bytes": unowned_bytes,
    }
    found = measure(
        made_up(
            snapshot={"roots": [{"path": "", "disks": root_disks}, SNAPSHOT["roots"][1]]},
            files=FILES,
            mark=WHOLE,
            call=calls + [call(6, Call.FSYNC)] * synced,
            request=[request],
        )
    )
    (one,) = found.checkpoints
    figures = (one.io.requests, one.io.unsent_bytes, one.relations[0].bytes)
    assert figures == ((None, None, None) if unknown else (0, 16 * 8192, 0))
    assert (found.recordings[0].timeline.backlog_bytes is None) == unknown
    assert bool(found.quality.warnings) == unknown


@pytest.mark.parametrize(
    ("lost", "expected"),
    [([Lost.SKIPPED], (3, 1)), ([Lost.REQUEST], (3, 5)), ([Lost.SKIPPED, Lost.BIO], (3, 5))],
)
def test_the_kernel_s_totals_make_up_for_lost_rows_but_never_lower_a_count(lost, expected):
    requests = [{"time": at(1 + n), "op": op} for n, op in enumerate([Op.WRITE] * 3 + [Op.FLUSH])]
    losses = [{"time": at(2), "kind": kind, "count": 1} for kind in lost]
    sample = make_json_block(Kind.SAMPLE, [(at(99), {"diskstats": [], "totals": [[2, 0, 0, 5]]})])
    (device,) = measure(Trace([*made_up(request=requests, loss=losses).blocks, sample])).devices
    assert (device.write_requests, device.flushes) == expected


def test_a_checkpoint_s_disk_is_followed_across_the_stretches_in_which_it_is_read(monkeypatch):
    # In order of completion, two to a block. In order of issue, all but one follow the one before.
    issued = [
        (3.0, 0, 1),
        (3.2, 16, 1),
        (3.1, 8, 300),
        (3.5, 24, 1),
        (3.7, 96, 1),
        (3.6, 32, 200),
        (4, 104, 1),
    ]
    requests = [
        {
            "serial": 1 + sector,
            "time": at(s),
            "duration": ms * 10**6,
            "sector": sector,
            "bytes": 4096,
            "op": Op.WRITE,
        }
        for s, sector, ms in issued
    ]
    piece = {"request": 1, "time": at(2.9), "file": 9, "bytes": 8192}
    rest = made_up(mark=WHOLE, call=[call(2.5, Call.PWRITE, result=8192)], piece=[piece], files=FILES)
    trace = Trace([*rest.blocks, *(rows_block(Kind.REQUEST, requests[n : n + 2]) for n in range(0, 7, 2))])
    monkeypatch.setattr("ckpttrace.trace.reader._STRETCH_ROWS", 1)
    assert len(trace.stretches(Kind.REQUEST, at(1), at(10))) == 4
    assert measure(trace).checkpoints[0].io.device_adjacent_request_share == 5 / 6
