"""Real sessions that wait for each other, and what the server itself says of them."""

import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import psycopg

from tests.support.commands import until


def session(cluster, application, user=None):
    names = {"application_name": application} | ({"user": user} if user else {})
    return psycopg.connect(cluster.dsn(), autocommit=True, **names)


@contextmanager
def waiting(cluster, connection, statement):
    """Run a statement that is to block. The block begins once it does, and must let it finish."""

    def execute():
        with suppress(psycopg.Error):
            connection.execute(statement)

    pid, thread = connection.info.backend_pid, threading.Thread(target=execute, daemon=True)
    thread.start()
    waits = "SELECT wait_event_type NOT IN ('Client', 'IO') FROM pg_stat_activity WHERE pid = "
    until(lambda: cluster.value(f"{waits}{pid}"))
    yield
    thread.join(60)


def lock_queue(cluster, seconds=1.5):
    """`shop` waits behind `migrate`, which waits for the idle `reporting`. Returns the server's view."""
    cluster.sql("DO $$ BEGIN CREATE ROLE ann LOGIN SUPERUSER; EXCEPTION WHEN duplicate_object THEN END $$")
    query_id = "query_id::text" if int(cluster.value("SHOW server_version_num")) >= 140000 else "NULL"
    with ExitStack() as stack:
        reporting, migrate, shop = (
            stack.enter_context(session(cluster, name, "ann")) for name in ("reporting", "migrate", "shop")
        )
        if query_id != "NULL":
            shop.execute("SET compute_query_id = on")
        reporting.execute("BEGIN; SELECT FROM orders")
        stack.enter_context(waiting(cluster, migrate, "BEGIN; LOCK orders; COMMIT"))
        # The statement has its id before it takes the lock only if the lock is taken inside a function.
        stack.enter_context(waiting(cluster, shop, "SELECT query_to_xml('TABLE orders', true, true, '')"))
        ((event, query, holder),) = cluster.sql(
            f"SELECT wait_event_type || ':' || wait_event, {query_id}, "
            "(pg_blocking_pids((pg_blocking_pids(pid))[1]))[1] "
            "FROM pg_stat_activity WHERE application_name = 'shop'"
        )
        time.sleep(seconds)
        reporting.execute("COMMIT")
    return event, query, holder


def assert_lock_queue(found, event, query_id, holder, table="public.orders"):
    """`found` is a report's JSON."""
    incident = max(found["incidents"], key=lambda each: each["lost_s"])
    assert (incident["cause"], incident["confidence"]) == ("not-checkpoint", "proven")
    session = {"name": "reporting", "pid": holder, "user": "ann", "database": "postgres"}
    assert incident["holder"] == {"kind": "session", **session}
    assert (incident["table"], incident["waits"][0]["event"]) == (table, event)
    assert incident["seconds"] >= 1.3
    shop = next(each for each in incident["victims"] if each["application"] == "shop")
    assert (shop["user"], shop["database"], shop["query_id"]) == ("ann", "postgres", query_id)
    assert "migrate" in incident["chain"][1]
