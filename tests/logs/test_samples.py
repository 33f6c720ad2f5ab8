"""Public logs, against values that were computed without ckpttrace."""

import json
from collections import Counter
from pathlib import Path

import pytest

from ckpttrace.assemble import build_report

SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "samples"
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
