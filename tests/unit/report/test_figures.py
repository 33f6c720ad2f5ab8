"""The catalogue of figures, and everything that is made from it."""

import json
from dataclasses import replace

import pytest

from ckpttrace.report.compare.compare import compare
from ckpttrace.report.compare.pooling import mean
from ckpttrace.report.compare.terminal import show_comparison
from ckpttrace.report.figures import COMPARED, COUNT, FIGURES, LAYERS, Figure
from ckpttrace.report.html.comparison import comparison_page
from ckpttrace.report.html.report import report_page
from ckpttrace.report.json_output import comparison_schema, report_schema, to_json
from ckpttrace.report.terminal.page import print_report
from scripts.write_reference import CLOSING, DOCS, OPENING, schema_files, with_figures
from tests.support.made_up_reports import checkpoint, printed, report, runs, with_io, words

STALE = "run scripts/write_reference.py"


def test_the_published_schemas_are_current():
    for path, text in schema_files().items():
        assert path.read_text(encoding="utf-8") == text, STALE


def test_the_reference_page_is_current():
    page = (DOCS / "reference.md").read_text(encoding="utf-8")
    assert page == with_figures(page), STALE


def test_only_what_lies_between_the_markers_is_rewritten():
    page = with_figures(f"before\n{OPENING}stale\n{CLOSING}after\n")
    assert page.startswith(f"before\n{OPENING}")
    assert page.endswith(f"{CLOSING}after\n")
    assert "stale" not in page
    with pytest.raises(SystemExit, match="needs the line"):
        with_figures(f"before\n{OPENING}after\n")


def test_no_two_figures_share_a_key():
    assert len(FIGURES) == sum(map(len, LAYERS.values()))


def test_every_path_leads_to_a_field_of_the_report():
    types = report_schema()["$defs"]
    for figure in filter(lambda each: each.path, FIGURES.values()):
        fields = types["Report"]["properties"]
        for name in figure.path.replace("[]", "").split("."):
            assert name in fields, figure.key
            held = [each for key, each in types.items() if f'"#/$defs/{key}"' in json.dumps(fields[name])]
            fields = held[0]["properties"] if held else {}


def test_one_declaration_reaches_every_output(monkeypatch):
    splits = Figure("splits", "split bios", COUNT, "checkpoints[].io.splits", "Bios cut in two.")
    splits = replace(splits, better="lower", column="splits", in_detail=True, pool=mean("counted"))
    monkeypatch.setitem(LAYERS, "Block layer", [*LAYERS["Block layer"], splits])
    for table in (FIGURES, COMPARED):
        monkeypatch.setitem(table, "splits", splits)
    many, few = (report(with_io(checkpoint(), splits=amount)) for amount in (4321, 1000))
    comparison = compare(runs(many=many, few=few))

    shown = words(printed(print_report, many, None, True, width=120))
    assert all(part in shown for part in ("splits kind", "75 % 4,321", "split bios 4,321."))
    assert "split bios 4,321 1,000 0.23×" in words(printed(show_comparison, comparison))
    assert json.loads(to_json(comparison))["variants"][1]["changes"]["splits"]["verdict"] == "lower"
    assert 'title="Bios cut in two."' in report_page(many)
    assert 'title="Bios cut in two."' in comparison_page(comparison)
    described = "Bios cut in two. Unit: count. Lower is better."
    assert report_schema()["$defs"]["WriteIo"]["properties"]["splits"]["description"] == described
    assert described in json.dumps(comparison_schema())
    assert "| split bios | `splits` | count | lower | Bios cut in two. | 10 % |" in with_figures(
        OPENING + CLOSING
    )
