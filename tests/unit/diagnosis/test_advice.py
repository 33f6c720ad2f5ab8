"""What `advise` proposes, from real traces and from logs."""

import json

import jsonschema
import pytest

from ckpttrace.cli.main import main
from ckpttrace.report.build import build_advice, build_report
from ckpttrace.report.json_output import advice_schema
from ckpttrace.report.options import ReportOptions
from tests.support import logs
from tests.support.paths import SAMPLES, TRACES

CAUSES = TRACES / "causes"


def advised(*paths):
    return build_advice(paths, ReportOptions())


def log_of(tmp_path, flags, every_s, count=20, **figures):
    path = tmp_path / "postgresql.log"
    lines = (
        logs.checkpoint(logs.after(n * every_s), flags, write=9, total=10, **figures) for n in range(count)
    )
    path.write_text("".join(lines))
    return path


@pytest.mark.parametrize(
    ("cause", "command"),
    [
        ("dirty-backlog", "ALTER SYSTEM SET checkpoint_flush_after = '256kB';"),
        ("flush-overhead", "ALTER SYSTEM SET checkpoint_flush_after = '256kB';"),
        ("frequent-checkpoints", "ALTER SYSTEM SET max_wal_size = '3GB';"),
        ("full-page-writes", "ALTER SYSTEM SET wal_compression = 'lz4';"),
        ("dirty-throttling", "sysctl -w vm.dirty_bytes=202375168"),
    ],
)
def test_the_first_proposal_is_the_cure_that_the_finding_gives(cause, command):
    first = advised(CAUSES / f"{cause}.planted.data").proposals[0]
    assert first.command == command
    finding = build_report([CAUSES / f"{cause}.planted.data"]).findings[0]
    assert finding.advice.startswith(f"Set {first.setting} (now {first.current}) to {first.proposed}.")
    assert first.setting not in [each.setting for each in advised(CAUSES / f"{cause}.advised.data").proposals]


def test_the_predicted_requests_are_those_of_the_run_that_took_the_advice():
    (cured,) = build_report([CAUSES / "dirty-backlog.advised.data"]).checkpoints
    price = advised(CAUSES / "dirty-backlog.planted.data").proposals[0].price
    assert int(price.split("would have made ")[1].split()[0]) == pytest.approx(cured.io.requests, rel=0.1)


def test_a_finding_that_no_setting_cures_is_not_called_fine(capsys):
    assert main(["advise", str(CAUSES / "noisy-neighbour.planted.data")]) == 0
    said = capsys.readouterr().out
    assert "noisy-neighbour" in said and "Change nothing" not in said and "record --checkpoints" in said


def test_a_log_gives_ranges_and_enough_wal_for_the_timer(tmp_path):
    advice = advised(log_of(tmp_path, "wal", 30, buffers=10_000, distance=500 << 10))
    once, twice = advice.intervals[:2]
    assert (once.buffers, once.wal_bytes, once.page_images) == (10_000, 500 << 20, None)
    assert (twice.buffers, twice.wal_bytes, twice.extrapolated) == (None, None, True)
    assert (twice.low.wal_bytes, twice.high.wal_bytes) == ((1000 << 20) - 10_000 * 8192, 1000 << 20)
    # Ten cycles of 500 MB, times 1.9 for the checkpoint in progress and 1.25 to spare.
    assert [(each.setting, each.proposed) for each in advice.proposals] == [("max_wal_size", "12GB")]


def test_a_calm_log_needs_no_change(tmp_path, capsys):
    assert main(["advise", str(log_of(tmp_path, "time", 300))]) == 0
    assert "Change nothing" in capsys.readouterr().out


@pytest.mark.parametrize(
    "trace", sorted([*TRACES.glob("*.data"), *TRACES.glob("causes/*.data")]), ids=lambda path: path.stem
)
def test_every_trace_gives_json_that_follows_the_schema(trace, capsys):
    assert main(["advise", "--json", str(trace)]) == 0
    advice = json.loads(capsys.readouterr().out)
    jsonschema.validate(advice, advice_schema())
    assert advice["intervals"] or advice["limits"]
    for each in advice["intervals"]:
        assert bool(each["low"]) == each["extrapolated"]
        if each["low"] and each["buffers"]:
            assert each["low"]["buffers"] <= each["buffers"] <= each["high"]["buffers"]


@pytest.mark.parametrize("count", range(1, 7))
@pytest.mark.parametrize("flags", ["time", "wal", "immediate force wait"])
def test_a_log_of_any_length_gives_advice(tmp_path, flags, count):
    advice = advised(log_of(tmp_path, flags, 300, count, distance=1 << 10))
    assert [each.wal_bytes for each in advice.intervals] == [1 << 20, None, None, None] * (count > 1)


@pytest.mark.parametrize("log", sorted(SAMPLES.glob("pglog/*.log")), ids=lambda path: path.stem)
def test_every_public_log_gives_advice_or_a_limit(log):
    advice = advised(log)
    assert advice.intervals or advice.limits


def test_wal_cycles_near_an_unknown_timeout_are_not_called_fine(tmp_path, capsys):
    assert main(["advise", str(log_of(tmp_path, "wal", 280, distance=500 << 10))]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "cannot tell" in said and "checkpoint_timeout is taken to be" in said


def test_traces_from_before_and_after_a_change_are_refused(capsys):
    assert main(["advise", *map(str, CAUSES.glob("frequent-checkpoints.*"))]) == 2
    assert "max_wal_size" in capsys.readouterr().err
