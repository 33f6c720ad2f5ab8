"""The support table says what the runs showed, and no more."""

import json
import subprocess
import sys

from scripts.support_table import BEGIN, DOCS, END, page
from tests.support.paths import TOP

TESTS = """
import os, pytest
cell = lambda row: pytest.mark.supports("Disks", row)

@cell("good")
def test_good(record_property): record_property("tested", "1.0")

@cell("mixed")
@pytest.mark.parametrize("n", [0, 1])
def test_mixed(n): assert not (n and os.environ.get("BREAK"))

@cell("skipped")
def test_skipped(): pytest.skip()

@cell("expected")
@pytest.mark.xfail
def test_expected(): assert False
"""


def test_outcomes_are_merged_across_partial_runs(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "pytest.ini").touch()
    (tmp_path / "test_a.py").write_text(TESTS)

    def after(*arguments, **environment):
        command = [
            sys.executable,
            "-Bm",
            "pytest",
            "-p",
            "tests.matrix.outcomes",
            "--record-support",
            *arguments,
        ]
        environment |= {"PYTHONPATH": str(TOP), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        text = page(BEGIN + END, json.loads((tmp_path / "docs/support.json").read_text()))
        return dict(line.strip("| ").split(" | ") for line in text.splitlines()[6:] if line.startswith("| "))

    untested = dict.fromkeys(["mixed", "skipped", "expected"], "*untested*")
    assert after("-k", "good or 0") == {"good": "yes (1.0)", **untested}
    assert after("test_a.py::test_mixed") == {"good": "yes (1.0)", **untested, "mixed": "yes"}
    (tmp_path / "test_a.py").write_text(TESTS.replace("good", "renamed"))
    failing = {"mixed": "**fails**", "expected": "**fails**"}
    assert after("-k", "not renamed", BREAK="1") == {"renamed": "*untested*", **untested, **failing}


def test_the_page_is_the_one_that_the_outcomes_give():
    text = (DOCS / "support.md").read_text()
    assert page(text, json.loads((DOCS / "support.json").read_text())) == text, "run scripts/support_table.py"
