"""The systemd unit, the alert rules and the dashboard, checked by the programs that will read them."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlencode

import pytest

from ckpttrace.cli.main import build_parser
from tests.live.record.node import CONTAINED, MOUNT, Node
from tests.support.commands import Watching, frozen, load, until
from tests.support.paths import TOP
from tests.support.prometheus import ALERTS, prometheus

pytestmark = pytest.mark.live
UNIT = TOP / "scripts/deploy/ckpttrace-watch.service"
DASHBOARD = TOP / "scripts/deploy/dashboard.json"


def test_the_alert_rules_fire_on_a_sick_server_only():
    tests = Path(__file__).with_name("alerts_test.yml")
    done = subprocess.run(["promtool", "test", "rules", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_systemd_accepts_the_unit_and_watch_accepts_its_options(tmp_path):
    program, *words = shlex.split(re.search("^ExecStart=(.*)", UNIT.read_text(), re.MULTILINE)[1])
    assert build_parser("watch").parse_args(words[:-1]).output == "/var/lib/ckpttrace"
    # systemd wants the programs to exist.
    text = UNIT.read_text().replace(program, sys.executable).replace("/bin/kill", shutil.which("true"))
    (tmp_path / UNIT.name).write_text(text)
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / UNIT.name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert UNIT.name not in done.stderr


def test_every_query_of_the_dashboard_finds_data(bench, bindir, tmp_path):
    dashboard = json.loads(DASHBOARD.read_text())
    queries = {target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())}
    host, pod = f"{MOUNT}/main", f"shop/db-0:{CONTAINED}"
    with Node(bench, bindir) as node:
        main, other = node.start("main"), node.start("other", hostname="db-0", namespace="shop")
        with (
            node.watch("-o", bench.path / "all") as every,
            Watching("-p", main.pid, "-o", bench.path / "one") as one,
            prometheus(tmp_path, every.address, one.address) as api,
        ):

            def found(query, instance=".*", cluster=".*"):
                """The clusters that `query` has had a number for, with None for the watch without --all."""
                for name, value in {
                    "instance": instance,
                    "cluster": cluster,
                    "__rate_interval": "1m",
                }.items():
                    query = query.replace(f"${name}", value)
                rows = api("query?" + urlencode({"query": f"count_over_time((({query}) >= 0)[2m:1s])"}))
                return {row["metric"].get("cluster") for row in rows["result"]}

            until(lambda: found("ckpttrace_stalled_seconds_total") == {host, pod, None}, every_s=0.2)
            os.kill(every.pid, signal.SIGUSR1)
            one.process.send_signal(signal.SIGUSR1)
            # A checkpoint waits for the frozen disk, and so do the clients.
            main.pgbench("-i")
            with load(main.cluster, "-R100"):
                until(lambda: one.metric("latency_seconds_count", operation="wal_flush") > 200, every_s=0.2)
                with frozen(node.disk):
                    checkpoint = threading.Thread(target=main.sql, args=["CHECKPOINT"])
                    checkpoint.start()
                    until(lambda: found("ckpttrace_checkpoint_in_phase == 1") >= {host, None}, every_s=0.2)
                    until(lambda: found("ckpttrace_stalled_seconds_total > 0") >= {host, None}, every_s=0.2)
                checkpoint.join()
            other.sql("CHECKPOINT")

            for query in queries:
                wanted = {host} if "ckpttrace_recording" in query else {host, None}
                until(lambda: found(query) >= wanted, every_s=0.2)  # noqa: B023
                assert found(query, every.address, host) == {host}, query
            for variable in dashboard["templating"]["list"][1:]:
                series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
                values = api(
                    f"label/{label}/values?" + urlencode({"match[]": series.replace("$instance", ".*")})
                )
                assert (
                    set(values) == {"cluster": {host, pod}, "instance": {every.address, one.address}}[label]
                )
            assert {rule["health"] for rule in api("rules")["groups"][0]["rules"]} == {"ok"}
            for name in re.findall(r"ckpttrace_\w+", ALERTS.read_text()):
                assert found(name) >= {host, pod}, name
