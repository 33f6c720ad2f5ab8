"""Real stalls on a slow disk, as tests/matrix/directories.py plants them."""

import pytest

from tests.support.accuracy import report, shown
from tests.support.directories import worst
from tests.support.paths import TRACES


def test_a_backup_holds_etcd_up():
    incident = worst(report(TRACES / "directories/etcd-neighbour.data"))
    assert (incident["cause"], incident["holder"]["name"]) == ("noisy-neighbour", "dd")
    assert incident["victims"][0]["longest_s"] == pytest.approx(4.6, abs=0.1)  # as etcd logged it


def test_redis_waits_for_the_child_that_saves_its_snapshot():
    incident = worst(report(TRACES / "directories/redis-snapshot.data"))
    assert (incident["cause"], incident["holder"]["pid"]) == ("dirty-backlog", 242)
    assert incident["chain"][0].startswith("fdatasync of appendonlydir/")
    said = shown(TRACES / "directories/redis-snapshot.data")
    assert "(pid 242, a child of 231) wrote to temp-242.rdb" in said and "sync_file_range" in said
