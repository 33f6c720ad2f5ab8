"""What `advise` predicts for a longer cycle, against a real one as PostgreSQL counts it."""

import pytest

from ckpttrace.report.build import build_advice
from ckpttrace.report.options import ReportOptions
from tests.support.commands import Recording, until

pytestmark = pytest.mark.live

TABLES = """
CREATE TABLE events (id uuid, body char(60));
INSERT INTO events SELECT gen_random_uuid(), '' FROM generate_series(1, 300000);
ALTER TABLE events ADD PRIMARY KEY (id)"""
WORK = "INSERT INTO events SELECT gen_random_uuid(), '' FROM generate_series(1, 600)"


def test_a_longer_cycle_and_the_index_that_fills_the_wal(bench, disk, tmp_path):
    cluster, trace = bench.cluster(disk, settings={"autovacuum": False}), tmp_path / "trace"
    cluster.sql(TABLES, "VACUUM FREEZE", "CHECKPOINT")
    with Recording("-p", cluster.pid, "-o", trace):
        cluster.sql(*[WORK, "CHECKPOINT"] * 4)
    advice = build_advice([trace], ReportOptions())

    def counted():
        query = """SELECT buffers_checkpoint, wal_fpi, pg_current_wal_insert_lsn() - '0/0'
                   FROM pg_stat_bgwriter, pg_stat_wal"""
        until(lambda: cluster.value("SELECT count(*) FROM pg_stat_activity WHERE state IS NOT NULL") == 1)
        return [float(value) for value in cluster.sql(query)[0]]

    for interval in advice.intervals[1:3]:
        cluster.sql("CHECKPOINT")
        before = counted()
        cluster.sql(*[WORK] * interval.factor, "CHECKPOINT", "CHECKPOINT")
        real = [new - old for old, new in zip(before, counted(), strict=True)]
        assert [interval.buffers, interval.page_images, interval.wal_bytes] == pytest.approx(real, rel=0.15)
    assert [each.extrapolated for each in advice.intervals] == [False, False, False, True]
    top = advice.basis.relations[0]
    assert (top.name, top.part) == ("public.events_pkey", "index") and top.wal_share > 0.8
    for proposal in advice.proposals:
        cluster.sql(proposal.command)


def test_a_longer_cycle_saves_few_writes_if_the_table_is_larger_than_shared_buffers(bench, disk, tmp_path):
    settings = {"autovacuum": False, "shared_buffers": 400}
    cluster, trace = bench.cluster(disk, settings=settings), tmp_path / "trace"
    cluster.sql(TABLES, "VACUUM FREEZE", WORK, "CHECKPOINT")
    with Recording("-p", cluster.pid, "-o", trace):
        cluster.sql(*[WORK, "CHECKPOINT"] * 4)
    query = "SELECT buffers_checkpoint + buffers_clean + buffers_backend FROM pg_stat_bgwriter"
    cluster.sql("CHECKPOINT")
    before = cluster.value(query)
    cluster.sql(*[WORK] * 4, "CHECKPOINT", "CHECKPOINT")
    predicted = build_advice([trace], ReportOptions()).intervals[2].pages_written
    assert predicted == pytest.approx(cluster.value(query) - before, rel=0.15)
