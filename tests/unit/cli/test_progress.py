"""Long work shows that it goes on, on a terminal."""

import os
import select
import subprocess
import sys

from tests.support.commands import running

LOG = "2026-01-01 00:00:00 UTC [1] LOG:  checkpoint starting: time\n"


def test_a_report_that_takes_long_says_so_and_keeps_its_output_clean():
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "ckpttrace", "report", "-", "--html", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": theirs}
    with running(command, env=os.environ | {"TERM": "xterm"}, **pipes) as report:
        shown = b""
        while b"Reading and measuring" not in shown:
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096)
        page = report.communicate(LOG, timeout=60)[0]
    assert page.startswith("<!DOCTYPE html>")
    assert b"\x1b[?25h" in os.read(ours, 65536), "the cursor is shown again"
    os.close(ours)
    os.close(theirs)
