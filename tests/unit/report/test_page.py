"""The pages, as a reader uses them in Chromium."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.types import CallPart
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.types import SlowCall, Waits
from ckpttrace.report.compare.compare import compare
from ckpttrace.report.html.comparison import comparison_page
from ckpttrace.report.html.report import report_page
from ckpttrace.report.html.slow_calls import slowest
from ckpttrace.report.html.timelines import MOST_POINTS, timelines
from ckpttrace.throughput.types import Throughput, ThroughputSeries
from tests.support import made_up_reports as made
from tests.support.made_up_reports import START_S, checkpoint, recording, report, runs, unsorted

SHOWN_NAME = made.ODD_NAME.replace("\x1b", "\\x1b")
MOST_BYTES = 5_000_000
VIEWS = "box => box.timeline.charts.map(chart => [chart.scales.x.min, chart.scales.x.max])"
# How many of 20 by 20 cells of a canvas have any of the first series' colour, which is a blue.
INKED_CELLS = """canvas => {
  const {data, width, height} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const cells = new Set();
  for (let at = 0; at < width * height; at++)
    if (data[4 * at + 3] > 128 && data[4 * at + 2] > data[4 * at] + 100)
      cells.add(Math.floor(20 * (at % width) / width) + 20 * Math.floor(20 * at / width / height));
  return cells.size;
}"""


def clients(seconds, wall_clock=True):
    tps = [0.0 if second == 17 else 1000.0 + second % 7 for second in range(seconds)]
    series = ThroughputSeries(
        wall_clock=wall_clock,
        start_s=[START_S * wall_clock + second for second in range(seconds)],
        seconds=[1.0] * seconds,
        tps=tps,
        min_tps=tps,
        latency_ms=[4.0] * seconds,
        max_latency_ms=[None] * seconds,
    )
    return Throughput(seconds=seconds, mean_tps=1000, series=series)


def full_report(**more):
    checkpoints = [
        made.oddly_named(checkpoint(1, sync_s=0.9)),
        unsorted(number=2, start_s=START_S + 6, write_s=10.0),
        checkpoint(3, start_s=START_S + 22, sync_s=0.05),
    ]
    return report(
        *checkpoints,
        **{"recordings": [recording(timeline=made.timeline())], "throughput": clients(30)} | more,
    )


def panel(chart, title):
    return next(each for each in chart["panels"] if each["title"] == title)


def test_zooming_one_panel_zooms_them_all(opened):
    timeline = opened(report_page(full_report())).locator(".timeline")
    titles = [
        "Checkpoints",
        "Throughput",
        "WAL flush latency",
        "Dirty backlog",
        "Device queue",
        "WAL written",
    ]
    assert set(titles) <= set(timeline.locator(".caption b").all_inner_texts())
    area = timeline.locator(".u-over").nth(2)
    width = area.bounding_box()["width"]
    area.hover(position={"x": width / 3, "y": 20})
    area.page.mouse.down()
    area.hover(position={"x": width / 2, "y": 20})
    area.page.mouse.up()
    views = timeline.evaluate(VIEWS)
    assert views == [pytest.approx([10, 15], abs=0.1)] * len(views)
    area.dblclick()
    assert timeline.evaluate(VIEWS) == [pytest.approx([0, 30])] * len(views)


def test_pointing_in_one_panel_reads_them_all(opened):
    timeline = opened(report_page(full_report())).locator(".timeline")
    area = timeline.locator(".u-over").nth(3)
    area.hover(position={"x": area.bounding_box()["width"] * 17.8 / 30, "y": 20})
    expect(timeline.locator(".tools output")).to_contain_text("2026-01-01 00:00:17.")
    expect(timeline.locator(".caption", has_text="Throughput").locator("output")).to_have_text("0")


def test_clicking_a_slow_fsync_shows_what_it_waited_for(opened):
    parts = [CallPart(part="own-data", seconds=2.1), CallPart(part="cache-flush", seconds=0.7)]
    call = SlowCall(
        call="fsync",
        role="checkpointer",
        name=made.ODD_NAME,
        start_s=START_S + 16,
        seconds=2.8,
        returned=True,
        own_bytes=2**25,
        parts=parts,
    )
    waits = Waits(
        progress="wal-flushes", busy_s=0, usual_per_s=None, stalled_s=None, lost_s=None, slow_calls=[call]
    )
    page = opened(report_page(full_report(recordings=[recording(timeline=made.timeline(), waits=waits)])))
    mark, area = page.locator(".mark").bounding_box(), page.locator(".u-over").first.bounding_box()
    assert (mark["x"] - area["x"], mark["width"]) == pytest.approx(
        (area["width"] * 16 / 30, area["width"] * 2.8 / 30), abs=2
    )
    page.locator(".mark").click()
    popup = page.locator(".popup")
    expect(popup.locator("h3")).to_contain_text(SHOWN_NAME)
    expect(popup.locator("tr")).to_contain_text(["2.10 s75 %", "700 ms25 %"])
    page.keyboard.press("Escape")
    expect(popup).to_have_count(0)
    page.locator("#slow-calls summary").click()
    expect(page.locator("#slow-calls").get_by_text("2.10 s")).to_be_visible()


def test_a_hanging_wal_flush_is_listed_before_quick_fsyncs():
    common = {
        "role": "backend",
        "name": "",
        "start_s": START_S,
        "returned": True,
        "own_bytes": 0,
        "parts": [],
    }
    calls = [SlowCall(call="fsync", seconds=0.05, **common), SlowCall(call="wal-flush", seconds=7, **common)]
    waits = Waits(
        progress="wal-flushes", busy_s=0, usual_per_s=None, stalled_s=None, lost_s=None, slow_calls=calls
    )
    listed = slowest(report(recordings=[recording(waits=waits)]))
    assert [entry.mark.target for entry in listed] == ["wal-flush-1", "fsync-1"]


def test_a_checkpoint_of_a_moment_shows_on_the_timeline(opened):
    brief = Checkpoint(number=1, kind="checkpoint", source="log", causes=["time"], complete=True, buffers=9)
    brief = replace(brief, start_s=START_S + 15, write_s=0.002, sync_s=0.001, total_s=0.003)
    page = opened(report_page(report(brief, recordings=[recording(timeline=made.timeline())])))
    assert page.locator(".timeline canvas").first.evaluate(INKED_CELLS) > 0


def test_a_name_with_markup_stays_text(opened):
    odd = full_report(
        recordings=[recording(host=made.ODD_NAME, notes=[made.ODD_NAME], timeline=made.timeline())]
    )
    page = opened(report_page(odd, 1))
    expect(page.locator("h1")).to_contain_text(SHOWN_NAME)
    expect(page.locator("#checkpoint-1 .scatter .key").first).to_have_text(SHOWN_NAME)
    expect(page.get_by_role("cell", name=SHOWN_NAME).first).to_be_visible()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_tables_sort_by_value_across_units(opened):
    table = opened(report_page(full_report())).locator("#checkpoints table")
    for expected in (["2", "1", "3"], ["3", "1", "2"], ["1", "2", "3"]):
        table.get_by_role("button", name="sync", exact=False).first.click()
        assert table.locator("td:first-child").all_inner_texts() == expected


def test_a_row_or_a_band_opens_its_checkpoint(opened):
    page = opened(report_page(full_report()))
    expect(page.locator("[data-tab]:visible")).to_have_id("checkpoint-2")
    page.locator("#checkpoints").get_by_role("link", name="3").click()
    expect(page.locator("[data-tab]:visible")).to_have_id("checkpoint-3")
    expect(page.locator("#checkpoint-3 .scatter canvas")).to_have_count(2)
    page.get_by_role("button", name="Show checkpoint 1").click()
    expect(page.locator("[data-tab]:visible")).to_have_id("checkpoint-1")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_unsorted_is_a_cloud_and_sorted_is_a_line(opened, scheme):
    variants = {made.ODD_NAME: report(unsorted(), throughput=clients(30)), "sorted": report(checkpoint())}
    page = opened(comparison_page(compare(runs(**variants))))
    page.emulate_media(color_scheme=scheme)
    paper = {"light": "rgb(255, 255, 255)", "dark": "rgb(20, 24, 29)"}[scheme]
    expect(page.locator("body")).to_have_css("background-color", paper)
    canvases = page.locator("#pictures .scatter canvas")
    expect(canvases).to_have_count(4)
    assert canvases.nth(0).evaluate(INKED_CELLS) > 3 * canvases.nth(2).evaluate(INKED_CELLS) > 30
    expect(page.locator("#figures thead")).to_contain_text(SHOWN_NAME)
    expect(page.locator("#figures tr", has_text="requests per buffer")).to_contain_text("0.28×")
    assert page.locator("img").count() == 0


def test_fits_a_phone(opened):
    page = opened(report_page(full_report()))
    page.set_viewport_size({"width": 400, "height": 800})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 400)


def test_many_recordings_stay_small_and_keep_their_outliers():
    recordings = [
        recording(start_s=START_S + 60 * n, timeline=made.timeline(start_s=START_S + 60 * n))
        for n in range(20)
    ]
    checkpoints = [checkpoint(n + 1, start_s=START_S + 4 * n) for n in range(300)]
    large = report(*checkpoints, recordings=recordings, throughput=clients(20_000))
    assert len(report_page(large).encode()) < MOST_BYTES
    (chart,) = timelines(large)
    flushes = panel(chart, "WAL flush latency")
    assert len(flushes["x"]) < 1.1 * MOST_POINTS
    assert (flushes["series"][1]["y"].count(2.5), flushes["series"][1]["y"].count(None)) == (20, 20)
    assert panel(chart, "Throughput")["series"][0]["y"].count(0) == 1


def test_a_long_log_stays_small_and_keeps_its_worst_sync(opened):
    one = Checkpoint(
        number=1, kind="checkpoint", source="log", causes=["time"], complete=True, buffers=9, write_s=9
    )
    logged = [
        replace(one, number=n, start_s=START_S + 300 * n, sync_s=77 if n == 12_345 else 0.1, total_s=99)
        for n in range(1, 30_000)
    ]
    html = report_page(Report(checkpoints=logged))
    assert len(html.encode()) < MOST_BYTES
    page = opened(html)
    expect(page.locator("#checkpoints tr", has_text="77.0 s")).to_contain_text("12345")
    assert page.locator(".timeline").evaluate("box => Math.max(...box.timeline.charts.at(-1).data[1])") == 77


def test_a_benchmark_off_the_wall_clock_gets_a_timeline_of_its_own():
    wall, own = timelines(full_report(throughput=clients(30, wall_clock=False)))
    assert "Throughput" not in [each["title"] for each in wall["panels"]]
    assert (own["clock"], own["checkpoints"], own["range"]) == (None, [], [0, 30])


def test_an_empty_report_is_a_page():
    assert "no checkpoint" in report_page(Report())
