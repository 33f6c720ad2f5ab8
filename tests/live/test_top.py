"""`ckpttrace top`: its screen at any size, and the real thing in tmux."""

import io
import re
import subprocess
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from ckpttrace.capture.events import Status
from ckpttrace.live.screen import Scene, draw
from ckpttrace.model.live import LiveCheckpoint, LiveView, Second
from ckpttrace.model.recording import OpenCall
from ckpttrace.render.console import make_console
from tests.capture.support import CKPTTRACE, Terminal, frozen, load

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
SCENE = Scene(
    title="ckpttrace top  /データ/" + "long/" * 30,
    status=Status(seconds=5, phase="write", phase_seconds=99, written=1234567, to_write=2345678, lost=4),
    view=LiveView(
        time_s=100,
        current=CHECKPOINT,
        recent=[CHECKPOINT] * 50,
        seconds=[Second(checkpoint_bytes=9, device_bytes=None, longest_wal_flush_s=1, transactions=0)] * 120,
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


@pytest.mark.live
def test_a_paced_checkpoint_a_hang_and_leaving(bench, bindir):
    disk = bench.disk()
    cluster = bench.cluster(disk, bindir=bindir, settings={"checkpoint_flush_after": 0, "autovacuum": False})
    cluster.pgbench("-i")
    start = "pg_backup_start" if cluster.value("SHOW server_version_num") >= "150000" else "pg_start_backup"
    paced = threading.Thread(target=cluster.sql, args=[f"SELECT {start}('paced', false)"])
    with Terminal(bench.path, [*CKPTTRACE, "top", "-p", cluster.pid]) as terminal:
        with load(cluster, "-R100"):
            terminal.wait_for("next timed checkpoint in")
            paced.start()
            writing = terminal.wait_for(re.compile(r"backlog [1-9][\d.]* kB"))
            with frozen(disk):
                terminal.wait_for(re.compile(r"! checkpointer in write for at least [\d.]+ m?s: \w"))
        cluster.sql("CHECKPOINT")  # hurries the paced one, then makes another
        paced.join()
        logged = [int(part.split()[0]) for part in cluster.log().split("complete: wrote ")[-2:]]
        terminal.wait_for(re.compile(rf"requested +{logged[1]:,} .*\n.*requested +{logged[0]:,} "))
        assert "peak backlog" not in terminal.screen()
        terminal.resize(120, 40)
        terminal.wait_for("peak backlog")
        terminal.press("q")
        assert terminal.wait_for("exit status").split() == ["exit", "status", "0"]
    assert "Checkpoint  requested, paced" in writing
    assert re.search(r"checkpoint writing [\d,]+/[\d,]+ buffers", writing)
    assert re.search(r"WAL flush +[1-9]", writing)
