"""What is read from the server's memory in each major version, against pg_stat_activity."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from tests.matrix.versions import builds
from tests.support.accuracy import recording, report
from tests.support.commands import until
from tests.support.waits import assert_lock_queue, lock_queue, session

pytestmark = pytest.mark.live
EVERY_MAJOR = [
    pytest.param(name, marks=pytest.mark.lengthy)
    for name in (*(f"conda-{major}" for major in builds.CONDA_MAJORS), "debian-19")
]


@pytest.mark.parametrize("name", ["debian-17", *EVERY_MAJOR])
def test_a_queue_for_a_lock(name, bench, tmp_path):
    cluster = bench.cluster(bindir=builds.bindir(name))
    cluster.sql("CREATE TABLE orders ()")
    with recording(cluster, tmp_path / "trace"):
        seen = lock_queue(cluster)
    assert_lock_queue(report(tmp_path / "trace"), *seen)


@pytest.mark.parametrize("name", ["debian-17", *EVERY_MAJOR])
def test_a_client_that_waits_while_it_connects_has_its_own_name(name, bench, tmp_path):
    cluster = bench.cluster(bindir=builds.bindir(name))
    cluster.sql("CREATE DATABASE shop")
    with session(cluster, "rename") as holder, ThreadPoolExecutor() as pool:
        holder.execute("BEGIN; ALTER DATABASE shop RENAME TO other")
        with session(cluster, "ckpttrace") as earlier:
            pid = earlier.info.backend_pid
        until(lambda: not Path(f"/proc/{pid}").exists())
        with recording(cluster, tmp_path / "trace", "--no-sql"):
            client = pool.submit(psycopg.connect, cluster.dsn(), dbname="shop", application_name="webshop")
            time.sleep(2)
            holder.execute("ROLLBACK")
            client.result().close()
    incident = max(report(tmp_path / "trace")["incidents"], key=lambda each: each["lost_s"])
    assert (incident["victims"][0]["application"], incident["holder"]["name"]) == ("webshop", "rename")
