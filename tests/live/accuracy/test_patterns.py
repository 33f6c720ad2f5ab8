"""Write patterns whose order figures can be worked out beforehand."""

import random
from itertools import pairwise

import pytest

from ckpttrace.lab.postgres_build import patched_bindir
from tests.support.accuracy import QUIET, make_table, recording, relation, report

pytestmark = pytest.mark.live
PAGES = 4000


def touch(cluster, pages):
    """Dirty these pages of `t`, reading them into shared buffers in this order."""
    cluster.sql(
        f"DO $$ DECLARE p int; BEGIN FOREACH p IN ARRAY ARRAY{list(pages)} LOOP "
        "UPDATE t SET n = 1 WHERE ctid = format('(%s,1)', p)::tid; END LOOP; END $$"
    )


def checkpoint_of(cluster, path):
    with recording(cluster, path):
        cluster.sql("CHECKPOINT")
    (checkpoint,) = report(path)["checkpoints"]
    return checkpoint


@pytest.mark.parametrize("filesystem", ["ext4", "xfs"])
def test_a_shuffled_table_written_unsorted(bench, filesystem, tmp_path):
    settings = QUIET | {"checkpoint_sort": False, "checkpoint_flush_after": 1}
    cluster = bench.cluster(bench.disk(filesystem), bindir=patched_bindir(), settings=settings)
    make_table(cluster, "t", PAGES)
    cluster.restart()
    order = random.Random(7).sample(range(PAGES), PAGES)
    touch(cluster, order)
    checkpoint = checkpoint_of(cluster, tmp_path / "trace")

    steps = [after - before for before, after in pairwise(order)]
    backward = sum(step < 0 for step in steps) / len(steps)
    travelled = max(sum(step for step in steps if step > 0), -sum(step for step in steps if step < 0))
    seek = sorted(abs(step - 1) for step in steps)[len(steps) // 2] * 8192
    io = checkpoint["io"]
    assert relation(checkpoint, "t")["bytes"] == PAGES * 8192
    assert io["call_order"]["backward_share"] == pytest.approx(backward, abs=0.01)
    assert io["call_order"]["median_seek_bytes"] == pytest.approx(seek, rel=0.02)
    assert io["bio_order"]["backward_share"] == pytest.approx(backward, abs=0.03)
    assert io["sweeps"] == pytest.approx(travelled / PAGES, rel=0.05)
    assert io["sequential_share"] < 0.01
    assert io["adjacent_request_share"] < 0.01
    assert io["bytes_per_request"] == pytest.approx(8192, rel=0.02)
    assert checkpoint["phases"]["sort_s"] is not None  # from the patched server's probes


def test_four_pages_in_every_eight_written_sorted(bench, disk, tmp_path):
    cluster = bench.cluster(disk, settings=QUIET)
    make_table(cluster, "t", PAGES)
    cluster.restart()
    touch(cluster, [page for page in range(PAGES) if page % 8 < 4])
    io = checkpoint_of(cluster, tmp_path / "trace")["io"]

    assert io["call_order"]["adjacent_share"] == pytest.approx(0.75, abs=0.01)
    assert io["call_order"]["median_seek_bytes"] == 4 * 8192
    assert io["sequential_share"] == pytest.approx(0.75, abs=0.02)
    assert io["adjacent_request_share"] < 0.15  # a batch of 32 can end inside a run of four
    assert io["dirty_density"] == pytest.approx(0.5, abs=0.02)
    assert io["window_density"] == pytest.approx(0.5, abs=0.05)
    assert io["sweeps"] == 1


def test_what_a_flusher_sends_is_still_the_checkpoint_s(bench, tmp_path):
    disk = bench.disk(dirty_limit_bytes=8 << 20)
    cluster = bench.cluster(disk, settings=QUIET | {"checkpoint_flush_after": 0})
    make_table(cluster, "t", PAGES)
    cluster.sql("CHECKPOINT", "UPDATE t SET n = 1")
    checkpoint = checkpoint_of(cluster, tmp_path / "trace")

    assert relation(checkpoint, "t")["bytes"] == PAGES * 8192
    by_flusher = sum(one["bytes"] for one in checkpoint["io"]["submitters"] if one["who"] == "flusher")
    assert by_flusher >= PAGES * 8192 - (8 << 20)
    passes = report(tmp_path / "trace")["recordings"][0]["writeback"]["flusher"]
    assert "background" in [one["reason"] for one in passes]
