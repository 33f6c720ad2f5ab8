"""The systemd unit and the alert rules, checked by the programs that will read them."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ckpttrace.cli.main import build_parser
from tests.support.paths import TOP

pytestmark = pytest.mark.live
UNIT = TOP / "scripts/deploy/ckpttrace-watch.service"


def test_the_alert_rules_fire_on_a_sick_server_only():
    tests = Path(__file__).with_name("alerts_test.yml")
    done = subprocess.run(["promtool", "test", "rules", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_systemd_accepts_the_unit_and_watch_accepts_its_options(tmp_path):
    program, *words = shlex.split(re.search("^ExecStart=(.*)", UNIT.read_text(), re.MULTILINE)[1])
    assert build_parser("watch").parse_args(words[:-1]).output == "/var/lib/ckpttrace"
    # systemd wants the programs to exist.
    text = UNIT.read_text().replace(program, sys.executable).replace("/bin/kill", shutil.which("true"))
    (tmp_path / UNIT.name).write_text(text)
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / UNIT.name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert UNIT.name not in done.stderr
