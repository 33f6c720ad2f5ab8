"""Real pgbench and sysbench runs, against their own summaries and the server's row count."""

import re
import subprocess

import pytest

from ckpttrace.throughput.measure import measure_throughput
from tests.support.benchmarks import read, read_files

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def server(module_bench):
    cluster = module_bench.cluster(settings={"fsync": False})
    cluster.pgbench("-i", "-q")
    return cluster


def run(server, prefix, *options):
    printed = server.pgbench("-N", "-c4", "-j2", "-T3", "-P1", "-l", f"--log-prefix={prefix}", *options)
    logs = sorted(server.home.glob(f"{prefix}.*"))
    assert len(logs) == 2
    return printed, logs, server.value("SELECT count(*) FROM pgbench_history")


def total(series):
    return (series.rows["tps"] * (series.rows["end"] - series.rows["start"])).sum()


def test_the_transaction_log_holds_what_the_server_committed(server):
    printed, logs, committed = run(server, "whole", "--progress-timestamp")
    series, reports = read_files(logs), read(printed)
    assert total(series) == committed == reports.summary.transactions
    assert series.sampling_rate == 1
    assert reports.wall_clock
    assert reports.rows["tps"].tolist() == [float(tps) for tps in re.findall(r"s, (\S+) tps", printed)]
    assert series.first_s - 2 < reports.first_s < series.last_s


def test_a_rate_limited_log_counts_skips_as_pgbench_does(server):
    printed, logs, committed = run(server, "limited", "-R50000", "-L5")
    series = read_files(logs)
    assert total(series) == committed
    assert series.skipped == read(printed).summary.skipped > 0
    assert series.sampling_rate == 1


def test_the_sampling_rate_is_found(server):
    _, logs, committed = run(server, "sampled", "--sampling-rate=0.5")
    series = read_files(logs)
    assert total(series) / series.sampling_rate == pytest.approx(committed, abs=100)


def test_the_aggregate_log(server):
    _, logs, committed = run(server, "aggregate", "--aggregate-interval=1")
    series = read_files(logs)
    counts = [int(line.split()[1]) for log in logs for line in log.read_text().splitlines()]
    assert series.kind == "pgbench-aggregate"
    assert 0 < total(series) == sum(counts) <= committed


@pytest.mark.parametrize("hook", ["", "sysbench.hooks.report_intermediate = sysbench.report_csv"])
def test_sysbench(server, tmp_path, hook):
    script = tmp_path / "load.lua"
    script.write_text(f'require("oltp_write_only")\n{hook}\n')
    target = [f"--pgsql-host={server.socket_dir}", f"--pgsql-port={server.port}", "--pgsql-db=postgres"]
    command = ["sysbench", script, "--db-driver=pgsql", *target, f"--pgsql-user={server.user.pw_name}"]
    for step in (["cleanup"], ["prepare"], ["--time=3", "--report-interval=1", "run"]):
        printed = subprocess.run([*command, *step], capture_output=True, text=True, check=True).stdout
    found = measure_throughput(read(printed), [])
    pattern = r"^(\d+),\d,([\d.]+)," if hook else r"^\[ (\d+)s \] thds: \d tps: (\S+)"
    # On a busy machine two reports can round to the same second, and the later one then covers no time.
    reported = {int(at): float(tps) for at, tps in reversed(re.findall(pattern, printed, re.MULTILINE))}
    assert found.series.tps == [reported[at] for at in sorted(reported)] != [], printed
    assert found.reported_tps == float(re.search(r"transactions: +\d+ +\((\S+)", printed)[1])
    assert found.percentile == 95
