"""The comparison as plain text for a mailing list: ASCII, 72 columns, and all that repeats it."""

import io
import shlex
import textwrap
from collections.abc import Sequence

from rich.console import RenderableType

from ckpttrace import __version__
from ckpttrace.kernel.types import Device
from ckpttrace.report.compare import terminal
from ckpttrace.report.compare.settings import run_settings
from ckpttrace.report.compare.types import Comparison
from ckpttrace.report.terminal.console import make_console, show
from ckpttrace.report.terminal.widgets import facts, heading, spaced, text

WIDTH = 72
_BUILD = ("postgres", "server version", "kernel", "filesystem", "scheduler", "dirty limit", "WAL disk")
_SETTINGS = (
    *("checkpoint_", "shared_buffers", "max_wal_size", "full_page_writes", "wal_compression", "fsync"),
    *("synchronous_commit", "backend_flush_after", "bgwriter_flush_after", "dirty_"),
)


def to_mail(comparison: Comparison) -> str:
    parts = [
        terminal.opening(comparison),
        _set_up(comparison),
        terminal.settings(comparison),
        terminal.figures(comparison),
        terminal.throughput(comparison),
    ]
    return mail_of(parts, comparison.commands)


def mail_of(sections: Sequence[Sequence[RenderableType]], commands: Sequence[str]) -> str:
    again = [heading("To repeat it"), *(text(line) for each in commands for line in _wrapped(each))]
    parts = [*sections, again * bool(commands)]
    with io.TextIOWrapper(io.BytesIO(), "ascii") as page:
        show(make_console(file=page, width=WIDTH, colour=False), spaced(parts))
        page.seek(0)
        # An escape for a letter outside ASCII lengthens its line.
        lines = (
            textwrap.wrap(line, WIDTH, drop_whitespace=False) or [""] for line in page.read().splitlines()
        )
        return "".join(f"{part}\n" for parts in lines for part in parts)


def _set_up(comparison: Comparison) -> list[RenderableType]:
    """What all the runs have in common. The rest is under the settings that differ."""
    differing = {setting.name for setting in comparison.settings}
    known = {
        n: value for run in comparison.runs for n, value in run_settings(run).items() if n not in differing
    }
    disks = dict.fromkeys(_disk(device) for run in comparison.runs for device in run.report.devices)
    settings = [f"{name}={value}" for name, value in sorted(known.items()) if name.startswith(_SETTINGS)]
    pairs = [
        ("ckpttrace", __version__),
        *((name, known.get(name, "")) for name in _BUILD),
        ("disk", "; ".join(disks)),
        ("settings", " ".join(settings)),
    ]
    return [heading("Set-up"), facts(pair for pair in pairs if pair[1])]


def _disk(device: Device) -> str:
    kind = (
        "virtual"
        if device.virtual
        else {True: "rotating", False: "not rotating", None: ""}[device.rotational]
    )
    cache = {True: "write cache", False: "no write cache", None: ""}[device.write_cache]
    return ", ".join(filter(None, [device.name, kind, "RAID" * device.raid, cache]))


def _wrapped(command: str) -> list[str]:
    """A command in lines that a shell joins again. A word too long for a line goes on at the margin."""
    lines = [""]
    for word in shlex.split(command):
        if lines[-1] and len(lines[-1]) + len(shlex.quote(word)) > WIDTH - 3:
            lines[-1:] = [f"{lines[-1]}\\", "  "]
        first, *rest = (word[at : at + WIDTH - 12] for at in range(0, len(word) or 1, WIDTH - 12))
        lines[-1] += shlex.quote(first)
        for part in rest:
            lines[-1:] = [f"{lines[-1]}\\", shlex.quote(part)]
        lines[-1] += " "
    return lines
