from pathlib import Path

import pytest

from ckpttrace.errors import Problem
from ckpttrace.lab.cluster import ScratchCluster

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def server(module_bench):
    return module_bench.cluster(settings={"cluster_name": "it's a \\ test", "autovacuum": False})


def test_runs_unprivileged_behind_a_private_socket(server):
    assert Path(f"/proc/{server.pid}").stat().st_uid == server.user.pw_uid != 0
    assert server.value("SHOW listen_addresses") == ""
    assert server.socket_dir.stat().st_mode & 0o777 == 0o700


def test_settings_arrive_as_given_and_can_change(server):
    assert server.value("SHOW cluster_name") == "it's a \\ test"
    assert server.value("SHOW autovacuum") == "off"
    server.configure(checkpoint_flush_after=8)
    assert server.value("SHOW checkpoint_flush_after") == "64kB"


def test_a_crash_keeps_the_postmaster_and_the_data(server):
    server.sql("CREATE TABLE survivor AS SELECT 7 AS n")
    postmaster, checkpointer = server.pid, server.checkpointer_pid()
    server.crash()
    assert server.pid == postmaster
    assert server.checkpointer_pid() != checkpointer
    assert server.value("SELECT n FROM survivor") == 7
    assert "automatic recovery in progress" in server.log()


def test_a_standby_follows(server, bench):
    standby = bench.standby(server)
    server.pgbench("-i", "-I", "dt")
    standby.wait_until(lambda: standby.value("SELECT to_regclass('pgbench_history')"), "catch up", 30)
    assert standby.value("SELECT pg_is_in_recovery()")


def test_a_server_that_cannot_start_says_why(bench):
    broken = ScratchCluster(bench.path / "data", settings={"no_such_setting": 1})
    with pytest.raises(Problem, match=r'unrecognized configuration parameter "no_such_setting"'), broken:
        pass
    assert not broken.home.exists()
