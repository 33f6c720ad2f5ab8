"""Whatever the manual points at exists, and so does every page that the code points at."""

import re

import pytest

from tests.support.paths import TOP

PAGES = [TOP / "README.md", TOP / "CHANGELOG.md", *sorted((TOP / "docs").glob("*.md"))]
SOURCE_FOLDERS = ("bpf", "docs", "patches", "scripts", "tests", "user")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each relative link."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


@each_page
def test_source_paths_exist(page):
    paths = re.findall(rf"(?<![\w/.-])(?:{'|'.join(SOURCE_FOLDERS)}|\.ci)/[\w./-]*", page.read_text())
    built = "user/ckpttrace/bin/"
    assert [
        path for path in paths if not path.startswith(built) and not (TOP / path.rstrip(".")).exists()
    ] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links(PAGES[0])}


def test_pages_that_the_code_names_exist():
    named = {
        (str(file.relative_to(TOP)), page)
        for folder in SOURCE_FOLDERS
        for file in (TOP / folder).rglob("*")
        if file.suffix in (".py", ".c", ".h", ".sh", ".mk", ".toml")
        for page in re.findall(r"docs/[\w-]+\.md", file.read_text())
    }
    assert [(file, page) for file, page in named if not (TOP / page).exists()] == []
