"""The worker of `top` and `watch` imports nothing once it has given up root, and keeps clusters apart."""

import json
import subprocess
import sys
import urllib.request
from contextlib import closing
from queue import SimpleQueue

import pytest

from ckpttrace.record.live.analyst import Analyst, Job
from ckpttrace.record.live.types import Thresholds
from ckpttrace.trace.blocks import make_block
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from tests.support.paths import TRACES

# In place of changing user, this reports every later import. As `nobody`, each could fail.
WORKER = """
import sys
from ckpttrace.record.live import worker

def report(event, details):
    if event == "import":
        print("late import of", details[0], file=sys.stderr)

worker.become = lambda user: sys.addaudithook(report)
worker.main()
"""
JOB = {
    "views": True,
    "thresholds": {"fsync_s": 0.001, "wal_flush_s": 0.001, "stall_s": 1},
    "listen": ["127.0.0.1", 0],
}


@pytest.mark.parametrize("name", ["format-1.data", "causes/dirty-backlog.planted.data"])
def test_nothing_is_imported_without_root(name, tmp_path):
    command = [sys.executable, "-c", WORKER, json.dumps(JOB)]
    with (
        (tmp_path / "errors").open("wb") as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors) as worker,
    ):
        port = json.loads(worker.stdout.readline())["port"]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for headers in ({}, {"Accept": "application/openmetrics-text", "Accept-Encoding": "gzip"}):
            request = urllib.request.Request(f"http://127.0.0.1:{port}/metrics", headers=headers)
            with direct.open(request) as answer:
                assert answer.read()
        output, _ = worker.communicate((TRACES / name).read_bytes())
    assert (worker.returncode, (tmp_path / "errors").read_text()) == (0, "")
    assert json.loads(output.splitlines()[-1])["view"]["recent"]


def test_one_clusters_damaged_stream_ends_only_its_own_analysis():
    blocks, messages = Trace.open(TRACES / "stall.data").blocks, SimpleQueue()
    limits = Thresholds(fsync_s=1, wal_flush_s=None, stall_s=None)
    with closing(Analyst(Job(several=True, thresholds=limits), messages.put, messages.put)) as analyst:

        def replay(cluster):
            for block in blocks:
                analyst.feed(block, cluster)
            while (message := messages.get(timeout=60)).cluster != cluster:
                pass
            return message.triggers[0].name

        for cluster in ("bad", "good"):
            analyst.tell({}, cluster)
        for block in (blocks[0], *(make_block(kind, b"", 1, 0, 0) for kind in (Kind.CALL, Kind.SAMPLE))):
            analyst.feed(block, "bad")
        failure = messages.get(timeout=60)
        assert (failure.cluster, "lacks the column" in failure.error) == ("bad", True)
        assert replay("good") == "slow-fsync"
        analyst.reset("bad")
        assert replay("bad") == "slow-fsync"
