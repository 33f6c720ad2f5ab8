"""`ckpttrace watch --all` on real servers, in a pid namespace that holds no others."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from ckpttrace.record.processes import family
from ckpttrace.trace.reader import Trace
from tests.live.record.node import CONTAINED, MOUNT, Node
from tests.support.commands import child_running, descriptors, until
from tests.support.paths import TOP

pytestmark = pytest.mark.live
QUIET = ("--slow-fsync", "off", "--slow-wal-flush", "off", "--stall", "off")


def soon(condition):
    return until(condition, every_s=0.2)


def labels(watch):
    return set(re.findall(r'cluster="([^"]*)"', watch.scrape()))


def recorder_of(watch, server):
    """It is given the server's pid in the node's namespace."""
    depth = len(namespace_pids("self"))
    argument = f"\0-p\0{namespace_pids(server.pid)[depth]}\0"
    return child_running(watch.pid, argument).pid


def namespace_pids(pid):
    return re.search("NSpid:(.*)", Path(f"/proc/{pid}/status").read_text())[1].split()


def checkpoints(watch, label):
    return watch.metric("checkpoints_total", cluster=label, cause="requested")


def checkpoint(watch, server, label):
    """Make one, and wait until it is counted."""
    soon(lambda: watch.metric("server_up", cluster=label) == 1)
    before = checkpoints(watch, label)
    server.sql("CHECKPOINT")
    soon(lambda: checkpoints(watch, label) == before + 1)


def test_clusters_come_restart_fail_and_go(bench, bindir):
    folder = bench.path / "traces"
    host, pod = f"{MOUNT}/main", f"shop/db-0:{CONTAINED}"
    options = ("-o", folder, "--after", "1ms", "--forget-after", "15", *QUIET)
    with Node(bench, bindir) as node, node.watch(*options, env={"PGHOST": "/nonexistent"}) as watch:
        soon(lambda: "no cluster has been found yet" in watch.said)
        assert (watch.metric("clusters"), labels(watch)) == (0, set())
        idle = len(family(watch.pid)), len(descriptors(watch.pid))

        node.start("lab", scratch=True)
        main, first = node.start("main"), node.start("first", hostname="db-0", namespace="shop")
        checkpoint(watch, first, pod)
        soon(lambda: watch.metric("recording") == 2)
        assert (labels(watch), checkpoints(watch, host)) == ({host, pod}, 0)

        # One recorder dies. The other cluster goes on, and this one is taken up again with its counters.
        os.kill(recorder_of(watch, first), signal.SIGKILL)
        soon(lambda: watch.metric("recording_failures_total", cluster=pod) == 1)
        assert f"[{pod}] warning: not recorded, trying again in 0:02: the recorder was ended" in watch.said
        assert (watch.metric("recording", cluster=pod), watch.metric("server_up", cluster=pod)) == (0, None)
        main.stop()
        soon(lambda: watch.metric("server_up", cluster=host) == 0)
        main = node.start("main")
        soon(lambda: f"[{host}] the server is up again" in watch.said)
        checkpoint(watch, main, host)
        checkpoint(watch, first, pod)
        assert watch.metric("checkpoints_total", cluster=host, cause="shutdown") == 1
        assert (checkpoints(watch, pod), watch.metric("recording_failures_total")) == (2, 1)

        os.kill(watch.pid, signal.SIGUSR1)
        soon(lambda: watch.metric("traces_saved_total") == 2)
        traces = {path.parent.name.partition("@")[0]: Trace.open(path) for path in folder.glob("*/*.data")}
        assert set(traces) == {"mnt-main", "shop-db-0-srv-data"}
        assert all(trace.notes("sql") and not trace.truncated for trace in traces.values())

        text = watch.scrape()
        lint = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
        assert (lint.returncode, lint.stderr) == (0, "")
        documented = (TOP / "docs/watch.md").read_text()
        assert [n for n in re.findall(r"# TYPE ckpttrace_(\w+)", text) if f"`{n}" not in documented] == []

        main.stop()
        first.stop()
        soon(lambda: not labels(watch))
        soon(lambda: (len(family(watch.pid)), len(descriptors(watch.pid))) == idle)
        assert watch.finish(signal.SIGTERM) == 0


@pytest.mark.lengthy
def test_namesakes_a_limit_and_a_pod_with_a_new_volume(bench, bindir):
    options = ("-o", bench.path / "traces", "--max-clusters", "2", "--forget-after", "6", *QUIET)
    pod = f"db-0:{CONTAINED}"
    with Node(bench, bindir) as node:
        old = node.start("old", hostname="db-0")
        twins = [node.start(name, hostname="twin") for name in ("one", "two")]
        with node.watch(*options) as watch:
            soon(lambda: watch.metric("recording") == 2 and "--max-clusters is 2" in watch.said)
            named = labels(watch) - {pod}
            assert [label.partition("#")[0] for label in named] == [f"twin:{CONTAINED}"] * 2
            checkpoint(watch, old, pod)
            old.stop()
            new = node.start("new", hostname="db-0")
            soon(lambda: watch.said.count(f"[{pod}] watching") == 2)
            checkpoint(watch, new, pod)
            assert (checkpoints(watch, pod), watch.metric("recording_failures_total")) == (2, 0)
            twins[0].stop()
            soon(lambda: watch.metric("clusters") == watch.metric("recording") == 2)
            assert labels(watch) < {pod, *named}


@pytest.mark.lengthy
@pytest.mark.parametrize("lacking", ["-sys_ptrace", "-fowner", "-dac_read_search,-dac_override"])
def test_a_server_that_it_may_not_look_into_is_reported(lacking, bench, bindir):
    with Node(bench, bindir) as node:
        node.start("main")
        with node.watch(
            "-o", bench.path / "traces", prefix=["setpriv", f"--bounding-set={lacking}"]
        ) as watch:
            soon(lambda: "no cluster has been found yet" in watch.said)
    assert watch.said.count("may be a server, but its directory cannot be read") == 1
