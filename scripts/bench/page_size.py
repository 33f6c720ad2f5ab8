"""The size of the page for a real trace repeated to millions of events, and how soon it is drawn.

Usage: page_size.py TRACE [MILLIONS...]
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from report_scale import repeat, run

from ckpttrace.trace.reader import Trace

OPENINGS = 5
# Milliseconds from the start of loading until every chart in the layout has been drawn.
DRAWN = """() => [...document.querySelectorAll(".chart")]
    .every((box) => !box.clientWidth || box.querySelector("canvas")) && performance.now()"""


def seconds_to_draw(page_path: Path) -> list[float]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        found = []
        for _ in range(OPENINGS):
            page = browser.new_page(bypass_csp=True)
            page.goto(page_path.as_uri())
            found.append(page.wait_for_function(DRAWN).json_value() / 1000)
            page.close()
        return found


def main() -> None:
    trace = Trace.open(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        path, page = Path(folder, "trace"), Path(folder, "page.html")
        for millions in map(float, sys.argv[2:] or ["1", "10"]):
            repeat(trace, millions * 1e6, path)
            plain, written = run("report", path)[0], run("report", path, "--html", page)[0]
            drawn = seconds_to_draw(page)
            print(
                f"{millions:g} million events: {page.stat().st_size / 2**20:.2f} MB, made in {written:.1f} s "
                f"(the terminal report: {plain:.1f} s), drawn in {statistics.median(drawn):.2f} s "
                f"({min(drawn):.2f} to {max(drawn):.2f})"
            )


if __name__ == "__main__":
    main()
