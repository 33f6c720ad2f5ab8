"""The whole recorder under sanitizers, through load, losses, a crash and bad commands."""

import json
import os
import signal
import subprocess

import pytest

from ckpttrace.trace.reader import Trace
from tests.support.accuracy import assert_as_logged, logged, make_table, report
from tests.support.commands import load, until
from tests.support.faults import PACED, paced_checkpoint, recovering
from tests.support.paths import TOP

pytestmark = [pytest.mark.live, pytest.mark.supports("Faults", "The recorder under sanitizers")]
COMMANDS = (
    b'note {"type": "remark", "text": "kept"}\nnote \xff\x00\n\nstop \nnote ' + b"x" * (3 << 20) + b"\n"
)


@pytest.mark.parametrize("checks", ["address,undefined", pytest.param("thread", marks=pytest.mark.lengthy)])
def test_no_sanitizer_has_anything_to_say(checks, bench, disk, tmp_path):
    recorder = tmp_path / "ckpttrace-recorder"
    flags = f"-O1 -g -fsanitize={checks} -fno-sanitize-recover=all -Wno-tsan"
    variables = [f"RECORDER_OUT={tmp_path}", f"RECORDER_CFLAGS={flags}", "RECORDER_LDFLAGS="]
    subprocess.run(["make", "-s", "-j2", "-C", TOP, *variables, recorder], check=True)
    cluster = bench.cluster(disk, settings=PACED | {"checkpoint_flush_after": 1})
    cluster.pgbench("-i", "-q")
    status, sink = os.pipe()
    # ThreadSanitizer cannot lay out its memory under a newer kernel's address randomisation.
    command = ["setarch", "-R", recorder, "-p", cluster.pid, "-o", tmp_path / "trace", "--control"]
    command += ["--status-fd", sink, "--ring-size", 1 << 18]
    pipes = {"stdin": subprocess.PIPE, "stderr": (tmp_path / "said").open("w"), "pass_fds": [sink]}
    with subprocess.Popen(list(map(str, command)), **pipes) as running, open(status) as lines:
        os.close(sink)
        assert json.loads(lines.readline())["event"] == "ready", (tmp_path / "said").read_text()
        running.stdin.write(COMMANDS)
        running.stdin.flush()
        with load(cluster, "-c2"):
            until(lambda: cluster.value("SELECT count(*) > 500 FROM pgbench_history"))
            running.send_signal(signal.SIGSTOP)
            make_table(cluster, "t", 2000)
            cluster.sql("CHECKPOINT")
            running.send_signal(signal.SIGCONT)
        cluster.sql("UPDATE t SET n = 1 WHERE id < 200")
        with recovering(cluster), paced_checkpoint(cluster) as checkpointer:
            os.kill(checkpointer, signal.SIGKILL)
        cluster.sql(f"CREATE TABLESPACE extra LOCATION '{cluster.make_directory(disk.path / 'space')}'")
        until(lambda: len(Trace.open(tmp_path / "trace").snapshots[-1].roots) == 3)
        cluster.sql("CHECKPOINT")
        running.stdin.close()
        lines.read()

    assert ((tmp_path / "said").read_text(), running.returncode) == ("", 0)
    found = report(tmp_path / "trace")
    assert found["quality"]["lost_events"] > 0 and "kept" in found["recordings"][0]["notes"]
    assert_as_logged(found["checkpoints"][-1], logged(cluster.log())[-1])
