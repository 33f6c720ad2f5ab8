"""The SQL side against real servers."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import ckpttrace
from ckpttrace.record.events import Forced, Named
from ckpttrace.record.sql.names import PAGE_ROWS
from tests.support.commands import NOBODY, Linked, child_running, relations, until

pytestmark = pytest.mark.live
OURS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'ckpttrace'"


def path_of(cluster, relation, database="postgres"):
    return cluster.sql(f"SELECT pg_relation_filepath('{relation}')", database=database)[0][0]


def sql_child():
    return child_running(os.getpid(), "sql.child")


def test_names_cover_every_database_and_give_owners(server):
    server.sql('CREATE DATABASE "dbname=odd é"')
    server.sql(
        "CREATE SCHEMA app", "CREATE TABLE app.t (id int PRIMARY KEY, body text)", database="dbname=odd é"
    )
    toast = server.sql(
        "SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 't'", database="dbname=odd é"
    )[0][0]
    with Linked(server.pid) as sql:
        names = relations(sql.notes)

    def entry(relation):
        found = dict(names[path_of(server, relation, "dbname=odd é")])
        assert [(found.pop("oid"),)] == server.sql(
            f"SELECT '{relation}'::regclass::oid", database="dbname=odd é"
        )
        return found

    table = {"database": "dbname=odd é", "schema": "app", "name": "t", "kind": "r", "owner": None}
    assert entry("app.t") == table
    assert entry("app.t_pkey") == table | {"name": "t_pkey", "kind": "i", "owner": "app.t"}
    assert entry(toast)["owner"] == entry(f"{toast}_index")["owner"] == "app.t"
    assert entry("pg_toast.pg_toast_2619")["owner"] == "pg_catalog.pg_statistic"
    assert entry("pg_class")["name"] == "pg_class"
    assert entry("pg_authid")["database"] is None
    # A second source: the files themselves. template0 takes no connections.
    closed = server.value("SELECT oid FROM pg_database WHERE datname = 'template0'")
    files = {
        str(f.relative_to(server.data_dir)) for f in server.data_dir.glob("base/*/*") if f.name.isdigit()
    }
    assert {name for name in files if not name.startswith(f"base/{closed}/")} <= set(names)
    assert sql.remarks() == ""


def test_a_later_pass_sends_only_what_changed(server):
    server.sql("CREATE TABLE rewritten (a int)")
    with Linked(server.pid) as sql:
        first = len(sql.notes)
        server.sql("TRUNCATE rewritten")
        sql.link.name_relations()
        sql.wait(Named)
        assert list(relations(sql.notes[first:])) == [path_of(server, "rewritten")]
        second = len(sql.notes)
        sql.link.name_relations(again=True)
        sql.wait(Named)
        assert len(relations(sql.notes[second:])) == len(relations(sql.notes[:first]))


def test_more_relations_than_one_page(other):
    # Catalog rows without files are enough here, and far quicker to make than tables.
    other.sql("CREATE DATABASE many")
    other.sql("CREATE TABLE model (a int)", database="many")
    with other.connect() as connection:
        columns = [column.name for column in connection.execute("SELECT * FROM pg_class LIMIT 0").description]
    changed = {"oid": "1000000 + n", "relfilenode": "1000000 + n", "relname": "'copy' || n"}
    other.sql(
        f"INSERT INTO pg_class SELECT {', '.join(changed.get(name, name) for name in columns)} "
        f"FROM pg_class, generate_series(1, {PAGE_ROWS + 5}) n WHERE relname = 'model'",
        database="many",
    )
    with Linked(other.pid) as sql:
        copies = [r for r in relations(sql.notes).values() if r["name"].startswith("copy")]
    other.sql("DROP DATABASE many")
    assert len(copies) == PAGE_ROWS + 5
    assert max(len(json.dumps(note)) for note in sql.notes) < 1 << 20


def test_names_in_other_encodings(other):
    for encoding in ("SQL_ASCII", "LATIN1"):
        other.sql(f'CREATE DATABASE "{encoding}" ENCODING {encoding} TEMPLATE template0')
        other.run("psql", "-d", encoding, "-c", r"DO $$BEGIN EXECUTE E'CREATE TABLE caf\xe9 ()'; END$$")
    with Linked(other.pid) as sql:
        found = {r["database"]: r["name"] for r in relations(sql.notes).values() if r["schema"] == "public"}
    assert (found["SQL_ASCII"], found["LATIN1"]) == (r"caf\xe9", "café")


def test_a_locked_catalog_costs_one_database_its_names(other):
    other.sql("CREATE DATABASE locked")
    with other.connect("locked") as holder, holder.transaction():
        holder.execute("LOCK pg_depend")
        with Linked(other.pid) as sql:
            assert "Relations in database locked may be shown by path" in sql.remarks()
            assert "lock timeout" in sql.remarks()
            assert path_of(other, "pg_proc") in relations(sql.notes)


def test_a_database_s_own_search_path_is_not_followed(other):
    other.sql("CREATE DATABASE shadowed", "ALTER DATABASE shadowed SET search_path = public, pg_catalog")
    other.sql(
        "CREATE FUNCTION public.pg_relation_filepath(oid) RETURNS text LANGUAGE sql AS $$SELECT 'wrong'$$",
        database="shadowed",
    )
    with Linked(other.pid) as sql:
        names = relations(sql.notes)
    assert "wrong" not in names
    assert any(relation["database"] == "shadowed" for relation in names.values())


def test_settings_are_those_of_show_and_hold_no_secrets(server):
    with Linked(server.pid) as sql:
        (note, *_) = sql.of("server")
    assert note["version"] == server.value("SHOW server_version")
    for name in ("checkpoint_timeout", "checkpoint_flush_after", "max_wal_size", "shared_buffers"):
        assert note["settings"][name] == server.value(f"SHOW {name}")
    assert not {"archive_command", "primary_conninfo", "ssl_passphrase_command"} & set(note["settings"])


def test_samples_count_waiters_and_progress_and_use_no_xid(server):
    server.sql("CREATE TABLE contended (secret_column int)")
    with Linked(server.pid) as sql, server.connect() as holder:
        with holder.transaction():
            xid = holder.execute("SELECT txid_current()").fetchone()[0]
            holder.execute("LOCK contended")
            query = "SELECT secret_column FROM contended"
            waiters = [threading.Thread(target=server.sql, args=[query]) for _ in range(3)]
            for waiter in waiters:
                waiter.start()
            blocked = sql.next_sample(lambda note: note["waiting"] == 3)
        for waiter in waiters:
            waiter.join()
        for _ in range(20):
            holder.execute("INSERT INTO contended VALUES (1)")
        position = holder.execute("SELECT pg_current_wal_insert_lsn() - '0/0'").fetchone()[0]
        after = sql.next_sample(lambda note: note["completed_xid"] >= xid + 20)
    assert (blocked["clients"], blocked["active"], blocked["standby"]) == (4, 3, False)
    assert blocked["waits"] == [
        {"state": "active", "type": "Lock", "event": "relation", "backends": 3},
        {"state": "idle in transaction", "type": "Client", "event": "ClientRead", "backends": 1},
    ]
    assert (blocked["next_xid"], blocked["completed_xid"]) == (xid + 1, xid - 1)
    assert after["next_xid"] == xid + 21 == server.value("SELECT txid_current()")
    assert blocked["wal_lsn"] < position <= after["wal_lsn"] <= position + 8192
    assert "secret_column" not in json.dumps(sql.notes)


def test_counters_match_the_server_s_log(server):
    with Linked(server.pid) as sql:
        before = sql.next_sample(lambda note: note["counters"])["counters"]
        sql.link.checkpoint()
        assert sql.wait(Forced).error is None
        assert "checkpoint starting: immediate force wait" in server.log()
        after = sql.next_sample(
            lambda note: (
                note["counters"] and note["counters"]["buffers_checkpoint"] > before["buffers_checkpoint"]
            )
        )
    assert after["counters"]["checkpoints_requested"] == before["checkpoints_requested"] + 1
    logged = int(server.log().rpartition("complete: wrote ")[2].split()[0])
    written = after["counters"]["buffers_checkpoint"] - before["buffers_checkpoint"]
    assert logged - 4 <= written <= logged  # 14 to 17 add SLRU pages to the log's figure
    assert after["slru"]["transaction"]["hit"] > 0
    assert after["counters"]["xact_commit"] > 0
    assert (after["counters"]["wal_fpi"] is None) == server.value("SHOW server_version").startswith("13")


def test_a_standby_is_sampled(bench, bindir):
    primary = bench.cluster(bindir=bindir)
    standby = bench.standby(primary)
    with Linked(standby.pid) as sql:
        primary.sql("CREATE TABLE replayed (a int)")
        position = primary.value("SELECT pg_current_wal_flush_lsn() - '0/0'")
        sample = sql.next_sample(lambda note: note["wal_lsn"] >= position)
        sql.link.name_relations()
        sql.wait(Named)
    assert sample["standby"] is True
    assert sample["next_xid"] == primary.value("SELECT txid_current()")
    assert relations(sql.notes)[path_of(primary, "replayed")]["name"] == "replayed"


def test_the_sampler_makes_way_for_create_and_drop_database(bench, bindir):
    cluster = bench.cluster(bindir=bindir)
    with Linked(cluster.pid) as sql:
        cluster.sql("CREATE DATABASE copy TEMPLATE postgres", database="template1")
        sql.next_sample()
        cluster.sql("DROP DATABASE postgres", database="copy")
        sql.next_sample()
        cluster.sql("CREATE DATABASE postgres", database="copy")
        sql.next_sample()


def test_it_follows_restarts_and_lets_a_smart_shutdown_finish(bench, bindir):
    cluster = bench.cluster(bindir=bindir)
    with Linked(cluster.pid) as sql:
        cluster.crash()
        sql.next_sample()
        assert "SQL samples were interrupted" in sql.remarks()
        os.kill(cluster.pid, signal.SIGTERM)
        until(lambda: "database system is shut down" in cluster.log())
        cluster.stop()
        cluster.port = 5499
        cluster.start()
        sql.next_sample()


def test_the_child_is_unprivileged_and_replaced_if_killed(server):
    with Linked(server.pid) as sql:
        child = sql_child()
        status = Path(f"/proc/{child.pid}/status").read_text()
        uid = server.user.pw_uid
        assert f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}\n" in status
        assert "CapPrm:\t0000000000000000" in status
        assert "NoNewPrivs:\t1" in status
        assert Path(f"/proc/{child.pid}/environ").stat().st_uid == 0  # so not dumpable
        os.kill(child.pid, signal.SIGKILL)
        until(lambda: "ended by signal 9" in sql.remarks())
        sql.next_sample()
    until(lambda: server.value(OURS) == 0)


def test_leaving_puts_nothing_in_the_server_s_log(other):
    logged = other.log()
    with Linked(other.pid):
        pass
    until(lambda: other.value(OURS) == 0)
    assert other.log() == logged


def test_another_cluster_is_refused(server, other):
    with Linked(server.pid, dsn=other.dsn()) as sql:
        assert "not the traced cluster" in sql.remarks()
        assert "not the traced cluster" in sql.started.no_checkpoint
        assert {note["type"] for note in sql.notes} == {"remark"}


def test_a_malformed_dsn_is_not_repeated(server):
    with Linked(server.pid, dsn="hunter2") as sql:
        assert "--dsn is neither" in sql.remarks()
        assert "hunter2" not in sql.remarks()


def test_variables_connect_as_the_caller_and_a_plain_role_leaves_waits_unknown(other, monkeypatch):
    other.sql("CREATE ROLE plain LOGIN")
    other.socket_dir.chmod(0o711)
    monkeypatch.setenv("PGUSER", "plain")
    with Linked(other.pid, caller=NOBODY) as sql:
        assert sql_child().uid == NOBODY.uid
        assert sql.started.no_checkpoint == "role plain may not issue CHECKPOINT"
        assert "role plain is not a member of pg_monitor" in sql.remarks()
        sample = sql.next_sample()
    other.socket_dir.chmod(0o700)
    assert (sample["active"], sample["waits"]) == (None, None)
    assert sample["wal_lsn"] > 0
    assert relations(sql.notes)


def test_a_refused_login_is_explained(server):
    with Linked(server.pid, dsn="user=stranger") as sql:
        assert sql.remarks().startswith('No SQL connection: role "stranger" does not exist. ')


def test_a_contained_server_is_reached_and_not_its_namesake_outside(container):
    with Linked(container.pid) as sql:
        assert sql.remarks() == ""
        assert sql.of("server")[0]["settings"]["wal_buffers"] == "616kB"


def test_an_installation_that_the_owner_cannot_read(server, tmp_path):
    tmp_path.chmod(0o700)
    shutil.copytree(Path(ckpttrace.__file__).parent, tmp_path / "ckpttrace", symlinks=True)
    for package in Path(sys.modules["psycopg"].__file__).parent.parent.glob("psycopg*"):
        (tmp_path / package.name).symlink_to(package)
    script = f"""
from ckpttrace.record import accounts, cluster, events
from ckpttrace.record.sql import link
assert link.__file__.startswith({str(tmp_path)!r})
queue = events.Events()
options = link.SqlOptions(dsn=None, caller=accounts.caller())
sql = link.SqlLink(cluster.find_cluster(pid={server.pid}), options, lambda note: None, queue)
print(queue.get(timeout=60))
sql.close()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "SqlStarted(no_checkpoint=None)\n", done.stderr
