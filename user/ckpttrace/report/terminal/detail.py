"""One checkpoint in full: its story, its time, and whose pages it wrote."""

from rich.console import RenderableType

from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.types import Latency
from ckpttrace.postgres.checkpoint.types import Checkpoint, ServerFigures
from ckpttrace.report.prose import checkpoints as words
from ckpttrace.report.prose.order import explain_order
from ckpttrace.report.terminal import path, whatif
from ckpttrace.report.terminal.plots import Bar, group_style
from ckpttrace.report.terminal.widgets import Cell, facts, heading, note, paragraph, spaced, table, text
from ckpttrace.units import count, duration, moment, percent, plural, size

MOST_FILES = 3
MOST_RELATIONS = 6
LATENCY_HEADERS = ("count", "p50", "p99", "max", "total")


def detail(report: Report, checkpoint: Checkpoint, reason: str) -> list[RenderableType]:
    """Everything known about `checkpoint`, which was chosen for `reason`."""
    remark = f"{reason}; --checkpoint N shows another" if reason else moment(checkpoint.start)
    title = heading(f"{checkpoint.kind.capitalize()} {checkpoint.number}", remark)
    return spaced([[title, *spaced(parts(report, checkpoint))], whatif.section(checkpoint)])


def parts(report: Report, checkpoint: Checkpoint, most_rows: int = 0) -> list[list[RenderableType]]:
    """The detail piece by piece. A page has room for `most_rows` in each table."""
    story = [explain_order(checkpoint, report.devices), words.circumstances(checkpoint)]
    return [
        *([paragraph(" ".join(sentences))] for sentences in story if sentences),
        path.pictures(checkpoint),
        _phases(checkpoint),
        _logged(checkpoint),
        path.funnel(checkpoint),
        path.order(checkpoint),
        _relations(checkpoint, most_rows or MOST_RELATIONS),
        path.submitters(checkpoint),
        _latency(checkpoint),
        _slowest_syncs(checkpoint, most_rows or MOST_FILES),
    ]


def latency_cells(latency: Latency) -> list[str]:
    """The cells under LATENCY_HEADERS. With nothing counted there is no duration to give."""
    if not latency.count:
        return ["0"]
    return [
        count(latency.count),
        *map(duration, (latency.p50_s, latency.p99_s, latency.max_s, latency.total_s)),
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
        parts = {"working": seen.working_s, "blocked": seen.blocked_s, "napping": seen.napping_s}
        said = ", ".join(f"{part} {duration(seconds)}" for part, seconds in parts.items() if seconds)
        return f"{said}; the sort took {duration(seen.sort_s)}" if said and seen.sort_s else said
    return ""


def _logged(checkpoint: Checkpoint) -> list[RenderableType]:
    """The rest of the server's log line, for a checkpoint that has nothing finer."""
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


def _relations(checkpoint: Checkpoint, most: int) -> list[RenderableType]:
    relations = checkpoint.relations
    pages = sum(relation.pages for relation in relations)
    if not pages:
        return []
    inherits = any(relation.inherited_bytes for relation in relations)
    ranked = list(enumerate(relations))
    rows: list[list[Cell]] = [
        [
            relation.name,
            count(relation.pages),
            size(relation.bytes),
            size(relation.inherited_bytes) if inherits else "",
            percent(relation.pages / pages),
            Bar(relation.pages / pages, 12, group_style(index)),
        ]
        for index, relation in ranked[:most]
    ]
    if rest := [relation for _, relation in ranked[most:]]:
        rest_pages = sum(relation.pages for relation in rest)
        rows.append(
            [text(f"{count(len(rest))} more", "dim"), count(rest_pages), "", "", percent(rest_pages / pages)]
        )
    headers = ["Relation", "pages", "sent", "inherited" if inherits else "", "share", ""]
    return [table(headers, rows, align="lrrrrl", optional=(5,), titled=True)]


def _latency(checkpoint: Checkpoint) -> list[RenderableType]:
    latency = checkpoint.latency
    if latency is None:
        return []
    rows = [
        [name, *latency_cells(value)]
        for name, value in (
            ("write call", latency.write),
            ("sync_file_range", latency.sync_file_range),
            ("fsync", latency.fsync),
            ("device cache flush", latency.cache_flush),
        )
        if value
    ]
    # These overlap in time, so a total would mislead.
    rows += [
        [name, *latency_cells(value)[:4]]
        for name, value in (
            ("request in the queue", latency.queue),
            ("request on the device", latency.device),
            ("read meanwhile", latency.read),
            ("page, write call to disk", latency.time_to_disk),
        )
        if value and value.count
    ]
    return [table(["Latency", *LATENCY_HEADERS], rows, optional=(5,), titled=True)]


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
