"""A pytest plugin that keeps the outcomes from which docs/support.md is written.

    @pytest.mark.supports("Storage", "LVM, striped", column="6.12", note="What a user should expect.")

declares a cell of a table, on a test or on one of its parameters. Any number of tests may share a cell.
`record_property("tested", "13.23")` says what exactly a test ran on. With --record-support, the outcomes of
this run replace those of the same tests in docs/support.json. All others are kept.
"""

import datetime
import fcntl
import json
import os
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--record-support",
        action="store_true",
        help="merge the outcomes of tests marked `supports` into docs/support.json",
    )


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "supports(table, row, column='', note=''): a cell of docs/support.md that rests on the test",
    )
    if config.getoption("--record-support"):
        config.pluginmanager.register(Outcomes(config))


def _cell(table, row, column="", note=""):
    return {"table": table, "row": row, "column": column, "note": note}


class Outcomes:
    def __init__(self, config):
        self.root = config.rootpath
        self.whole_files = not any("::" in argument for argument in config.args)
        self.files = set()
        self.cells = {}
        self.results = {}

    def pytest_itemcollected(self, item):
        self.files.add(_file_of(item.nodeid))
        if cells := [_cell(*mark.args, **mark.kwargs) for mark in item.iter_markers("supports")]:
            self.cells[item.nodeid] = cells

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report):
        """A skip is no result, and leaves an earlier one alone. An expected failure is a failure."""
        failed = report.failed or hasattr(report, "wasxfail")
        if report.nodeid in self.cells and (failed or (report.passed and report.when == "call")):
            self.results[report.nodeid] = {
                "outcome": "failed" if failed else "passed",
                "date": datetime.datetime.now(datetime.UTC).date().isoformat(),
                "tested": str(dict(report.user_properties).get("tested", "")),
            }

    def pytest_sessionfinish(self):
        with open(os.open(self.root / "docs/support.json", os.O_RDWR | os.O_CREAT, 0o644), "r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            merged = self.merge(json.loads(file.read() or "{}"))
            lines = [f"{json.dumps(test)}: {json.dumps(entry)}" for test, entry in merged.items()]
            file.seek(0)
            file.write("{\n" + ",\n".join(lines) + "\n}\n")
            file.truncate()

    def merge(self, earlier):
        """In the order of the files' names and, within a file, of its tests."""
        merged = {} if self.whole_files else dict(earlier)
        for test, cells in self.cells.items():
            untested = {"outcome": "untested", "date": "", "tested": ""}
            merged[test] = earlier.get(test, untested) | self.results.get(test, {}) | {"cells": cells}
        merged |= {test: entry for test, entry in earlier.items() if _file_of(test) not in self.files}
        kept = [test for test in merged if Path(self.root, _file_of(test)).exists()]
        return {test: merged[test] for test in sorted(kept, key=_file_of)}


def _file_of(test):
    return test.partition("::")[0]
