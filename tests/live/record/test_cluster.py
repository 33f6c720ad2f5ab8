"""Finding the cluster. Other servers may run on this machine, so a search sees only the test's own."""

import os

import pytest

from ckpttrace.errors import Problem
from ckpttrace.record import cluster as finding
from ckpttrace.record.cluster import find_cluster
from ckpttrace.record.processes import family

pytestmark = [pytest.mark.live, pytest.mark.alone]


@pytest.fixture
def visible(monkeypatch):
    def only(*parents):
        pids = sorted((one.pid for parent in parents for one in family(parent)), reverse=True)
        monkeypatch.setattr(finding, "pids", lambda: pids)

    only()
    return only


def refusal(**choice):
    with pytest.raises(Problem) as caught:
        find_cluster(**choice)
    return f"{caught.value.message}\n{caught.value.hint}"


def test_the_only_cluster_is_found_among_its_processes(server, visible):
    visible(server.pid)
    found = find_cluster()
    assert (found.postmaster.pid, found.directory) == (server.pid, str(server.data_dir))
    assert (found.port, found.socket_directory) == (server.port, str(server.socket_dir))


def test_none_and_several(server, other, visible):
    assert "no running PostgreSQL server" in refusal()
    visible(server.pid, other.pid)
    said = refusal()
    assert "2 PostgreSQL clusters are running" in said
    assert all(f"pid {one.pid}" in said and str(one.data_dir) in said for one in (server, other))
    assert f"-p {min(server.pid, other.pid)}" in said


def test_by_any_process_and_by_any_path(server, other, visible, tmp_path):
    visible(server.pid, other.pid)
    (tmp_path / "link").symlink_to(other.data_dir)
    assert find_cluster(pid=server.checkpointer_pid()).postmaster.pid == server.pid
    assert find_cluster(directory=f"{tmp_path}/link/").postmaster.pid == other.pid


def test_wrong_choices_list_the_right_ones(server, visible, tmp_path):
    visible(server.pid)
    assert "there is no process with pid 999999999" in refusal(pid=999999999)
    assert "is not a process of a PostgreSQL server" in refusal(pid=os.getpid())
    assert "No such file" in refusal(directory=f"{tmp_path}/absent")
    assert "not a PostgreSQL data directory" in refusal(directory=str(tmp_path))
    # A copy of a running cluster has a pid file that names a live postmaster.
    for name in ("PG_VERSION", "postmaster.pid"):
        (tmp_path / name).write_bytes((server.data_dir / name).read_bytes())
    said = refusal(directory=str(tmp_path))
    assert f"no server is running in {tmp_path}" in said
    assert str(server.data_dir) in said
