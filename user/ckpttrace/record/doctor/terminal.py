"""`doctor`'s examination on a terminal."""

from itertools import groupby

from rich.console import Group, RenderableType

from ckpttrace.record.doctor.types import Check, Examination, Probe
from ckpttrace.report.terminal.widgets import facts, hanging, heading, paragraph, spaced, text
from ckpttrace.units import plural

_STYLES = {"ok": "good", "gap": "warn", "failed": "bad", "unknown": "dim"}
_TITLES = {
    "install": "Installation",
    "kernel": "Kernel",
    "server": "Server",
    "storage": "Storage",
    "sql": "SQL",
    "trial": "Trial recording",
}


def blocks(found: Examination) -> list[RenderableType]:
    """The verdict comes last, where it stays on the screen."""
    notes = {"install": f"ckpttrace {found.version}", "kernel": f"Linux {found.kernel}, {found.machine}"}
    areas = [
        [heading(_TITLES[area], notes.get(area, "")), *map(_check, checks)]
        for area, checks in groupby(found.checks, key=lambda check: check.area)
    ]
    return spaced([_attached(found.attached or []), *areas, [_verdict(found)]])


def _check(check: Check) -> RenderableType:
    lines = [paragraph(line) for line in check.text.split("\n")]
    if check.fix:
        lines.append(hanging(text("fix:", "accent"), paragraph(check.fix), gap=1))
    return hanging(text(check.status.ljust(7), _STYLES[check.status]), Group(*lines))


def _attached(probes: list[Probe]) -> list[RenderableType]:
    rows: dict[str, dict[str, None]] = {}
    for probe in probes:
        if probe.kind in ("syscall", "fentry"):
            label, name = "System calls" + ", fentry" * (probe.kind == "fentry"), probe.name.split("_", 2)[-1]
        elif probe.kind == "tracepoint":
            label, name = "Tracepoints", probe.name
        else:
            label, name = f"{probe.scope.capitalize()}, {probe.kind.replace('usdt', 'USDT')}", probe.name
        rows.setdefault(label, {})[name] = None
    if not rows:
        return []
    return [
        heading("Attached", f"{plural(len(probes), 'probe')}, all removed again"),
        facts((label, ", ".join(names)) for label, names in rows.items()),
    ]


def _verdict(found: Examination) -> RenderableType:
    gaps = sum(check.status == "gap" for check in found.checks)
    if found.can_record is None:
        return paragraph("Nothing found rules a recording out, but only root can try one.", "warn")
    if not found.can_record:
        of_server = any(check.area == "server" for check in found.checks)
        return paragraph(
            "Recording does not work yet." + " `ckpttrace report SERVER_LOG` needs none." * of_server, "bad"
        )
    if gaps:
        return paragraph(f"Recording works, with {plural(gaps, 'gap')}.", "warn")
    return paragraph("Recording works.", "good")
