"""The SQL side against servers that are not set up as initdb leaves them."""

import threading
import time
from contextlib import contextmanager

import pytest

from ckpttrace.record.sql.samples import ActivityMeans
from tests.support.commands import NOBODY, Linked, relations, until

pytestmark = pytest.mark.live


@contextmanager
def blocked(cluster):
    """Within the block, one client is idle and another waits for its lock."""
    with cluster.connect() as holder, cluster.connect() as waiter:
        holder.execute("SELECT pg_advisory_lock(1)")
        thread = threading.Thread(target=waiter.execute, args=["SELECT pg_advisory_lock(1)"])
        thread.start()
        try:
            until(lambda: cluster.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
            yield
        finally:
            holder.execute("SELECT pg_advisory_unlock(1)")
            thread.join()


def test_names_and_queries_in_another_database_s_encoding(other):
    other.sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with other.connect("latin") as connection:
        connection.execute('CREATE DATABASE "café"')
        connection.execute(r'CREATE DATABASE "back\slash"')
    with other.connect("latin") as sleeper:
        sleeper.pgconn.send_query("SELECT pg_sleep(60) -- ÿ÷ð café".encode("latin-1"))
        until(lambda: other.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        with Linked(other.pid) as sql:
            sleeper.cancel()
        sleeper.close()
    assert sql.of("sql")[0]["active"] == 1
    found = {relation["database"] for relation in relations(sql.notes).values()}
    assert {"postgres", "latin", r"back\slash"} <= found
    assert sql.remarks().startswith(r"Relations in database caf\xe9 may be shown by path")


@pytest.mark.lengthy
def test_with_old_style_strings_it_logs_no_warning_and_makes_way(bench, bindir):
    cluster = bench.cluster(bindir=bindir, settings={"standard_conforming_strings": False})
    with Linked(cluster.pid):
        cluster.sql(f"/* {'x' * 300} */ DROP DATABASE postgres", database="template1")
    assert "WARNING" not in cluster.log()


@pytest.mark.lengthy
def test_with_track_activities_off_waiters_are_never_given_as_none(bench, bindir):
    cluster = bench.cluster(bindir=bindir, settings={"track_activities": False})
    with Linked(cluster.pid) as sql:
        with blocked(cluster):
            sql.next_sample()
            sample = sql.next_sample()
        if cluster.value("SHOW server_version").startswith("13"):
            assert (sample["active"], sample["waiting"]) == (None, None)
            assert "track_activities is off" in sql.remarks()
        else:
            assert (sample["clients"], sample["active"], sample["waiting"]) == (2, 1, 1)
        cluster.sql("DROP DATABASE postgres", database="template1")


@pytest.mark.parametrize(
    ("row", "active", "waiting"),
    [
        (("fastpath function call", "IO", "DataFileExtend"), 1, 1),
        (("active", "Timeout", "RegisterSyncRequest"), 1, 1),
        (("active", "Timeout", "SpinDelay"), 1, 1),
        (("active", "Timeout", "PgSleep"), 1, 0),
        (("disabled", "Client", "ClientRead"), 0, 0),
        (("disabled", None, None), 1, 0),
    ],
)
def test_who_counts_as_active_and_as_waiting(row, active, waiting):
    tally = ActivityMeans()
    tally.add([("client backend", *row, 1)])
    assert (tally.summary()["active"], tally.summary()["waiting"]) == (active, waiting)


@pytest.mark.lengthy
def test_a_view_that_is_denied_is_asked_ever_more_seldom(bench, bindir):
    cluster = bench.cluster(bindir=bindir)
    cluster.sql("CREATE ROLE plain LOGIN IN ROLE pg_monitor", "REVOKE ALL ON pg_settings FROM PUBLIC")
    cluster.socket_dir.chmod(0o711)
    with Linked(cluster.pid, dsn="user=plain", caller=NOBODY) as sql:
        time.sleep(3)
    assert "permission denied" in sql.remarks()
    assert relations(sql.notes)
    assert cluster.log().count("permission denied") <= 4


def test_a_list_of_databases_that_is_denied_is_remarked_on(bench, bindir):
    cluster = bench.cluster(bindir=bindir)
    cluster.sql("CREATE ROLE plain LOGIN", "REVOKE ALL ON pg_database FROM PUBLIC")
    cluster.socket_dir.chmod(0o711)
    with Linked(cluster.pid, dsn="user=plain", caller=NOBODY) as sql:
        assert "Relations may be shown by path: permission denied for table pg_database" in sql.remarks()
