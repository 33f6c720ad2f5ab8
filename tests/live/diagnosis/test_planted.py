"""A few causes planted in a real server: those that need neither a slow disk nor a quiet machine."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.live


@pytest.mark.parametrize("cause", ["not-checkpoint", "many-files", "frequent-checkpoints"])
def test_the_planted_cause_is_found_and_its_twin_is_cleared_of_it(tmp_path, cause):
    lab = [sys.executable, "-m", "ckpttrace", "lab", f"cause-{cause}", "--repeats=1", "--json"]
    runs = json.loads(subprocess.check_output([*lab, "-o", tmp_path / "lab"]))["runs"]
    planted, advised = ([each["cause"] for each in run["report"]["findings"]] for run in runs)
    assert cause in planted
    assert cause not in advised

    # A loop device has a write cache, so a WAL flush writes its data and then flushes that.
    calls = runs[1]["report"]["recordings"][0]["waits"]["slow_calls"]
    parts = {part["part"] for call in calls if call["call"] == "wal-flush" for part in call["parts"]}
    assert {"own-data", "cache-flush"} <= parts
