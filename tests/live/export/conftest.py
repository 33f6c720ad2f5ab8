import contextlib
import shlex
from types import SimpleNamespace

import pytest

from tests.conftest import Bench
from tests.support.export import Command, record

SET_UP = (
    "CREATE SCHEMA secret_schema",
    "CREATE TABLE secret_schema.secret_table (n int PRIMARY KEY, note text)",
    "ALTER TABLE secret_schema.secret_table ALTER note SET STORAGE EXTERNAL",
    "CREATE TABLE secret_schema.secret_root (n int PRIMARY KEY) PARTITION BY RANGE (n)",
    "CREATE TABLE secret_schema.secret_low PARTITION OF secret_schema.secret_root "
    "FOR VALUES FROM (0) TO (500)",
    "CREATE TABLE secret_schema.secret_high PARTITION OF secret_schema.secret_root DEFAULT "
    "PARTITION BY HASH (n)",
    "CREATE TABLE secret_leaf PARTITION OF secret_schema.secret_high "
    "FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
    'CREATE SCHEMA "=secret"',
    'CREATE TABLE "=secret"."[bold]secret\x1b[2J,""x" (n int)',
)
WRITE = (
    "INSERT INTO secret_schema.secret_root SELECT generate_series(1, 60000)",
    "INSERT INTO secret_schema.secret_table SELECT n, repeat('x', 5000) FROM generate_series(1, 500) n",
    'INSERT INTO "=secret"."[bold]secret\x1b[2J,""x" SELECT generate_series(1, 5000)',
)


@pytest.fixture
def run(capfd):
    return Command(capfd)


@pytest.fixture(scope="session")
def recorded(_swept, tmp_path_factory):
    """A trace of pgbench and two checkpoints, with its server log. Every private name holds "secret"."""
    folder = tmp_path_factory.mktemp("secret_folder")
    trace, log = folder / "secret_trace.data", folder / "secret_server.log"
    with contextlib.ExitStack() as stack:
        bench = Bench(stack)
        settings = {"log_checkpoints": True, "log_line_prefix": "%m secret_host [%p] ", "autovacuum": False}
        cluster = bench.cluster(bench.disk(), settings=settings)
        cluster.pgbench("-i", "-q")
        cluster.sql("CREATE DATABASE secret_db", "SELECT pg_create_physical_replication_slot('secret_slot')")
        cluster.sql(*SET_UP, "CHECKPOINT", database="secret_db")
        cluster.sql(*WRITE, database="secret_db")
        before = len(cluster.log())
        psql = [cluster.bindir / "psql", "-qX"]
        steps = [
            [*psql, "-c", "SELECT pg_create_physical_replication_slot('secret_slot2')", "-c", "CHECKPOINT"],
            [cluster.bindir / "pgbench", "-n", "-N", "-c2", "-T3", "-P1"],
            [*psql, "-c", "CHECKPOINT"],
        ]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        record(cluster, trace, "--remark", "a secret remark", "--", "sh", "-c", script)
        log.write_text(cluster.log()[before:])
    return SimpleNamespace(trace=trace, log=log, folder=folder, data_dir=cluster.data_dir)
