"""The comparison as Markdown whose source also reads well in a plain-text mail."""

import re
from collections.abc import Sequence

from ckpttrace.report.compare import tables
from ckpttrace.report.compare.explain import explain
from ckpttrace.report.compare.types import Comparison
from ckpttrace.report.terminal.widgets import WholeLines
from ckpttrace.text import printable

# An underscore inside a word, as in every setting's name, is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&$]|(?<!\w)_+|_+(?!\w)|~(?=\S*~)|^#")


def to_markdown(comparison: Comparison) -> str:
    """The terminal's comparison without its plots."""
    names = [variant.name for variant in comparison.variants]
    explained = explain(comparison)
    blocks = [f"## Comparison: {plain(comparison.experiment)}" if comparison.experiment else "## Comparison"]
    blocks += [
        f"**{plain(each.title)}.** {plain(f'{each.outcome} {each.headline}')}".rstrip() for each in explained
    ]
    blocks += [f"> **Warning:** {plain(warning)}" for warning in tables.warnings(comparison)]
    blocks += map(plain, tables.remarks(comparison))
    if settings := tables.setting_rows(comparison):
        blocks.append(table([list(map(plain, row)) for row in [["Setting", *names], *settings]]))
    rows = [["", *map(plain, names)]]
    for title, group in tables.figure_rows(comparison).items():
        rows += [[f"**{title}**", *[""] * len(names)]] if title else []
        rows += [[row.label, *map(cell, row.cells)] for row in group]
    blocks += [table(rows), *map(plain, [tables.legend(comparison.variants), *tables.outliers(comparison)])]
    legend, throughputs = tables.throughput_rows(comparison)
    if throughputs:
        lines = [legend, *WholeLines(throughputs).aligned()]
        # Indented, so that no name can close a fence.
        blocks += ["### Throughput", "\n".join(f"    {line}" for line in lines)]
    for each in explained:
        if each.layers:
            cause = f" ({each.cause})" if each.cause else ""
            layers = "\n".join(f"- **{layer}.** {plain(said)}" for layer, said in each.layers)
            blocks += [f"### {plain(each.title + cause)}", layers]
    return "\n\n".join(filter(None, blocks)) + "\n"


def plain(value: str) -> str:
    """`value` with everything escaped that Markdown would take for markup."""
    return _MARKUP.sub(lambda match: "".join(f"\\{sign}" for sign in match[0]), printable(value))


def cell(entry: tables.FigureCell) -> str:
    parts = (entry.value, entry.spread, f"({entry.change})" if entry.change else "")
    return plain(" ".join(filter(None, parts)))


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(
        f"| {' | '.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])} |"
        for row in [rows[0], rule, *rows[1:]]
    )
