"""A real server's lines of harm, and its totals as its own psql prints them."""

import pytest

from ckpttrace.report.build import build_report
from tests.support.logs import report_on

pytestmark = pytest.mark.live

SLOW_COMMIT = (
    "CREATE TABLE t (n int)",
    "CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql "
    "AS 'BEGIN PERFORM pg_sleep(1.2); RETURN NULL; END'",
    "CREATE CONSTRAINT TRIGGER nap AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION nap()",
)


@pytest.fixture(scope="module")
def server(module_bench):
    settings = {
        "logging_collector": True,
        "log_destination": "stderr,csvlog,jsonlog",
        "log_filename": "a.log",
    }
    settings |= {"log_min_duration_statement": 0, "log_checkpoints": True, "autovacuum": False}
    return module_bench.cluster(module_bench.disk(), settings=settings)


def test_slow_commits_and_waiters_in_every_format(server):
    server.sql(
        *SLOW_COMMIT, "BEGIN", "INSERT INTO t VALUES (1)", "commit", "CREATE DATABASE d", "DROP DATABASE d"
    )
    server.sql("SELECT 'the end'")
    files = [server.data_dir / "log" / f"a.{suffix}" for suffix in ("log", "csv", "json")]
    server.wait_until(lambda: all(b"the end" in file.read_bytes() for file in files), "write its logs")
    for file in files:
        log = build_report([file]).log
        commits = next(each for each in log.slow_statements if each.kind == "commit")
        assert (commits.count, commits.longest_s >= 1.2) == (1, True)
        assert [each.who for each in log.waiters] == ["DROP DATABASE"]


@pytest.mark.parametrize(
    "form", [[], ["-x"], ["--csv"], ["-A"], ["-Pborder=2", "-Plinestyle=unicode"]], ids=str
)
def test_totals(server, tmp_path, form):
    server.sql("CHECKPOINT")
    server.wait_until(lambda: int(server.value("SELECT checkpoints_req FROM pg_stat_bgwriter")), "count it")
    printed = server.run("psql", "-X", *form, "-c", "SELECT * FROM pg_stat_bgwriter").stdout
    found = report_on(tmp_path, printed).statistics
    assert (found.view, found.timed) == ("pg_stat_bgwriter", 0)
    assert 0 < found.requested <= int(server.value("SELECT checkpoints_req FROM pg_stat_bgwriter"))
