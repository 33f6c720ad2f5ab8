"""The bcc script and the recorder, on the same checkpoint at the same time."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import running
from tests.support.export import record
from tests.support.paths import TOP

pytestmark = pytest.mark.live

SCRIPT = TOP / "scripts" / "bcc_checkpoint.py"
RUN_PEER = SCRIPT.with_name("run-peer.sh")


@pytest.mark.parametrize(("filesystem", "flush_after"), [("ext4", 2), ("xfs", 0)])
def test_both_count_the_same(run, bench, tmp_path, filesystem, flush_after):
    if not any(Path("/usr/src").glob("linux-headers-*-common")):
        pytest.skip("needs python3-bpfcc and linux-headers-amd64")
    settings = {"checkpoint_flush_after": flush_after, "bgwriter_lru_maxpages": 0, "autovacuum": False}
    disk = bench.disk(filesystem, scheduler="mq-deadline")
    cluster = bench.cluster(disk, settings=settings | {"synchronous_commit": False})
    cluster.pgbench("-i", "-q", "-s2")
    cluster.sql("CHECKPOINT")
    cluster.pgbench("-N", "-t1500")
    # Small hints over a dense run merge once they queue up, as they do when the image is written in sync.
    cluster.sql("CREATE TABLE dense AS SELECT * FROM pgbench_accounts")
    image = Path("/sys/block", disk.name, "loop/backing_file").read_text().strip()
    subprocess.run(["chattr", "+S", image], check=True)
    command = [RUN_PEER, "--headers", SCRIPT, str(cluster.checkpointer_pid())]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running(command, **pipes) as script:
        said = ""
        while "Tracing" not in said:
            said += (line := script.stderr.readline())
            assert line, said
        record(cluster, tmp_path / "trace", "--force-checkpoint", "--checkpoints", "1")
        script.send_signal(signal.SIGINT)
        theirs = json.loads(script.communicate(timeout=60)[0])
    (checkpoint,) = run.json("report", tmp_path / "trace")["checkpoints"]
    ours = checkpoint["io"] | {
        "fsync_calls": checkpoint["sync_files"],
        "lost_events": checkpoint["lost_events"],
    }
    print(theirs)
    assert theirs["write_calls"] > 1000
    assert theirs == pytest.approx({key: ours[key] for key in theirs}, rel=1e-9)
