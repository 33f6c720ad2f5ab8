"""`query` and `export` have the waits and incidents that the report has."""

import json

import pytest

from ckpttrace.cli.main import main
from ckpttrace.report.build import build_report
from tests.support.export import read_perfetto
from tests.support.paths import TRACES

STALL = str(TRACES / "stall.data")


@pytest.fixture(scope="module")
def incident():
    (only,) = build_report([STALL]).incidents
    return only


def rows(capsys, sql, *options):
    assert main(["query", sql, "--json", STALL, *options]) == 0
    return [tuple(row.values()) for row in json.loads(capsys.readouterr().out)]


def test_the_samples_add_up_to_the_incident(capsys, incident):
    sql = """
        SELECT i.cause, holder_name, wait_type || ':' || wait_event, sum(w.duration_s)
        FROM incidents i JOIN process_waits w
            ON w.elapsed_s + w.duration_s / 2 - i.elapsed_s BETWEEN 0 AND i.duration_s
        WHERE held GROUP BY ALL ORDER BY 4 DESC"""
    assert rows(capsys, sql) == [
        ("dirty-backlog", "checkpoint 1", each.event, pytest.approx(each.seconds, rel=0.02))
        for each in incident.waits
    ]


def test_a_window_keeps_the_incidents_that_reach_into_it(capsys, incident):
    assert rows(capsys, "SELECT lost_s FROM incidents", "--since", "12s") == [(incident.lost_s,)]
    assert rows(capsys, "SELECT lost_s FROM incidents", "--until", "5s") == []


def test_perfetto_has_the_incident_and_one_slice_for_a_long_wait(tmp_path, incident):
    assert main(["export", STALL, "--format", "perfetto", "-o", str(tmp_path / "out")]) == 0
    tracks = read_perfetto((tmp_path / "out").read_bytes())
    ((name, start, end),) = tracks["Incidents", "incident"]
    assert (name, (end - start) / 1e9) == ("dirty-backlog", pytest.approx(incident.seconds))
    longest = max(tracks["Waits", "shop 219"], key=lambda each: each[2] - each[1])
    assert (longest[0], (longest[2] - longest[1]) / 1e9) == ("IO:WALSync", pytest.approx(2.7, abs=0.3))
