"""Getting from the page's answer to its moment, with any device, and reading it right."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from ckpttrace.report.build import build_report
from ckpttrace.report.html.report import report_page
from tests.support import logs
from tests.support.made_up_reports import START_S, checkpoint, report
from tests.support.paths import TRACES
from tests.unit.report.test_page import clients, full_report

VIEW = "box => [box.timeline.charts[1].scales.x.min, box.timeline.charts[1].scales.x.max]"
# The words in a table's cells that take more than one line.
BROKEN_WORDS = """() => [...document.querySelectorAll("td .line, td p")].flatMap((cell) =>
  [...cell.textContent.matchAll(/\\w+/g)].filter((word) => {
    const range = new Range();
    range.setStart(cell.firstChild, word.index);
    range.setEnd(cell.firstChild, word.index + word[0].length);
    return range.getClientRects().length > 1;
  }).map((word) => word[0]))"""


@pytest.fixture(scope="module")
def stall():
    return report_page(build_report([TRACES / "stall.data"]))


def view(page):
    return page.locator(".timeline").evaluate(VIEW)


def readings(page, title):
    return page.locator(".caption", has_text=title).locator("output").all_inner_texts()


def point(page, x):
    """Moves the mouse to `x` seconds on the timeline."""
    area, (first, last) = page.locator(".u-over").nth(1), view(page)
    area.hover(position={"x": area.bounding_box()["width"] * (x - first) / (last - first), "y": 20})


def test_the_answer_is_on_the_first_screen_and_zooms_to_its_incident(opened, stall):
    page = opened(stall)
    expect(page.locator(".answer").get_by_text("Set checkpoint_flush_after (now 0)")).to_be_in_viewport()
    page.locator(".answer .zoom").click()
    first, last = view(page)
    assert 7 < first < 10.6 < 13.4 < last
    page.locator(".mark.incident").click()
    expect(page.locator(".popup")).to_contain_text(re.compile("fsyncs of checkpoint 1.*ext4_sync_file", re.S))


def test_the_clients_time_is_stacked_by_wait(opened, stall):
    page = opened(stall)
    point(page, 12)
    caption = page.locator(".caption", has_text="Clients by wait")
    expect(caption).to_contain_text(re.compile(r"LWLock:WALWrite 9\s*IO:WALSync 1"))
    top = "box => Math.max(...box.timeline.charts[3].data[1])"
    assert page.locator(".timeline").evaluate(top) == pytest.approx(10, abs=0.1)


def test_a_saturated_disk_shows_its_rate(opened):
    """That guest's disk was made to take 12 MB a second."""
    found = build_report([TRACES / "causes" / "dirty-backlog.planted.data"])
    page, (recording,), (slow,) = opened(report_page(found)), found.recordings, found.checkpoints
    rates = []
    for step in range(2, 12):
        point(page, slow.slowest_syncs[0].start_s - recording.start_s + step / 5)
        rates += [float(rate.removesuffix(" MB/s")) for rate in readings(page, "Data written")]
    # The model makes each request pay for the one before, so a smaller request shifts bytes between steps.
    assert rates == pytest.approx([12] * 10, rel=0.2)
    assert sum(rates) / 10 == pytest.approx(12, rel=0.02)
    assert sum(recording.timeline.devices[0].write_bytes) == pytest.approx(
        found.devices[0].write_bytes, rel=1e-4
    )


def test_the_address_keeps_the_checkpoint_and_the_zoom(opened):
    page = opened(report_page(full_report()))
    shown = page.locator("[data-tab]:visible")
    page.get_by_role("button", name="Zoom in").click()
    page.locator("#checkpoints").get_by_role("link", name="3").click()
    page.get_by_role("button", name="Checkpoint 1", exact=True).click()
    page.go_back()
    expect(shown).to_have_id("checkpoint-3")
    assert page.url.endswith("#checkpoint-3&zoom=7.5,22.5")
    page.reload()
    expect(shown).to_have_id("checkpoint-3")
    page.locator(".timeline canvas").first.wait_for()
    assert view(page) == [7.5, 22.5]
    page.go_back()
    expect(shown).to_have_id("checkpoint-2")
    page.go_back()
    assert view(page) == [0, 30]


def test_the_keyboard_reads_and_zooms_and_the_time_stays_in_sight(opened):
    page = opened(report_page(full_report()))
    page.locator(".timeline").focus()
    for _ in range(9):
        page.keyboard.press("ArrowRight")
    assert readings(page, "Throughput") == ["0"]
    page.keyboard.press("+")
    assert view(page) == pytest.approx([8.7, 23.7])
    page.locator(".timeline canvas").last.evaluate("canvas => canvas.scrollIntoView()")
    expect(page.locator(".tools output")).to_have_text("2026-01-01 00:00:17.400 UTC")
    expect(page.locator(".tools output")).to_be_in_viewport()
    page.keyboard.press("0")
    assert view(page) == [0, 30]


def test_a_drag_may_leave_its_panel(opened):
    page = opened(report_page(full_report()))
    point(page, 20)
    page.mouse.down()
    page.mouse.move(1279, 5, steps=3)
    page.mouse.up()
    assert view(page) == pytest.approx([20, 30], abs=0.1)


def test_a_finger_zooms(opened):
    page = opened(report_page(full_report()))
    area, session = page.locator(".u-over").nth(1).bounding_box(), page.context.new_cdp_session(page)
    for kind, shares in (("Start", [1 / 3]), ("Move", [0.4]), ("Move", [0.5]), ("End", [])):
        points = [{"x": area["x"] + share * area["width"], "y": area["y"] + 20} for share in shares]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect(page).to_have_url(re.compile("#zoom="))
    assert view(page) == pytest.approx([10, 15], abs=0.1)


def test_a_print_has_all_of_the_timeline_and_its_colours(opened, stall):
    page = opened(stall)
    widest = """Math.max(...[...document.querySelectorAll(".timeline canvas")]
        .map((canvas) => canvas.getBoundingClientRect().right))"""
    page.evaluate(f"addEventListener('beforeprint', () => window.widest = {widest})")
    page.pdf(format="A4")
    # The page is centred in a window of 1,280, and A4 with the usual margins is 717 pixels wide.
    assert page.evaluate("window.widest") <= (1280 + 717) / 2
    assert page.evaluate(widest) > 1200
    page.emulate_media(media="print")
    expect(page.locator(".key i").first).to_have_css("print-color-adjust", "exact")


def test_no_word_breaks_on_a_phone(opened, stall):
    page = opened(stall)
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 390)
    assert page.evaluate(BROKEN_WORDS) == []


def test_a_reading_is_exact_and_its_step_is_stated(opened):
    run = clients(20_000)
    run.series.tps[:] = [123_456.0] * 20_000
    page = opened(report_page(report(throughput=run, recordings=[])))
    point(page, 5000)
    assert readings(page, "Throughput") == ["123,456"]
    expect(page.locator(".caption", has_text="Throughput")).to_contain_text(
        re.compile(r"worst of each \d\.00 s")
    )


def test_after_the_clocks_change_the_timeline_agrees_with_the_table(opened, tmp_path):
    start = datetime(2025, 3, 29, 22, 0, tzinfo=ZoneInfo("Europe/Berlin"))
    log = "".join(logs.checkpoint(logs.after(3600 * n, start)) for n in range(8))
    page = opened(report_page(logs.report_on(tmp_path, log)))
    expect(page.locator("#checkpoints tr").nth(7)).to_contain_text("03-30 05:00:00")
    for hours, time in ((1.25, "2025-03-29 23:1.* \\+01:00"), (6.25, "2025-03-30 05:1.* \\+02:00")):
        point(page, hours * 3600)
        expect(page.locator(".tools output")).to_have_text(re.compile(time))
    ticks = " ".join(page.locator(".timeline").evaluate("box => box.timeline.charts[0].axes[0]._values"))
    assert re.search(r"2025-03-29 \+01:00.*01:00\s+03:00\s2025-03-30 \+02:00", ticks, re.S)


def test_every_listed_checkpoint_opens(opened):
    page = opened(report_page(report(*(checkpoint(n + 1, start_s=START_S + 20 * n) for n in range(40)))))
    expect(page.locator("#checkpoints tbody a")).to_have_count(40)
    page.get_by_label("Show", exact=True).select_option("checkpoint-17")
    expect(page.locator("[data-tab]:visible")).to_contain_text("Funnel")
    expect(page.locator("[data-tab]:visible")).to_have_id("checkpoint-17")


def test_a_checkpoint_that_a_finding_names_opens_however_long_the_log(opened, tmp_path):
    odd = {n: {"total": 40, "buffers": 1, "sync": 0.001} for n in (400, 401)}
    log = "".join(logs.checkpoint(logs.after(300 * n), **odd.get(n, {})) for n in range(1000))
    page = opened(report_page(logs.report_on(tmp_path, log)))
    page.locator(".answer").get_by_role("link", name="402").last.click()
    expect(page.locator("#checkpoint-402")).to_be_in_viewport()
    page.locator(".answer .zoom").click()
    first, last = view(page)
    assert first < 400 * 300 < last < first + 300


def test_a_benchmark_that_is_not_lined_up_is_warned_of_at_the_top(opened, tmp_path):
    progress = "".join(f"progress: {n}.0 s, 900.0 tps, lat 1.000 ms stddev 0.100\n" for n in range(1, 30))
    page = opened(report_page(logs.report_on(tmp_path, logs.LOG, progress)))
    expect(page.locator(".alert", has_text="not set against the checkpoints")).to_be_in_viewport()


def test_a_logged_checkpoint_is_read_anywhere_in_its_span(opened, tmp_path):
    log = "".join(logs.checkpoint(logs.after(30 * n), buffers=100 + n) for n in range(4))
    page = opened(report_page(logs.report_on(tmp_path, log)))
    point(page, 56)
    assert readings(page, "Buffers written") == ["101"]
