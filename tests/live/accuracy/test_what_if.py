"""The prediction from a sorted checkpoint, against the unsorted checkpoint of the same pages."""

import pytest

from ckpttrace.lab.postgres_build import patched_bindir
from tests.support.accuracy import QUIET, make_table, recording, report

pytestmark = [pytest.mark.live, pytest.mark.timeout(600, func_only=True)]

PAGES, RUN = 4096, 4


def checkpoint(cluster, path, **settings):
    """Runs of four pages enter empty shared buffers in random order, so some neighbours stay together."""
    cluster.configure(**settings)
    cluster.restart()
    cluster.sql(
        f"""DO $$ DECLARE page int; BEGIN
        FOR page IN SELECT g FROM generate_series(0, {PAGES - 1}) g ORDER BY hashint4(g / {RUN}), g LOOP
            UPDATE t SET n = n + 1
            WHERE ctid = ANY (ARRAY(SELECT format('(%s,%s)', page, i)::tid FROM generate_series(1, 5) i));
        END LOOP; END $$"""
    )
    with recording(cluster, path):
        cluster.sql("CHECKPOINT")
    (measured,) = report(path)["checkpoints"]
    assert measured["buffers"] >= PAGES
    return measured


def test_the_prediction_holds_for_the_real_unsorted_checkpoint(bench, tmp_path):
    cluster = bench.cluster(bench.disk(scheduler="none"), bindir=patched_bindir(), settings=QUIET)
    make_table(cluster, "t", PAGES)
    ordered = checkpoint(cluster, tmp_path / "sorted", checkpoint_sort=True)
    unordered = checkpoint(cluster, tmp_path / "unsorted", checkpoint_sort=False)

    assert [one["what_if"]["recorded_order"] for one in (ordered, unordered)] == ["sorted", "unsorted"]
    real = unordered["io"]["requests"]
    assert 3 * ordered["io"]["requests"] < real < PAGES / 2
    assert ordered["what_if"]["unsorted"]["requests"] == pytest.approx(real, rel=0.15)


def test_a_copy_on_write_filesystem_gets_no_prediction(bench, tmp_path):
    cluster = bench.cluster(bench.disk("btrfs"), settings=QUIET)
    with recording(cluster, tmp_path / "trace"):
        make_table(cluster, "t", 100)
        cluster.sql("CHECKPOINT")
    (measured,) = report(tmp_path / "trace")["checkpoints"]
    assert measured["what_if"]["withheld"].startswith("btrfs would put")
    assert measured["what_if"]["unsorted"]["requests"] is None
