"""The renderers and the timeline on real recordings of one server, with and without flushing."""

import json
import subprocess
import sys

import jsonschema
import pytest
from playwright.sync_api import expect

from ckpttrace.report.build import build_report
from ckpttrace.report.html.report import report_page
from ckpttrace.report.json_output import report_schema

pytestmark = pytest.mark.live

TABLE = "<img src=x onerror=alert(1)>[red]"
ROWS = 120_000


def ckpttrace(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "ckpttrace", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def traces(module_bench):
    """By checkpoint_flush_after. Each has a few commits, then a checkpoint of a newly filled table."""
    settings = {"autovacuum": False, "bgwriter_lru_maxpages": 0, "shared_buffers": "128MB"}
    cluster = module_bench.cluster(module_bench.disk(), settings=settings)
    cluster.sql(f'CREATE TABLE "{TABLE}" (n int, filler text)')
    made = {}
    for pages in (0, 32):
        cluster.configure(checkpoint_flush_after=pages)
        cluster.sql(
            "CHECKPOINT",
            f"""INSERT INTO "{TABLE}" SELECT n, repeat('x', 99) FROM generate_series(1, {ROWS}) n""",
        )
        made[pages] = module_bench.path / f"flush-{pages}.data"
        commits = [word for _ in range(5) for word in ("-c", f'INSERT INTO "{TABLE}" VALUES (0)')]
        psql = cluster.command("psql", "-X", cluster.dsn(), *commits, "-c", "CHECKPOINT")
        ckpttrace("record", "-D", cluster.data_dir, "-o", made[pages], "--", *psql)
    return made


@pytest.mark.parametrize("pages", [0, 32])
def test_the_timeline_adds_up_to_the_report(traces, pages):
    report = build_report([traces[pages]])
    (recording,), (checkpoint,), (device,) = report.recordings, report.checkpoints, report.devices
    timeline = recording.timeline
    assert sum(timeline.checkpoint_bytes) == checkpoint.io.written_bytes > ROWS * 100
    assert sum(timeline.wal_bytes) == recording.wal.volume_bytes > 0
    assert max(filter(None, timeline.wal_flush_max_s)) == pytest.approx(recording.wal.flush.max_s, abs=1e-6)
    assert max(timeline.backlog_bytes) == pytest.approx(checkpoint.io.peak_backlog_bytes, abs=2**16)
    assert min(timeline.backlog_bytes) >= 0

    (steps,) = timeline.devices
    assert sum(steps.write_bytes) == pytest.approx(device.diskstats.write_bytes, rel=0.02)
    on_device = sum(
        each.total_s for each in (device.write_latency, device.read_latency, device.flush_latency)
    )
    assert sum(steps.queue_depth) * timeline.step_s == pytest.approx(on_device, rel=0.05, abs=0.001)
    counted = {each.name: sum(bucket.count for bucket in each.buckets) for each in timeline.distributions}
    assert counted["checkpointer write"] == checkpoint.io.write_calls
    assert counted["WAL flush"] == recording.wal.flush.count >= 5


def test_report_in_a_pipe_and_as_json(traces):
    output = ckpttrace("report", "--full", traces[32])
    assert max(map(len, output.splitlines())) <= 80
    assert TABLE in output
    assert "Its writes were sequential" in output
    jsonschema.validate(json.loads(ckpttrace("report", "--json", traces[32])), report_schema())


def test_compare_finds_the_setting_and_its_effect(traces):
    (contrast,) = json.loads(ckpttrace("compare", "--json", *traces.values()))["contrasts"]
    assert contrast["settings"] == ["checkpoint_flush_after"]
    assert contrast["changes"]["buffers"]["verdict"] == "same"
    assert contrast["changes"]["backlog_at_sync_bytes"]["verdict"] == "lower"


def test_the_page_shows_the_table_by_its_name(traces, opened):
    page = opened(report_page(build_report([traces[0]])))
    expect(page.locator(".scatter .key").first).to_contain_text(TABLE)
    assert page.locator("img").count() == 0
