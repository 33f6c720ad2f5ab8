"""The advice in a terminal."""

from collections.abc import Callable

from rich.console import Console, RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.advice.types import Advice
from ckpttrace.postgres.cycles.types import Basis, Interval
from ckpttrace.report.terminal.console import make_console, show
from ckpttrace.report.terminal.widgets import (
    Indented,
    facts,
    heading,
    note,
    paragraph,
    spaced,
    subheading,
    table,
    text,
    warning,
)

_MOST_RELATIONS = 6
_STARTED_BY = {"time": "the timer", "wal": "WAL volume", "requested": "request"}
_ROWS: list[tuple[str, str, Callable[[float | None], str]]] = [
    ("length", "seconds", units.duration),
    ("buffers", "buffers", units.count),
    ("all page writes", "pages_written", units.count),
    ("page images", "page_images", units.count),
    ("WAL", "wal_bytes", units.size),
    ("max_wal_size", "max_wal_size_bytes", units.size),
    ("recovery, about", "recovery_s", units.duration),
]


def print_advice(advice: Advice, console: Console | None = None) -> None:
    limits = [*map(warning, advice.warnings), *map(paragraph, advice.limits)]
    parts = [
        *_proposals(advice),
        _commands(advice),
        _intervals(advice.basis, advice.intervals) if advice.basis else [],
        _images(advice.basis) if advice.basis and advice.basis.relations else [],
        [heading("Limits"), *limits] if limits else [],
    ]
    show(console or make_console(), spaced(parts))


def _proposals(advice: Advice) -> list[list[RenderableType]]:
    parts: list[list[RenderableType]] = [
        [
            subheading(f"{each.setting}: {each.current or '?'} → {each.proposed}"),
            Indented(facts([("Gain", each.gain), ("Price", each.price)])),
        ]
        for each in advice.proposals
    ]
    parts += [
        [
            subheading(f"The finding {each.cause}", each.confidence),
            Indented(facts([("Found", each.summary), ("Change", each.advice)])),
        ]
        for each in advice.unanswered
    ]
    if not parts:
        parts = [[_no_change(advice.basis)]]
    return [[heading("Advice"), *parts[0]], *parts[1:]]


def _no_change(basis: Basis | None) -> RenderableType:
    if basis and basis.image_share is not None:
        return paragraph("Change nothing. No setting would gain enough for its price.", "good")
    if basis and basis.started_by != "wal":
        return paragraph("Change nothing. These inputs show no reason for a change.")
    return paragraph("These inputs cannot tell whether a setting would help. See the limits below.")


def _commands(advice: Advice) -> list[RenderableType]:
    sql = [each.command for each in advice.proposals if each.command.endswith(";")]
    shell = [each.command for each in advice.proposals if each.command not in sql]
    if not advice.proposals:
        return []
    lines = (
        [note("-- In psql, as a superuser:"), *map(text, [*sql, "SELECT pg_reload_conf();"])] if sql else []
    )
    lines += [note("# As root, and in /etc/sysctl.d to keep it:"), *map(text, shell)] if shell else []
    return [heading("To apply", "then record again, and compare"), *lines]


def _intervals(basis: Basis, intervals: list[Interval]) -> list[RenderableType]:
    rows: list[list[RenderableType]] = []
    for label, key, shown in _ROWS:
        values = [getattr(each, key) for each in intervals]
        lows, highs = (
            [getattr(getattr(each, end), key, None) for each in intervals] for end in ("low", "high")
        )
        # The checkpointer often writes all the pages.
        same = key == "pages_written" and all(
            (each.pages_written or 0) <= 1.05 * (each.buffers or 0) for each in intervals
        )
        if values[0] is not None and not same:
            rows.append([label, *map(shown, values)])
            if any(highs) and key != "recovery_s":
                rows += [
                    [note(f"  {word}"), *(note("" if value is None else shown(value)) for value in ends)]
                    for word, ends in (("at least", lows), ("at most", highs))
                ]
    headers = [f"{each.factor:g}×" + " *" * each.extrapolated for each in intervals]
    count, busier = units.plural(len(basis.checkpoints), "cycle"), "the busier " * (basis.source == "log")
    crash = "A crash replays one cycle's WAL, and up to two if it comes during a paced checkpoint."
    return [
        heading(
            "One cycle, if it were longer",
            f"from {busier}{count}, started by {_STARTED_BY[basis.started_by]}",
        ),
        table(["", *headers], rows),
        note(f"{'* An extrapolation. ' * intervals[-1].extrapolated}{crash}"),
    ]


def _images(basis: Basis) -> list[RenderableType]:
    shown = basis.relations[:_MOST_RELATIONS]
    rows = [
        [each.name, each.part or "", units.count(each.page_images), units.percent(each.wal_share)]
        for each in shown
    ]
    share = f"{units.percent(basis.image_share)} of the WAL" * bool(basis.image_share)
    blocks = [heading("Page images", share), table(["", "", "in a cycle", "of the WAL"], rows, align="ll")]
    top = shown[0]
    own = sum(
        each.page_images for each in basis.relations if each.table == top.table and each.part != "index"
    )
    if top.part == "index" and top.page_images > 2 * own:
        blocks.append(
            paragraph(
                f"{top.name} has far more images than its table. Its keys arrive in no order, as random "
                "UUIDs "
                "do, so each changes another page. Keys that grow would change few."
            )
        )
    return blocks
