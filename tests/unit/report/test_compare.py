"""What `compare` concludes from reports, and how it says so."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.quality import Quality
from ckpttrace.report.compare import repeats
from ckpttrace.report.compare.compare import compare, run_figures
from ckpttrace.report.compare.explain import explain
from ckpttrace.report.compare.markdown import to_markdown
from ckpttrace.report.compare.repeats import Tolerance
from ckpttrace.report.compare.tables import figure_rows
from ckpttrace.report.compare.terminal import show_comparison
from ckpttrace.report.figures import COMPARED
from ckpttrace.throughput.types import Throughput
from tests.support import made_up_reports as made
from tests.support.made_up_reports import checkpoint, device, printed, report, runs, unsorted, words

VALUES = st.lists(st.floats(0.001, 1e6), min_size=1, max_size=6)


def told(**variants):
    story = explain(compare(runs(**variants)))[-1]
    return " ".join([story.headline, *(said for _, said in story.layers)])


def clients(mean=1000.0, seconds=600, **more):
    return Throughput(
        seconds=seconds, mean_tps=mean, stddev_tps=10, **{"interval_s": 1, "stalled_percent": 0} | more
    )


def test_figures_pool_the_whole_checkpoints():
    fragment = checkpoint(3, pages=99_999, complete=False, partial=["end-not-seen"])
    logged = checkpoint(4, pages=77_777, source="log", io=None)
    pooled = report(
        checkpoint(1, pages=1000, requests=1000), checkpoint(2, pages=3000, requests=1000), fragment, logged
    )
    figures = run_figures(pooled)
    assert (figures["checkpoints"], figures["buffers"], figures["requests_per_buffer"]) == (2, 2000, 0.5)
    assert figures["bytes_per_request"] == 2 * made.PAGE
    assert figures["sequential_share"] == pytest.approx(0.5)


def test_what_was_not_measured_is_unknown():
    assert set(run_figures(Report()).values()) == {None}
    lossy = run_figures(report(checkpoint(lost_events=1)))
    assert (lossy["requests_per_buffer"], lossy["buffers"], lossy["total_s"]) == (None, None, 3.5)
    partial = run_figures(report(checkpoint(complete=False, partial=["start-not-seen"])))
    assert (partial["total_s"], partial["requests"], partial["sequential_share"]) == (None, None, 0.75)


def test_every_figure_is_shown():
    assert {key for key, figure in COMPARED.items() if figure.json_only} == {"checkpoints", "dirty_density"}


def test_a_real_change_is_styled_by_which_way_is_better():
    def styles(before, after):
        layers = figure_rows(compare(runs(a=report(before), b=report(after))))
        found = {row.label: row.cells[1].style for rows in layers.values() for row in rows}
        return [found[label] for label in ("requests", "sequential blocks", "write", "buffers")]

    assert styles(unsorted(), checkpoint()) == ["good", "good", "accent", "dim"]
    assert styles(checkpoint(), unsorted()) == ["warn", "warn", "accent", "dim"]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([10], [10.5], "same"),
        ([10, 11, 12], [20, 21, 22], "higher"),
        ([10, 11, 25], [20, 21, 22], "unclear"),
        ([20, 21], [10, 11], "lower"),
        ([0], [0], "same"),
    ],
)
def test_verdicts(before, after, verdict):
    assert repeats.change(before, after, Tolerance()).verdict == verdict


def test_a_forced_checkpoint_is_not_called_shorter_than_a_paced_one():
    forced = report(checkpoint(paced=False))
    assert "times shorter" in told(a=[report(checkpoint(paced=False, total_s=270))], b=[forced])
    said = told(a=[report(checkpoint(paced=True, total_s=270))], b=[forced])
    assert "shorter" not in said
    assert "Only one was paced" in said


@pytest.mark.parametrize(("tps", "times", "doubted"), [(42.2, 1, True), (42.2, 3, False), (20, 1, False)])
def test_a_modest_difference_between_single_runs_is_doubted(tps, times, doubted):
    said = told(a=[Report(throughput=clients(51.4))] * times, b=[Report(throughput=clients(tps))] * times)
    assert "lower throughput" in said
    assert ("A single run can be that far off in throughput" in said) == doubted


def test_few_runs_must_differ_by_more_than_noise():
    def verdict(before, after):
        return repeats.change(before, after, COMPARED["total_s"].tolerance).verdict

    assert verdict([10], [13]) == verdict([10, 10.1], [13, 13.1]) == "unclear"
    assert verdict([10], [16]) == verdict([10, 10.1, 10.2], [13, 13.1, 13.2]) == "higher"


@given(VALUES, VALUES)
def test_a_verdict_does_not_depend_on_which_comes_first(one, other):
    opposite = {"higher": "lower", "lower": "higher", "same": "same", "unclear": "unclear"}
    assert (
        repeats.change(one, other, Tolerance()).verdict
        == opposite[repeats.change(other, one, Tolerance()).verdict]
    )


def test_an_outlying_run_is_marked_and_still_counted():
    comparison = compare(runs(a=[report(checkpoint(write_s=s)) for s in (3, 9, 3.1)], b=report(checkpoint())))
    assert [run.outlying for run in comparison.runs] == [[], ["total_s"], [], []]
    assert comparison.variants[0].figures["total_s"].max == 9.5
    assert "a #2 is outlying: total 9.50 s against 3.50 s to 3.60 s" in words(
        printed(show_comparison, comparison)
    )


def test_walks_down_the_layers():
    said = told(unsorted=report(unsorted()), sorted=report(checkpoint()))
    expected = [
        "3.6 times fewer requests per buffer",
        "6.5 times shorter",
        "Only sorted wrote in file order",
        "8.3 % to 75 %",
        "9.0 to 1.0",
        "the merge rate does not show this",
        "seek distance fell",
    ]
    places = [said.index(part) for part in expected]
    assert places == sorted(places)
    assert "3.6 times more requests" in told(sorted=report(checkpoint()), unsorted=report(unsorted()))


def test_distance_is_not_a_cause_on_flash():
    flash = [device(rotational=False)]
    assert "seek" not in told(a=report(unsorted(), devices=flash), b=report(checkpoint(), devices=flash))


def test_says_no_difference():
    said = told(a=report(checkpoint()), b=report(checkpoint(requests=10_200, write_s=3.1)))
    assert said == "No difference in requests per buffer, checkpoint time or sync time."


def test_says_when_everything_fits_the_dirty_window():
    fitted = unsorted(requests=10_000, sweeps=1.0, write_s=3.0, sync_s=0.4)
    said = told(unsorted=report(fitted), sorted=report(checkpoint()))
    assert said.startswith("No difference in requests per buffer")
    assert "The pages of unsorted fitted in the dirty window" in said


def test_settings_that_do_not_fit_go_on_below_with_whole_names():
    names = [f"a_setting_with_long_name_{n}" for n in range(5)]
    variants = {f"variant-{n}": report(checkpoint(), settings=dict.fromkeys(names, str(n))) for n in range(7)}
    shown = printed(show_comparison, compare(runs(**variants))).split("Settings that")[1].split("Figures")[0]
    assert set(shown.split()) >= {*names, *variants}
    assert max(map(cell_len, shown.splitlines())) <= 80


def test_a_sweep_pairs_each_variant_with_the_one_most_like_it():
    variants = {
        f"{order} {limit}": report(checkpoint(), settings={"sort": order, "limit": limit, "fsync": "on"})
        for limit in ("16MB", "64MB", "1GB")
        for order in ("off", "on")
    }
    comparison = compare(runs(**variants))
    assert [setting.name for setting in comparison.settings] == ["sort", "limit"]
    assert [c.against for c in comparison.contrasts] == [
        "off 16MB",
        "off 16MB",
        "off 64MB",
        "off 16MB",
        "off 1GB",
    ]
    for width in (60, 80, 120):
        output = printed(show_comparison, comparison, width=width)
        assert max(map(cell_len, output.splitlines())) <= width
        assert output.count("0.250") == 6


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        (
            report(checkpoint(pages=100_000)),
            "Unlike work: a checkpoint wrote 40,000 buffers in a and 100,000",
        ),
        (report(checkpoint(paced=True)), "Unlike pacing"),
        (report(checkpoint(), recordings=[made.recording(host="db2")]), "Unlike machines"),
        (report(), "b had no checkpoint"),
        (report(checkpoint(complete=False)), "b had only partial checkpoints"),
        (report(checkpoint(pages=20, requests=20)), "Too small"),
        (report(checkpoint(), throughput=clients()), "fewer than 3 whole checkpoints in b"),
        (report(checkpoint(), quality=Quality(lost_events=3)), "Events were lost in b"),
        (report(checkpoint(agrees_with_server=False)), "disagrees"),
        (Report(throughput=clients()), "No figure is known for every variant"),
        ([report(checkpoint(), settings={"fsync": v}) for v in ("on", "off")], "runs of b differ in fsync"),
    ],
)
def test_warnings(other, warning):
    assert compare(runs(a=report(checkpoint()), b=report(checkpoint()))).warnings == []
    assert warning in " ".join(compare(runs(a=report(checkpoint()), b=other)).warnings)


def test_benchmarks_that_do_not_compare():
    warnings = compare(
        runs(a=Report(throughput=clients()), b=Report(throughput=clients(seconds=30, interval_s=10)))
    ).warnings
    assert [w.split(":")[0] for w in warnings] == [
        "Too short to rank throughput",
        "Unlike lengths",
        "Unlike report intervals",
    ]


def test_each_run_has_a_throughput_row_that_is_never_wrapped():
    full = replace(clients(12345.6), min_tps=0, q1_tps=11000, median_tps=12000, q3_tps=13000, max_tps=14000)
    comparison = compare(
        runs(**{"a-rather-long-name": [Report(throughput=full)] * 2, "b": Report(throughput=full)})
    )
    row = "12345.6 / 12345.6 ± 10.0 [0.0, 11000.0, 12000.0, 13000.0, 14000.0] 0.0%"
    assert printed(show_comparison, comparison).count(row) == to_markdown(comparison).count(row) == 3


def test_markdown_keeps_names_as_text():
    name = "<b>|*a* _b_ [c](d) `e` ~~f~~ &amp;"
    comparison = compare(runs(**{"base": report(unsorted()), name: report(checkpoint())}))
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(to_markdown(comparison))
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert name in [child.content for child in inline]
    assert sum(token.type == "th_open" for token in tokens) == 3
