"""Rewrite the tables of docs/support.md from the outcomes that `pytest --record-support` has kept."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parents[1] / "docs"
BEGIN = "<!-- Written by scripts/support_table.py from support.json -->\n"
END = "<!-- End of the written part -->\n"
FIRST_TABLES = ["Kernels", "Storage", "PostgreSQL", "Deployments", "Faults"]
UNTESTED = "*untested*"

Entry = dict[str, Any]


def cell(tests: list[Entry]) -> str:
    """It passes only if every test that it rests on has."""
    outcomes = {test["outcome"] for test in tests}
    if "failed" in outcomes:
        return "**fails**"
    if outcomes != {"passed"}:
        return UNTESTED
    tested = ", ".join(_distinct(test["tested"] for test in tests))
    return f"yes ({tested})" if tested else "yes"


def table(title: str, tests: list[Entry]) -> list[str]:
    """Each of `tests` has the keys of an outcome and of one cell."""
    columns = list(dict.fromkeys(test["column"] for test in tests))
    noted = any(test["note"] for test in tests)
    rows = [["", *(column or "Result" for column in columns), *["Note"] * noted]]
    for row in _distinct(test["row"] for test in tests):
        own = [test for test in tests if test["row"] == row]
        cells = [cell([test for test in own if test["column"] == column]) for column in columns]
        rows.append([row, *cells, *[" ".join(_distinct(test["note"] for test in own))] * noted])
    lines = ["| " + " | ".join(text.replace("|", "\\|") for text in row) + " |" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    dates = sorted(_distinct(test["date"] for test in tests))
    when = " to ".join(_distinct([dates[0], dates[-1]])) if dates else "never"
    return [f"## {title}", "", *lines, "", f"Last run: {when}.", ""]


def page(old: str, outcomes: dict[str, Entry]) -> str:
    tests = [outcome | one for outcome in outcomes.values() for one in outcome["cells"]]
    lines = [""]
    for title in _distinct([*FIRST_TABLES, *(test["table"] for test in tests)]):
        if own := [test for test in tests if test["table"] == title]:
            lines += table(title, own)
    return old[: old.index(BEGIN)] + BEGIN + "\n".join(lines) + "\n" + old[old.index(END) :]


def _distinct(words: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, words)))


if __name__ == "__main__":
    target = DOCS / "support.md"
    target.write_text(page(target.read_text(), json.loads((DOCS / "support.json").read_text())))
