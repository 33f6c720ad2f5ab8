"""What is read from the server's memory in each major version, against pg_stat_activity."""

import pytest

from tests.matrix.versions import builds
from tests.support.accuracy import recording, report
from tests.support.waits import assert_lock_queue, lock_queue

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
