"""The kernel's samples of a real server, against what the server itself says."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import suppress

import psycopg
import pytest

from ckpttrace.postgres.waits.rounds import SampledWaits
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from tests.support.accuracy import recording, report
from tests.support.commands import CKPTTRACE, frozen, load, until
from tests.support.waits import assert_lock_queue, lock_queue, session, waiting

pytestmark = pytest.mark.live


def worst(path):
    return max(report(path)["incidents"], key=lambda each: each["lost_s"])


def test_a_queue_for_a_lock_is_followed_to_its_end_and_anonymized(cluster, tmp_path):
    cluster.sql("CREATE TABLE orders ()")
    with recording(cluster, tmp_path / "trace"):
        event, query_id, holder = lock_queue(cluster)
    assert_lock_queue(report(tmp_path / "trace"), event, query_id, holder)

    hidden = subprocess.check_output(
        [*CKPTTRACE, "report", "--json", "--anonymize", tmp_path / "trace"], text=True
    )
    assert not re.search(rf"\b(ann|shop|migrate|reporting|orders|{query_id.lstrip('-')})\b", hidden)
    assert json.loads(hidden)["incidents"][0]["holder"]["name"].startswith("application_")


def test_without_sql_only_the_tables_name_is_missing(cluster, tmp_path):
    cluster.sql("CREATE TABLE orders ()")
    with recording(cluster, tmp_path / "trace", "--no-sql"):
        seen = lock_queue(cluster)
    table = f"relation {cluster.value('SELECT $$orders$$::regclass::oid')}"
    assert_lock_queue(report(tmp_path / "trace"), *seen, table)


def test_a_wait_that_began_before_the_recording_and_outlasts_it(cluster, tmp_path):
    cluster.sql("CREATE TABLE orders AS SELECT 1 AS n")
    with session(cluster, "repricing") as holder, session(cluster, "shop") as victim:
        holder.execute("BEGIN; UPDATE orders SET n = 2")
        with waiting(cluster, victim, "UPDATE orders SET n = 3"):
            with recording(cluster, tmp_path / "trace", "--no-sql"):
                time.sleep(2)
            holder.execute("COMMIT")
    incident = worst(tmp_path / "trace")
    assert (incident["holder"]["name"], incident["waits"][0]["event"]) == ("repricing", "Lock:transactionid")
    assert incident["lost_s"] == pytest.approx(
        report(tmp_path / "trace")["recordings"][0]["seconds"], abs=0.5
    )


def test_a_freeze_is_named_with_its_stack_and_whoever_thawed_it(cluster, disk, tmp_path):
    cluster.pgbench("-i", "-q")
    with load(cluster, "-c4", "-R100"), recording(cluster, tmp_path / "trace", "--no-sql"):
        time.sleep(1)
        with frozen(disk):
            time.sleep(3)
        time.sleep(1)
    incident = worst(tmp_path / "trace")
    assert (incident["holder"]["kind"], incident["holder"]["name"]) == ("filesystem", "fsfreeze")
    assert incident["waits"][0]["kernel"] == "frozen-filesystem"
    assert incident["stack"] and not any(re.search("[0-9a-f]{12}", name) for name in incident["stack"])


def test_a_backup_that_starts_under_a_lock_makes_the_checkpoint_the_holder(cluster, tmp_path):
    cluster.sql("CREATE TABLE orders ()")
    checkpointer = cluster.checkpointer_pid()
    with recording(cluster, tmp_path / "trace"), session(cluster, "backup") as backup:
        os.kill(checkpointer, signal.SIGSTOP)
        try:
            with (
                session(cluster, "shop") as shop,
                waiting(cluster, backup, "BEGIN; LOCK orders; SELECT pg_backup_start('', true); COMMIT"),
                waiting(cluster, shop, "TABLE orders"),
            ):
                time.sleep(2)
                os.kill(checkpointer, signal.SIGCONT)
        finally:
            os.kill(checkpointer, signal.SIGCONT)
    incident = worst(tmp_path / "trace")
    assert (incident["cause"], incident["holder"]["pid"]) == ("waiting-for-checkpoint", checkpointer)


def test_errors_and_wal_are_counted_as_the_server_counts_them(cluster, tmp_path):
    def sums(trace):
        return int(trace.table(Kind.WORK).failures.sum()), int(trace.table(Kind.USAGE).wal.sum())

    with recording(cluster, tmp_path / "trace", "--no-sql"), session(cluster, "shop") as shop:
        before = cluster.value("SELECT pg_current_wal_insert_lsn() - '0/0'")
        shop.execute("SELECT pg_logical_emit_message(true, '', repeat('x', 8000000))")
        written = cluster.value("SELECT pg_current_wal_insert_lsn() - '0/0'") - before
        for _ in range(50):
            shop.execute("BEGIN; ROLLBACK")
            with suppress(psycopg.errors.DivisionByZero):
                shop.execute("SELECT 1 / 0")
            time.sleep(0.02)
        until(lambda: sums(Trace.open(tmp_path / "trace"))[0] >= 50)
    trace = Trace.open(tmp_path / "trace")
    assert sums(trace) == (50, pytest.approx(int(written), rel=0.02))
    assert "Transactions failed." in [each["summary"] for each in report(tmp_path / "trace")["findings"]]
    assert SampledWaits.of(trace).rounds.seconds.sum() == pytest.approx(
        (trace.end - trace.start) / 1e9, abs=0.5
    )
