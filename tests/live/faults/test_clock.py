"""The wall clock is set in the middle of checkpoints. That is global, so it is done in a guest."""

import pytest

from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import Guest, GuestDisk
from ckpttrace.record.preflight import find_recorder
from tests.support.accuracy import logged, make_table, report
from tests.support.faults import PACED

pytestmark = [pytest.mark.live, pytest.mark.lengthy]

# The checkpointer is held while the clock is set, since a leap would make it hurry to its end.
SCRIPT = r"""
set -e
recorder=$1 bin=$2 data=/run/disks/data/cluster
as="setpriv --reuid $3 --regid $3 --init-groups"
sql() { $as $bin/psql -h /tmp -d postgres -U postgres -Atqc "$1" 2>/dev/null; }
$as $bin/pg_ctl -s -w -t 200 -D $data -l /tmp/log -o "-k /tmp" start
checkpointer=$(sql "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
mkfifo /run/said
$recorder -p $(head -1 $data/postmaster.pid) -o trace 2>/run/said &
running=$!
read -r said </run/said
echo "$said"
for step in 3600 -3600; do
    sql "UPDATE t SET n = n + 1"
    cut -d' ' -f1 /proc/uptime >>uptimes
    sql "SELECT pg_backup_start('test', false)" >/dev/null &
    until tail -1 /tmp/log | grep -q "starting: force wait"; do sleep 0.1; done
    sleep 1
    kill -STOP $checkpointer
    date -s @$(($(date +%s) + step)) >/dev/null
    sleep 1.5
    kill -CONT $checkpointer
    sql CHECKPOINT
    wait $!
    cut -d' ' -f1 /proc/uptime >>uptimes
done
kill $running
wait $running
cp /tmp/log log
"""


@pytest.mark.supports(
    "Faults", "A step of the wall clock", note="Durations stay right, unlike the log's, and the report warns."
)
def test_a_step_forward_and_one_back(bench, tmp_path):
    (bench.path / "disk").mkdir()
    with ScratchCluster(bench.path / "disk/cluster", settings=PACED | {"shared_buffers": "16MB"}) as cluster:
        make_table(cluster, "t", 300)
        cluster.stop()
    guest = Guest(
        kernel="5.10", memory_mb=1024, disks=(GuestDisk("data", 512, contents=bench.path / "disk"),)
    )
    command = ["bash", "-c", SCRIPT, "-", find_recorder(), str(cluster.bindir), cluster.user.pw_name]
    result = run_in_guest(guest, command, shared=tmp_path, timeout_s=220)
    assert result.status == 0 and "recording" in result.output, result.output
    found = report(tmp_path / "trace")

    lines = logged((tmp_path / "log").read_text())
    uptimes = [float(word) for word in (tmp_path / "uptimes").read_text().split()]
    stepped = found["checkpoints"][::2]
    assert (lines[0]["write_s"] // 100, lines[2]["write_s"]) == (36, 0)
    for checkpoint, began, ended in zip(stepped, uptimes[::2], uptimes[1::2], strict=True):
        assert 2.5 < checkpoint["write_s"] < ended - began
    for checkpoint, line in zip(found["checkpoints"], lines, strict=True):
        assert (checkpoint["buffers"], checkpoint["agrees_with_server"]) == (line["buffers"], True)
        assert checkpoint["server"]["write_s"] == pytest.approx(line["write_s"], abs=0.002)
    assert any("wall clock moved" in warning for warning in found["quality"]["warnings"])
