"""A checkpoint that is both in a trace and in a log is one checkpoint."""

import re
from dataclasses import replace

import pytest

from ckpttrace.postgres.checkpoint.types import Checkpoint, ServerFigures
from ckpttrace.postgres.log.combine import combine
from ckpttrace.postgres.log.scan import scan
from ckpttrace.report.matching import merge
from tests.support.logs import LOG, T0, after, checkpoint

TRACED = Checkpoint(
    number=1,
    kind="checkpoint",
    source="trace",
    causes=["wal"],
    complete=True,
    start_s=T0.timestamp() + 299.9995,
    buffers=2345,
    total_s=27.0004,
    sync_files=12,
)


def merged(traced, text=LOG):
    logs = combine([scan("log", text.encode(), [text.encode()])], zone=None, year=None, before_s=0)
    return merge(traced, logs.checkpoints)


def sources(checkpoints):
    return [each.source for each in checkpoints]


@pytest.mark.parametrize("text", [LOG, re.sub(r"\.\d+ UTC", " UTC", LOG)], ids=["%m", "%t"])
def test_the_trace_keeps_its_figures_and_gains_the_logs(text):
    checkpoints, numbers = merged([TRACED], text)
    assert (sources(checkpoints), numbers) == (["log", "trace", "log"], [1, 2, 3])
    both = checkpoints[1]
    assert (both.total_s, both.server.distance_bytes, both.agrees_with_server) == (27.0004, 16 << 20, True)


def test_a_count_that_differs_from_the_log_is_flagged():
    assert merged([replace(TRACED, buffers=2000)])[0][1].agrees_with_server is False


def test_a_recording_that_began_inside_it_learns_the_cause():
    late = replace(TRACED, complete=False, partial=["start-not-seen"], causes=[], start_s=TRACED.start_s + 20)
    checkpoints, _ = merged([late])
    assert sources(checkpoints) == ["log", "trace", "log"]
    assert (checkpoints[1].causes, checkpoints[1].agrees_with_server) == (["wal"], None)


def test_a_log_in_an_unknown_zone_is_matched_by_its_figures():
    text = LOG.replace(" 10:", " 15:").replace(" UTC", "")
    assert merged([TRACED], text)[1] == [2, 1, 3]
    assert len(merged([replace(TRACED, buffers=2000)], text)[0]) == 4


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "restartpoint"},
        {"total_s": 9},
        {"start_s": TRACED.start_s + 5},
        {"server": ServerFigures(buffers=1)},
    ],
    ids=str,
)
def test_another_servers_checkpoint_stays_apart(change):
    assert len(merged([replace(TRACED, **change)])[0]) == 4


def test_quick_checkpoints_in_one_second_pair_off_in_order():
    quick = {"buffers": 0, "write": 0.001, "sync": 0.001, "total": 0.003}
    text = "".join(checkpoint(after(0.1 * n), distance=n, **quick) for n in range(4))
    traced = [replace(TRACED, start_s=T0.timestamp() + 0.1 * n, buffers=0, total_s=0.003) for n in (1, 2)]
    checkpoints, _ = merged(traced, text)
    assert sources(checkpoints) == ["log", "trace", "trace", "log"]
    assert [each.server.distance_bytes for each in checkpoints] == [0, 1024, 2048, 3072]
