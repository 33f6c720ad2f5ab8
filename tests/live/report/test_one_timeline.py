"""A real trace, the server's log and pgbench's output of one run, in one report."""

import gzip
import subprocess
import sys
from types import SimpleNamespace

import pytest

from ckpttrace.report.build import build_report
from ckpttrace.report.options import ReportOptions

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def run(module_bench):
    """Two recordings with a forced checkpoint each, and a checkpoint before, between and after them."""
    settings = {"log_timezone": "Asia/Kathmandu", "autovacuum": False}
    server = module_bench.cluster(module_bench.disk(), settings=settings)
    server.pgbench("-i", "-q")
    traces = [module_bench.path / name for name in ("first", "second")]
    commands = [server.command("pgbench", "-n", "-T3", "-P1", "-R100", server.dsn()), []]
    for trace, command in zip(traces, commands, strict=True):
        server.sql("CHECKPOINT", "UPDATE pgbench_tellers SET tbalance = 1")
        record = [sys.executable, "-m", "ckpttrace", "record", "-D", server.data_dir, "--force-checkpoint"]
        subprocess.run([*record, "-o", trace, *(["--", *command] if command else [])], check=True)
    server.sql("CHECKPOINT")
    return SimpleNamespace(traces=traces, log=server.log_file)


def test_each_checkpoint_is_listed_once_in_the_logs_zone(run):
    logged = build_report([run.log]).checkpoints
    report = build_report([run.traces[1], run.log, run.traces[0]])
    assert [each.source for each in report.checkpoints] == ["log", "trace", "log", "trace", "log"]
    assert [each.buffers for each in report.checkpoints] == [each.buffers for each in logged]
    assert [each.server.distance_bytes for each in report.checkpoints] == [
        each.server.distance_bytes for each in logged
    ]
    assert all(each.start.endswith("+05:45") for each in [*report.checkpoints, *report.recordings])
    assert [each.path for each in report.recordings] == list(map(str, run.traces))
    assert report.quality.events == sum(build_report([trace]).quality.events for trace in run.traces)


def test_the_benchmark_inside_a_trace_is_on_its_clock(run):
    report = build_report(run.traces[:1])
    (recording,) = report.recordings
    assert report.throughput.series.wall_clock
    assert recording.start_s - 1 < report.throughput.series.start_s[0] < recording.start_s + recording.seconds


def test_a_time_as_the_report_shows_it_selects_that_checkpoint(run):
    for inputs in (run.traces, [*run.traces, run.log]):
        last = [each for each in build_report(inputs).checkpoints if each.source == "trace"][-1]
        report = build_report(inputs, ReportOptions(since=last.start[:23]))
        assert (report.checkpoints[0].start_s, len(report.recordings)) == (last.start_s, 1)


def test_a_packed_trace_reads_the_same_and_cannot_be_counted_twice(run, tmp_path):
    packed = tmp_path / "copy.gz"
    packed.write_bytes(gzip.compress(run.traces[0].read_bytes()))
    report = build_report([packed])
    assert report.checkpoints == build_report(run.traces[:1]).checkpoints
    assert report.recordings[0].path == str(packed)
    assert build_report([run.traces[0], packed]).checkpoints == report.checkpoints
