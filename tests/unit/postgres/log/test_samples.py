"""Public logs, against values that were computed without ckpttrace."""

import json
from collections import Counter

import pytest

from ckpttrace.errors import Problem
from ckpttrace.report.build import build_report
from ckpttrace.report.options import ReportOptions
from ckpttrace.throughput.formats.series import Options
from tests.support.paths import SAMPLES

if not SAMPLES.is_dir():
    pytest.skip("the public samples are not part of the repository", allow_module_level=True)
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


@pytest.mark.parametrize("name", [name for name, values in EXPECTED.items() if values["kind"] == "pglog"])
def test_every_value(name):
    report = build_report([SAMPLES / name])
    done = [each for each in report.checkpoints if each.complete]
    causes = Counter(" ".join(each.causes) for each in report.checkpoints if each.causes)
    slowest = max((s for each in done for s in each.slowest_syncs), key=lambda s: s.seconds, default=None)
    found = {
        "kind": "pglog",
        "checkpoints": sum(each.kind == "checkpoint" for each in done),
        "restartpoints": sum(each.kind == "restartpoint" for each in done),
        "starts": causes.total(),
        "causes": causes,
        "total_buffers": sum(each.buffers for each in done),
        "max_sync_s": max(each.sync_s for each in done),
        "slru_buffers": sum(each.server.slru_buffers or 0 for each in done),
        "too_frequent_warnings": report.log.too_frequent,
        "file_sync_lines": report.log.file_syncs,
        "slowest_file": slowest and slowest.path,
        "slowest_file_ms": slowest and round(slowest.seconds * 1000, 3),
    }
    assert {key: found[key] for key in EXPECTED[name]} == EXPECTED[name]
    assert report.quality.warnings == []
    assert all(each.start_s for each in report.checkpoints)


def test_four_destinations_of_one_run_are_one_run():
    together = build_report(sorted(SAMPLES.glob("pglog/pg17-run.*")))
    assert together.checkpoints == build_report([SAMPLES / "pglog/pg17-run.stderr.log"]).checkpoints
    assert together.log.too_frequent == 1


@pytest.mark.parametrize("run", ["aggregate-2016", "pertx-sampled", "pertx-rate-limited"])
def test_a_log_in_local_time_lines_up_with_its_benchmark(run):
    report = build_report([SAMPLES / "pgbench" / run])
    phases = {phase.phase: phase.seconds for phase in report.throughput.phases}
    assert phases["write"] > 60
    assert phases["checkpoint"] + phases.get("outside", 0) > 0.8 * report.throughput.seconds


def reported_case(number, **options):
    return build_report(list(SAMPLES.glob(f"reports/{number:02}-*")), ReportOptions(**options))


@pytest.mark.parametrize(
    ("number", "complete", "failed", "buffers", "cause"),
    [
        (1, 3, 0, 57_455, "dirty-backlog"),
        (2, 2, 0, 371_224, "dirty-backlog"),
        (3, 1, 0, 4_630, None),
        (7, 1, 0, 4_102, "many-files"),
        (8, 1, 1, 1_830, "storage-error"),
        (9, 0, 0, 0, "storage-error"),
        (10, 1, 2, 2_210, "storage-error"),
        (25, 3, 0, 9_225, "frequent-checkpoints"),
    ],
)
def test_logs_as_people_report_them(number, complete, failed, buffers, cause):
    report = reported_case(number)
    assert [each.partial for each in report.checkpoints] == [[]] * complete + [["abandoned"]] * failed
    assert sum(each.buffers or 0 for each in report.checkpoints) == buffers
    assert [each.cause for each in report.findings] == [cause] * bool(cause)


def test_the_details_of_those_reports():
    assert [each.server.distance_bytes for each in reported_case(2).checkpoints] == [None, None]
    (shortened,) = reported_case(7).checkpoints
    assert (shortened.sync_files, shortened.longest_sync_s) == (1_084_316, None)
    assert reported_case(25).log.too_frequent == 2


def test_six_summaries_are_six_runs():
    with pytest.raises(Problem, match="holds 6 benchmark runs"):
        reported_case(15)
    rates = [reported_case(15, bench=Options(run=run)).throughput.mean_tps for run in range(1, 7)]
    assert rates == pytest.approx([6120.4, 5874.9, 6093.6, 7011.3, 7048.7, 6987.1], abs=0.06)
