"""The comparison as a page: the terminal's sections, with charts on common scales."""

from ckpttrace import units
from ckpttrace.kernel.types import Bucket
from ckpttrace.report.compare import tables, terminal
from ckpttrace.report.compare.repeats import run_name
from ckpttrace.report.compare.types import Comparison
from ckpttrace.report.html.blocks import Block, HtmlChart
from ckpttrace.report.html.charts import histogram
from ckpttrace.report.html.overlay import MOST_RUNS, overlay
from ckpttrace.report.html.page import render_page
from ckpttrace.report.html.timelines import MOST_POINTS, timelines
from ckpttrace.report.terminal.checkpoint_io import position_plots
from ckpttrace.report.terminal.widgets import subheading

# Each variant's charts take room, and a page must stay small enough to mail.
_MOST_DRAWN = 16
_MOST_IN_TITLE = 4


def comparison_page(comparison: Comparison) -> str:
    """The HTML page for a comparison. Its charts show each variant's median run."""
    typical = [tables.typical_run(comparison, variant) for variant in comparison.variants[:_MOST_DRAWN]]
    points = min(MOST_POINTS, 3 * MOST_POINTS // len(typical))
    names = [variant.name for variant in comparison.variants]
    named = [(run_name(run, comparison.runs), run) for run in typical]
    first = named[:MOST_RUNS]
    return render_page(
        "comparison.html",
        title=units.listing(names) if len(names) <= _MOST_IN_TITLE else f"{len(names)} variants",
        opening=terminal.opening(comparison),
        pictures=_pictures(comparison),
        picture_note=terminal.PICTURES_NOTE,
        explanations=[block for part in terminal.explanations(comparison) for block in part],
        settings=terminal.settings(comparison),
        names=names,
        groups=tables.figure_rows(comparison),
        legend=tables.legend(comparison.variants),
        outliers=tables.outliers(comparison),
        throughput=terminal.throughput(comparison),
        together=overlay([(name, timelines(run.report, most=points // len(first))) for name, run in first]),
        runs=[(name, charts) for name, run in named if (charts := timelines(run.report, most=points))],
    )


def _pictures(comparison: Comparison) -> list[tuple[str, list[Block]]]:
    """Each variant's position plots and request sizes. All histograms have the same buckets."""
    pictured = tables.pictured(comparison)[:_MOST_DRAWN]
    sizes = [{b.up_to: b.count for b in (c.io and c.io.request_bytes) or [] if b.count} for _, c in pictured]
    bounds = sorted({bound for counts in sizes for bound in counts})
    found = []
    for (name, checkpoint), counts in zip(pictured, sizes, strict=True):
        blocks: list[Block] = []
        for layer, plot in position_plots(checkpoint):
            blocks += [subheading(layer), plot]
        if counts:
            buckets = [Bucket(up_to=bound, count=counts.get(bound, 0)) for bound in bounds]
            chart = histogram(buckets, units.size, "requests", trim=False)
            blocks += [subheading("Request sizes", "up to"), HtmlChart(chart)]
        found.append((name, blocks))
    return found
