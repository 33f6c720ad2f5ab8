"""Recorded runs of the cause-* experiments. scripts/bench/causes.py --fixtures makes them."""

import functools
import io
import json
from dataclasses import replace

import jsonschema
import pytest

from ckpttrace.diagnosis.diagnose import diagnose
from ckpttrace.diagnosis.rules import CAUSES
from ckpttrace.lab import experiment
from ckpttrace.report.anonymize.aliases import Aliases
from ckpttrace.report.build import build_report
from ckpttrace.report.json_output import report_schema, to_json
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.terminal.console import make_console
from ckpttrace.report.terminal.page import print_report
from ckpttrace.trace.reader import Trace
from tests.support.made_up_server import observe
from tests.support.paths import TOP, TRACES

PLANTED = TRACES / "causes"
# The lab's drawn scenarios plant the other two.
WITH_EXPERIMENT = [cause for cause in CAUSES if cause not in ("waiting-for-checkpoint", "unexplained")]
every_cause = pytest.mark.parametrize("cause", WITH_EXPERIMENT)


@functools.cache
def report(cause, variant="planted"):
    return build_report([PLANTED / f"{cause}.{variant}.data"])


def shown(report):
    console = make_console(file=io.StringIO(), width=80)
    print_report(report, console=console)
    return console.file.getvalue().splitlines()


@every_cause
def test_the_planted_cause_ranks_first_and_opens_the_report(cause):
    first = report(cause).findings[0]
    assert (first.cause, first.effect_of) == (cause, None)
    assert first.evidence and first.figures and first.advice
    lines = shown(report(cause))
    assert lines[0].startswith("Verdict: trouble")
    assert next(line.split()[1] for line in lines if line.startswith("  Cause ")) == cause
    assert max(map(len, lines)) <= 80
    assert len(lines) <= 60
    jsonschema.validate(json.loads(to_json(report(cause))), report_schema())


@every_cause
def test_with_the_advice_followed_there_is_no_finding(cause):
    assert report(cause, "advised").findings == []
    assert shown(report(cause, "advised"))[1].startswith("No finding")


@every_cause
def test_each_cause_has_its_experiment(cause):
    variants = experiment.load(experiment.locate(f"cause-{cause}")).variants
    assert [variant.name for variant in variants] == ["planted", "advised"]


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_has_its_section(cause):
    assert f"### {cause}\n" in (TOP / "docs/causes.md").read_text()


@every_cause
def test_the_parts_of_each_slow_call_add_up(cause):
    for call in report(cause).recordings[0].waits.slow_calls:
        assert sum(part.seconds for part in call.parts) == pytest.approx(call.seconds)


def test_the_slow_fsync_of_a_backlog_waited_for_its_own_data():
    found = report("dirty-backlog")
    call = next(call for call in found.recordings[0].waits.slow_calls if call.call == "fsync")
    assert (call.name, call.parts[0].part) == ("public.bulk", "own-data")
    assert call.seconds == pytest.approx(found.checkpoints[0].server.longest_sync_s, rel=0.05)
    # The modelled disk takes 12 MB a second.
    assert call.own_bytes / call.parts[0].seconds == pytest.approx(12 << 20, rel=0.15)
    assert "checkpoint_flush_after (now 0)" in found.findings[0].advice


def test_the_limits_that_were_set_are_the_ones_found():
    assert report("device-limit").findings[0].figures["quota_per_s"] == 200
    ceiling = next(each for each in report("flush-overhead").findings if each.cause == "device-limit")
    assert ceiling.figures["ceiling_requests_per_s"] == pytest.approx(120, rel=0.03)


def test_the_neighbour_is_named_unless_the_report_is_anonymous():
    assert report("noisy-neighbour").findings[0].processes == ["dd"]
    hidden = build_report(
        [PLANTED / "noisy-neighbour.planted.data"], ReportOptions(aliases=Aliases())
    ).findings[0]
    assert hidden.cause == "noisy-neighbour"
    assert "dd" not in f"{hidden.summary} {hidden.evidence} {hidden.advice}".replace(",", " ").split()


@pytest.mark.parametrize("cause", ["flush-overhead", "hint-bits"])
def test_a_cost_that_needs_a_second_run_is_only_possible_without_one(cause):
    assert report(cause).findings[0].confidence == "possible"


@pytest.mark.parametrize(("flushes_per_s", "causes"), [(30, ["hint-bits"]), (41, [])])
def test_commits_that_are_flushed_promptly_are_not_called_late(flushes_per_s, causes):
    seen = observe(Trace.open(PLANTED / "hint-bits.planted.data"))
    seen = replace(seen, calls=replace(seen.calls, flushes=flushes_per_s * seen.samples.seconds))
    assert [each.cause for each in diagnose(report("hint-bits"), [seen]).findings] == causes


def test_a_second_run_makes_flush_overhead_likely():
    (first, *_) = build_report(sorted(PLANTED.glob("flush-overhead.*"))).findings
    assert (first.cause, first.confidence) == ("flush-overhead", "likely")
    assert "checkpoint_flush_after = 256kB" in first.evidence[-1]


def test_a_window_that_leaves_the_stall_out_has_no_finding():
    stall = report("not-checkpoint").findings[0].periods[0]
    assert (
        build_report([PLANTED / "not-checkpoint.planted.data"], ReportOptions(until=stall.start_s)).findings
        == []
    )


def test_a_recorded_flood_of_wal_names_its_session():
    # The lab's scenario 61, in which the session `etl` wrote WAL during these seconds.
    began_s, ended_s = 1798592031.58, 1798592037.22
    found = build_report([TRACES / "waits.data"])
    (incident,) = found.incidents
    assert (incident.holder.kind, incident.holder.name, incident.confidence) == ("session", "etl", "proven")
    assert began_s < incident.start_s < incident.start_s + incident.seconds < ended_s
    assert [victim.application for victim in incident.victims] == ["shop"]
    assert "ext4_sync_file" in incident.stack
    assert [(each.cause, each.effect_of) for each in found.findings] == [
        ("not-checkpoint", None),
        ("device-limit", "not-checkpoint"),
    ]
    jsonschema.validate(json.loads(to_json(found)), report_schema())


def test_an_anonymous_report_has_no_application_and_no_query_id():
    (named,) = build_report([TRACES / "waits.data"]).incidents
    hidden = build_report([TRACES / "waits.data"], ReportOptions(aliases=Aliases()))
    assert hidden.incidents[0].lost_s == named.lost_s
    for secret in ("etl", "shop", named.holder_query_id, named.victims[0].query_id):
        assert secret not in to_json(hidden)
