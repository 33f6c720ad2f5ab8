"""Partitions, indexes and TOAST tables roll up under the table that the catalog names."""

import pytest

from ckpttrace.report.anonymize.aliases import Aliases
from ckpttrace.report.build import build_report
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.tables import by_table

pytestmark = pytest.mark.live


def test_each_relation_counts_under_its_table(run, recorded, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    relations = build_report([recorded.trace]).checkpoints[0].relations
    tables = {each.name: each for each in by_table(relations)}
    parts = {name: sorted(str(relations[at].part) for at in each.relations) for name, each in tables.items()}
    assert parts["secret_schema.secret_root"] == ["index", "index", "partition", "partition"]
    assert parts["secret_schema.secret_table"] == ["None", "index", "index", "toast"]
    assert sum(each.pages for each in tables.values()) == sum(each.pages for each in relations)
    shown = run("report", recorded.trace, "--checkpoint", "1")
    assert "secret_schema.secret_root (2 partitions)" in shown
    assert "secret_leaf" not in shown.partition("Latency")[0]


def test_aliases_roll_up_alike(recorded):
    real, public = (
        by_table(build_report([recorded.trace], ReportOptions(aliases=aliases)).checkpoints[0].relations)
        for aliases in (None, Aliases())
    )
    assert sorted((e.pages, e.partitions) for e in real) == sorted((e.pages, e.partitions) for e in public)
