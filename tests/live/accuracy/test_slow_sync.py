"""An fsync that outlasts the recording, on a slow disk under Debian 12's own kernel."""

import pytest

from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import CloudVolume, Guest, GuestDisk
from ckpttrace.record.preflight import find_recorder
from tests.support.accuracy import QUIET, make_table, report, shown

pytestmark = pytest.mark.live

# The first recording ends inside the table's fsync, and the second begins inside it.
SCRIPT = r"""
set -e
recorder=$1 bin=$2 file=$4 data=/run/disks/data/cluster
as="setpriv --reuid $3 --regid $3 --init-groups"
$as $bin/pg_ctl -s -w -t 200 -D $data -l /tmp/log -o "-k /tmp" start
cat $data/$file >/dev/null
$as $bin/psql -h /tmp -d postgres -U postgres -qc "UPDATE t SET n = 1 WHERE id % 2 = 0"
mkfifo /run/said
for trace in first second; do
    $recorder -p $(head -1 $data/postmaster.pid) -o $trace 2>/run/said &
    running=$!
    read -r said </run/said
    echo "$said"
    if [ $trace = first ]; then
        $as $bin/psql -h /tmp -d postgres -U postgres -qc CHECKPOINT 2>/dev/null &
        checkpointer=$($as $bin/psql -h /tmp -d postgres -U postgres -Atc \
            "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
        until read -r call fd _ </proc/$checkpointer/syscall &&
            [ $call = 74 ] && [ /proc/$checkpointer/fd/$((fd)) -ef $data/$file ]; do sleep 0.1; done
    fi
    sleep 1
    kill $running
    wait $running
done
"""


def test_an_open_fsync_shows_as_at_least_with_its_file(bench, tmp_path):
    (bench.path / "disk").mkdir()
    settings = QUIET | {"checkpoint_flush_after": 0, "shared_buffers": "64MB", "full_page_writes": False}
    with ScratchCluster(bench.path / "disk/cluster", settings=settings) as cluster:
        make_table(cluster, "t", 5000)
        cluster.sql("VACUUM FREEZE t")
        file = cluster.value("SELECT pg_relation_filepath('t')")
        cluster.stop()
    # 2,500 separate pages at 60 requests a second take 40 s.
    slow = GuestDisk("data", 512, CloudVolume(iops=60, megabytes_per_s=100), contents=bench.path / "disk")
    command = ["bash", "-c", SCRIPT, "-", find_recorder(), str(cluster.bindir), cluster.user.pw_name, file]
    result = run_in_guest(Guest(kernel="6.1", memory_mb=1024, disks=(slow,)), command, shared=tmp_path)
    assert result.output.count("recording") == 2, result.output

    for name, missing in [("first", ["end-not-seen"]), ("second", ["start-not-seen", "end-not-seen"])]:
        found = report(tmp_path / name)
        (checkpoint,) = found["checkpoints"]
        slowest = checkpoint["slowest_syncs"][0]
        assert checkpoint["partial"] == missing
        assert (slowest["path"], slowest["returned"]) == (file, False)
        assert 0.9 <= slowest["seconds"] <= checkpoint["sync_s"]
        assert slowest["began_earlier"] == (name == "second")
        assert found["devices"][0]["agreement"] in ("exact", "within-edges")
        assert "at least" in shown(tmp_path / name) and file in shown(tmp_path / name)
    assert report(tmp_path / "first")["checkpoints"][0]["buffers"] >= 2500
