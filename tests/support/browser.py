"""A headless Chromium, for the pages."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Chromium: run `make test`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page from a file. The test fails if the page raises, logs or fetches anything."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 900})
    trouble = []

    def open_page(html):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error.stack))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("dialog", lambda dialog: trouble.append(dialog.message))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url)
        )
        page.goto(path.as_uri())
        page.locator(".chart canvas").first.wait_for()
        return page

    yield open_page
    context.close()
    assert trouble == []
