"""The detail of one checkpoint: its order, phases, tables and latencies."""

from rich.console import RenderableType

from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.types import Latency
from ckpttrace.postgres.checkpoint.types import Checkpoint, ServerFigures
from ckpttrace.report.figures import FIGURES, LAYERS
from ckpttrace.report.prose import checkpoints as words
from ckpttrace.report.prose.order import explain_order
from ckpttrace.report.tables import by_table
from ckpttrace.report.terminal import checkpoint_io, whatif
from ckpttrace.report.terminal.plots import Bar, group_style
from ckpttrace.report.terminal.widgets import Cell, facts, heading, note, paragraph, spaced, table, text
from ckpttrace.units import count, duration, moment, percent, plural, size

_MOST_FILES = 3
_MOST_TABLES = 6
# These operations overlap in time, so a total of their latencies would mislead.
_OVERLAPPING = ("queue", "device", "read", "time_to_disk")


def detail(report: Report, checkpoint: Checkpoint, reason: str) -> list[RenderableType]:
    """Everything known about `checkpoint`, which was chosen for `reason`."""
    remark = f"{reason}; --checkpoint N shows another" if reason else moment(checkpoint.start)
    title = heading(words.title(checkpoint), remark)
    return spaced([[title, *spaced(parts(report, checkpoint))], whatif.section(checkpoint)])


def parts(report: Report, checkpoint: Checkpoint, most_rows: int = 0) -> list[list[RenderableType]]:
    """The parts of the detail. `most_rows` raises the limit on tables and fsyncs for the HTML page."""
    story = [explain_order(checkpoint, report.devices), words.circumstances(checkpoint)]
    return [
        *([paragraph(" ".join(sentences))] for sentences in story if sentences),
        checkpoint_io.pictures(checkpoint),
        _phases(checkpoint),
        _logged(checkpoint),
        checkpoint_io.funnel(checkpoint),
        checkpoint_io.order(checkpoint),
        _tables(checkpoint, most_rows or _MOST_TABLES),
        checkpoint_io.submitters(checkpoint),
        _latency(checkpoint),
        _slowest_syncs(checkpoint, most_rows or _MOST_FILES),
    ]


def _phases(checkpoint: Checkpoint) -> list[RenderableType]:
    total = words.total(checkpoint)
    if total.seconds is None:
        return []
    rows: list[list[Cell]] = []
    for phase in words.phases(checkpoint).values():
        if phase.seconds is None:
            rows.append([phase.name, "not seen"])
            continue
        share = phase.seconds / total.seconds if total.seconds else None
        rows.append(
            [phase.name, str(phase), Bar(share, 16), paragraph(_phase_remark(checkpoint, phase.name))]
        )
    rows.append(["total", str(total)])
    return [table(["Phase", "time", "", ""], rows, align="lrll", flexible=3, titled=True)]


def _phase_remark(checkpoint: Checkpoint, name: str) -> str:
    if name == "sync" and checkpoint.sync_files is not None:
        longest = f", longest {duration(checkpoint.longest_sync_s)}" if checkpoint.longest_sync_s else ""
        return plural(checkpoint.sync_files, "file") + longest
    if name == "write" and (seen := checkpoint.phases):
        parts = [FIGURES[key] for key in ("working_s", "blocked_s", "napping_s")]
        said = ", ".join(f"{p.label} {duration(seconds)}" for p in parts if (seconds := p.read(checkpoint)))
        return f"{said}; the sort took {duration(seen.sort_s)}" if said and seen.sort_s else said
    return ""


def _logged(checkpoint: Checkpoint) -> list[RenderableType]:
    """The other figures in the server's log line, for a checkpoint that was not traced."""
    if checkpoint.io:
        return []
    server = checkpoint.server or ServerFigures()
    pairs = []
    if checkpoint.buffers is not None:
        slru = "" if server.slru_buffers is None else f", and {count(server.slru_buffers)} of SLRU"
        pairs.append(("Buffers", count(checkpoint.buffers) + slru))
    if server.distance_bytes is not None:
        estimate = (
            f"; the server's estimate is {size(server.estimate_bytes)}" if server.estimate_bytes else ""
        )
        pairs.append(("WAL", f"{size(server.distance_bytes)} since the one before{estimate}"))
    files = {"added": server.wal_added, "removed": server.wal_removed, "recycled": server.wal_recycled}
    if known := [f"{count(amount)} {verb}" for verb, amount in files.items() if amount is not None]:
        pairs.append(("WAL files", ", ".join(known)))
    hint = note("A log does not show order, requests or the device: sudo ckpttrace record does.")
    return [facts(pairs), hint] if pairs else [hint]


def _tables(checkpoint: Checkpoint, most: int) -> list[RenderableType]:
    tables = by_table(checkpoint.relations)
    pages = sum(each.pages for each in tables)
    if not pages:
        return []
    inherits, indexed = (
        any(each.inherited_bytes for each in tables),
        any(e.index_pages for e in tables[:most]),
    )
    rows: list[list[Cell]] = [
        [
            each.name + f" ({plural(each.partitions, 'partition')})" * bool(each.partitions),
            count(each.pages),
            count(each.index_pages) * indexed,
            size(each.bytes),
            size(each.inherited_bytes) * inherits,
            percent(each.pages / pages),
            Bar(each.pages / pages, 12, group_style(index)),
        ]
        for index, each in enumerate(tables[:most])
    ]
    if rest := tables[most:]:
        rest_pages = sum(each.pages for each in rest)
        rows.append(
            [
                text(f"{count(len(rest))} more", "dim"),
                count(rest_pages),
                "",
                "",
                "",
                percent(rest_pages / pages),
            ]
        )
    headers = ["Table", "pages", "of indexes" * indexed, "sent", "inherited" * inherits, "share", ""]
    return [table(headers, rows, align="lrrrrrl", optional=(6,), titled=True)]


def _latency(checkpoint: Checkpoint) -> list[RenderableType]:
    rows = []
    for figure in LAYERS["Latency"]:
        latency: Latency | None = figure.read(checkpoint)
        summed = figure.key not in _OVERLAPPING
        if latency and latency.count:
            times = [latency.p50_s, latency.p99_s, latency.max_s, *([latency.total_s] if summed else [])]
            rows.append([figure.label, count(latency.count), *map(figure.unit.show, times)])
        elif latency and summed:
            rows.append([figure.label, "0"])
    headers = ["Latency", "count", "p50", "p99", "max", "total"]
    return [table(headers, rows, optional=(5,), titled=True)] if rows else []


def _slowest_syncs(checkpoint: Checkpoint, most: int) -> list[RenderableType]:
    ranked = sorted(checkpoint.slowest_syncs, key=lambda sync: -sync.seconds)
    rows: list[list[Cell]] = []
    for rank, sync in enumerate(ranked):
        trouble = f"failed: {sync.error}" if sync.error else "" if sync.returned else "still open"
        if rank < most or trouble:
            file = text("" if sync.path == sync.name else sync.path, "dim")
            remark = text(trouble, "bad") if trouble or sync.in_sync_phase else text("other phase", "dim")
            rows.append([sync.name, words.sync_time(sync), remark, file])
    if not rows:
        return []
    return [table(["Slowest fsyncs", "time", "", ""], rows, align="lrll", optional=(3,), titled=True)]
