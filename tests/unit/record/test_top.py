"""`ckpttrace top`: its screen at any size, and the real thing in tmux."""

import io
import os
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from ckpttrace.postgres.types import OpenCall
from ckpttrace.record.events import Status
from ckpttrace.record.live.types import LiveCheckpoint
from ckpttrace.record.top.screen import ScreenState, draw
from ckpttrace.record.top.types import LiveView, Second
from ckpttrace.report.terminal.console import make_console
from tests.support.commands import CKPTTRACE
from tests.support.paths import TOP

CHECKPOINT = LiveCheckpoint(
    kind="checkpoint",
    causes=["time"],
    start_s=0,
    end_s=90,
    start_seen=True,
    abandoned=False,
    shortened=True,
    buffers=1234567,
    phase_s={"write": 269.9, "sync": 17},
    longest_sync_s=3.8,
    bytes_per_request=None,
    sequential_share=0.79,
    merge_rate=0.004,
    backlog_bytes=1 << 30,
    peak_backlog_bytes=1 << 31,
)
SCENE = ScreenState(
    title="ckpttrace top  /データ/" + "long/" * 30,
    status=Status(seconds=5, phase="write", phase_seconds=99, written=1234567, to_write=2345678, lost=4),
    view=LiveView(
        time_s=100,
        current=CHECKPOINT,
        recent=[CHECKPOINT] * 50,
        seconds=[Second(written_bytes=9, device_bytes=None, longest_flush_s=1, transactions=0)] * 120,
        open_calls=[OpenCall(call="fsync", role="backend", name="[red]\x1b[2J", start_s=0, at_least_s=9)] * 5,
    ),
    warning="No SQL connection. " * 9,
)


def screen(width, height):
    lines = draw(make_console(file=io.StringIO(), width=width), SCENE, width, height)
    return ["".join(part.text for part in line) for line in lines]


@settings(max_examples=25)
@given(st.integers(10, 200), st.integers(1, 60))
def test_the_screen_fits_any_terminal(width, height):
    lines = screen(width, height)
    assert len(lines) == height
    assert max(map(cell_len, lines)) <= width
    assert "q quits" in lines[-1]


def test_names_are_text_and_doubts_are_shown():
    text = "\n".join(screen(80, 24))
    assert r"backend in fsync for at least 9.00 s: [red]\x1b[2J" in text
    for said in ("request size ?", "figures of its latest part", "figures 10 s old", "4 lost"):
        assert said in text


def test_without_a_terminal(tmp_path):
    done = subprocess.run([*CKPTTRACE, "top", "-D", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "top needs a terminal" in done.stderr


def test_times_are_in_utc_as_in_a_report():
    script = (
        "from tests.unit.record.test_top import *\n"
        "for line in draw(make_console(), SCENE, 120, 30): print(''.join(part.text for part in line))"
    )
    env = os.environ | {"TZ": "Asia/Kolkata"}
    screen = subprocess.check_output([sys.executable, "-c", script], cwd=TOP, env=env, text=True)
    assert screen.splitlines()[0].endswith(" UTC")
    assert "\n00:00:00 " in screen
