"""A comparison of runs of --dir in a terminal, as Markdown, as a mail and as a page."""

from rich.console import RenderableType

from ckpttrace.report.compare import markdown
from ckpttrace.report.compare.mail import mail_of
from ckpttrace.report.compare.tables import FigureCell, FigureRow, figure_cell, legend
from ckpttrace.report.compare.terminal import FigureTable, SettingTable
from ckpttrace.report.compare.types import Variant
from ckpttrace.report.directory.compare import DirectoryComparison
from ckpttrace.report.directory.figures import FIGURES, LAYERS
from ckpttrace.report.html.page import render_page
from ckpttrace.report.terminal.widgets import facts, heading, note, spaced, table, warning
from ckpttrace.text import printable
from ckpttrace.units import UNKNOWN, count, listing, plural


def sections(comparison: DirectoryComparison) -> list[list[RenderableType]]:
    names, settings = [printable(each.name) for each in comparison.variants], _setting_rows(comparison)
    return [
        _opening(comparison),
        [heading("Settings that differ"), SettingTable(["", *names], settings)] if settings else [],
        [heading("Figures"), FigureTable(names, _figure_rows(comparison)), note(legend(comparison.variants))],
    ]


def to_mail(comparison: DirectoryComparison) -> str:
    return mail_of(sections(comparison), comparison.commands)


def to_markdown(comparison: DirectoryComparison) -> str:
    plain, names = markdown.plain, [each.name for each in comparison.variants]
    blocks = ["## Comparison", *(f"**{plain(name)}.** {plain(said)}" for name, said in _outcomes(comparison))]
    blocks += [
        *(f"> **Warning:** {plain(said)}" for said in comparison.warnings),
        *map(plain, comparison.notes),
    ]
    rows = [["", *names], *_setting_rows(comparison), *_plain_rows(comparison)]
    blocks += [markdown.table([list(map(plain, row)) for row in rows]), plain(legend(comparison.variants))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def to_page(comparison: DirectoryComparison) -> str:
    rows = table(
        ["", *(each.name for each in comparison.variants)],
        [*_setting_rows(comparison), *_plain_rows(comparison)],
    )
    figures = [heading("Settings and figures"), rows, note(legend(comparison.variants))]
    return render_page(
        "sections.html", title="Writeback compared", blocks=spaced([_opening(comparison), figures])
    )


def _opening(comparison: DirectoryComparison) -> list[RenderableType]:
    runs = f"{plural(len(comparison.variants), 'variant')}, {plural(len(comparison.runs), 'run')}"
    said = [*map(warning, comparison.warnings), *map(note, comparison.notes)]
    return [heading("Comparison", runs), *spaced([[facts(_outcomes(comparison))], said])]


def _outcomes(comparison: DirectoryComparison) -> list[tuple[str, str]]:
    """Each variant's causes, and the figures in which it clearly differs from the baseline."""
    baseline, found = comparison.variants[0], []
    for each in comparison.variants:
        causes = [f.cause for run in comparison.runs if run.name == each.name for f in run.report.findings]
        usual = [cause for cause in dict.fromkeys(causes) if causes.count(cause) > each.runs / 2]
        said = ["The baseline." if each is baseline else _changes(baseline, each)]
        found.append((each.name, " ".join(said + [f"Found: {listing(usual)}."] * bool(usual))))
    return found


def _changes(baseline: Variant, variant: Variant) -> str:
    moved: dict[str, list[str]] = {"Better": [], "Worse": []}
    for key, (figure, _) in FIGURES.items():
        change, old, new = variant.changes[key], baseline.figures[key], variant.figures[key]
        if change and old and new and figure.better and change.verdict in ("higher", "lower"):
            said = f"{figure.label} from {figure.unit.show(old.median)} to {figure.unit.show(new.median)}"
            moved["Better" if change.verdict == figure.better else "Worse"].append(said)
    return (
        " ".join(f"{word}: {listing(own)}." for word, own in moved.items() if own) or "No clear difference."
    )


def _setting_rows(comparison: DirectoryComparison) -> list[list[str]]:
    return [[each.name, *(value or UNKNOWN for value in each.values)] for each in comparison.settings]


def _figure_rows(comparison: DirectoryComparison) -> dict[str, list[FigureRow]]:
    variants = comparison.variants
    layers = {
        title: [
            FigureRow(
                figure.label,
                figure.definition,
                [figure_cell(figure, each, each is variants[0]) for each in variants],
            )
            for figure, _ in figures
            if any(each.figures[figure.key] for each in variants)
        ]
        for title, figures in LAYERS.items()
    }
    runs = FigureRow("runs", "Repeats of the variant.", [FigureCell(count(each.runs)) for each in variants])
    return {"": [runs]} | {title: rows for title, rows in layers.items() if rows}


def _plain_rows(comparison: DirectoryComparison) -> list[list[str]]:
    return [
        [row.label, *(" ".join(filter(None, (cell.value, cell.spread, cell.change))) for cell in row.cells)]
        for rows in _figure_rows(comparison).values()
        for row in rows
    ]
