"""One checkpoint of known size, held against the server's log and /proc/diskstats."""

from types import SimpleNamespace

import pytest

from tests.support.accuracy import (
    QUIET,
    assert_as_logged,
    disk_counts,
    logged,
    make_table,
    recording,
    relation,
    report,
)

pytestmark = pytest.mark.live
BIG, SMALL = 3000, 300


@pytest.fixture(scope="module", params=["ext4", "xfs"])
def server(request, module_bench):
    disk = module_bench.disk(request.param, scheduler="mq-deadline")
    cluster = module_bench.cluster(disk, settings=QUIET)
    make_table(cluster, "big", BIG)
    make_table(cluster, "small", SMALL)
    # A database's first visitor writes its catalog cache, and `record` visits all as it starts.
    cluster.sql("SELECT 1", database="template1")
    return disk, cluster


@pytest.fixture(scope="module", params=[0, 32], ids=["no-flushing", "flush-after-32"])
def run(request, server, tmp_path_factory):
    disk, cluster = server
    path = tmp_path_factory.mktemp("counts") / "trace"
    cluster.configure(checkpoint_flush_after=request.param)
    cluster.sql("CHECKPOINT")
    disk.settle()
    before = disk.stats()
    with recording(cluster, path, *["--no-usdt"] * (request.param == 0)):
        cluster.sql("UPDATE big SET n = n + 1", "UPDATE small SET n = n + 1", "CHECKPOINT")
        disk.settle()
        after = disk.stats()
    found = report(path)
    (checkpoint,) = found["checkpoints"]
    return SimpleNamespace(
        report=found,
        checkpoint=checkpoint,
        io=checkpoint["io"],
        line=logged(cluster.log())[-1],
        diskstats=disk_counts(before, after),
        flush_after=request.param,
        disk=disk,
    )


def test_the_checkpoint_is_the_one_in_the_log(run):
    assert_as_logged(run.checkpoint, run.line)
    assert run.checkpoint["buffers"] >= BIG + SMALL
    assert run.checkpoint["causes"] == ["immediate", "force", "wait"]
    assert run.checkpoint["agrees_with_server"]
    phases = [run.checkpoint["phases"][f"{name}_s"] for name in ("prepare", "write", "sync", "cleanup")]
    assert sum(phases) == pytest.approx(run.checkpoint["total_s"])
    assert run.report["quality"]["lost_events"] == 0


def test_the_device_is_counted_as_diskstats_counts(run):
    (device,) = run.report["devices"]
    assert device["name"] == run.disk.name
    assert {key: device[key] for key in run.diskstats} == run.diskstats
    assert device["agreement"] == "exact"
    assert sum(row["write_bytes"] for row in device["traffic"]) == device["write_bytes"]


def test_bytes_go_to_the_right_relation(run):
    assert relation(run.checkpoint, "big")["bytes"] == BIG * 8192
    assert relation(run.checkpoint, "small")["bytes"] == SMALL * 8192
    assert run.io["bytes"] >= 0.99 * run.io["written_bytes"]
    assert run.report["quality"]["attributed_share"] >= 0.99


def test_other_io_is_labelled_and_not_charged(run):
    written = {row["label"]: row["write_bytes"] for row in run.report["devices"][0]["traffic"]}
    assert written["checkpoint"] == run.io["bytes"] <= run.io["pages"] * 8192
    assert written["wal"] >= BIG * 700  # each page's first change is logged with its image
    assert written["journal"] > 0
    assert "neighbour" not in written


def test_the_calls_follow_the_setting(run):
    sender = run.io["submitters"][0]
    if run.flush_after:
        assert run.io["sync_file_range_calls"] >= (BIG + SMALL) // 32
        assert (sender["who"], sender["how"]) == ("checkpointer", "sync_file_range")
        assert run.io["peak_backlog_bytes"] <= 40 * 8192
    else:
        assert run.io["sync_file_range_calls"] == 0
        assert (sender["who"], sender["how"]) == ("checkpointer", "fsync")
        assert run.io["backlog_at_sync_bytes"] >= (BIG + SMALL) * 8192


def test_whole_tables_in_order_are_sequential(run):
    assert run.io["call_order"]["adjacent_share"] > 0.97
    assert run.io["call_order"]["backward_share"] == 0
    assert run.io["call_order"]["longest_run_bytes"] == BIG * 8192
    assert run.io["sequential_share"] > 0.97
    assert run.io["sweeps"] == 1
