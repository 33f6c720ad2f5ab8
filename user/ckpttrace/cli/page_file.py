"""Write the file for --html, without ever replacing a file that is not an earlier page."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.text import printable

# An earlier page is recognised by this tag, which templates/page.html writes near the top.
_SIGNATURE = b'<meta name="generator" content="ckpttrace '


def add_html_option(group: "argparse._MutuallyExclusiveGroup") -> None:
    group.add_argument(
        "--html",
        metavar="FILE",
        help="write one self-contained page (- is standard output); an earlier page is kept as FILE.old",
    )


def check_target(name: str) -> None:
    """Refuse a FILE that cannot be written, before any input is read.

    `--html trace.data` is an easy mistake, so an existing file is replaced only if it is one of our pages.
    """
    path = Path(name)
    if _is_stream(name):
        return
    if not path.parent.is_dir():
        raise Problem(f"cannot write {path}: there is no folder {path.parent}", "create it, or name another")
    if os.path.lexists(path) and not _is_page(path):
        raise Problem(
            f"{path} exists and is not a page of ckpttrace's, so it is left alone",
            "--html takes the name of the page to write, as in: --html report.html",
        )
    if os.path.lexists(path) and os.path.lexists(backup := _backup(path)) and not _is_page(backup):
        raise Problem(f"{path} cannot be kept as {backup}, which is in use", "name another file")


def write_page(name: str, page: str) -> None:
    """Write the page to a temporary file and rename it, so that a failure keeps the earlier page."""
    data = page.encode()
    if name == "-":
        sys.stdout.buffer.write(data)
        return
    path = Path(name)
    try:
        if _is_stream(name):
            path.write_bytes(data)
            return
        with tempfile.TemporaryDirectory(prefix=".ckpttrace-", dir=path.parent) as folder:
            new = Path(folder, "page")
            new.write_bytes(data)
            check_target(name)
            if path.exists():
                path.replace(_backup(path))
            new.replace(path)
    except OSError as error:
        raise Problem(f"cannot write {path}: {error.strerror}", "name a file in another folder") from None
    print(f"Wrote {printable(name)}", file=sys.stderr)


def _is_stream(name: str) -> bool:
    return name == "-" or Path(name).is_char_device() or Path(name).is_fifo()


def _is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(256)


def _backup(path: Path) -> Path:
    return path.with_name(f"{path.name}.old")
