"""Write the JSON Schemas in docs/ and the tables of figures in docs/reference.md.

Run it after changing a field of the report, the docstring of its type, or the catalogue of figures.
"""

import json
from pathlib import Path

from ckpttrace.report.figures import LAYERS, Figure
from ckpttrace.report.json_output import advice_schema, comparison_schema, directory_schema, report_schema

DOCS = Path(__file__).resolve().parent.parent / "docs"
OPENING, CLOSING = "<!-- figures -->\n", "<!-- /figures -->\n"


def schema_files() -> dict[Path, str]:
    schemas = {
        "report": report_schema(),
        "comparison": comparison_schema(),
        "advice": advice_schema(),
        "directory": directory_schema(),
    }
    return {DOCS / f"{name}.schema.json": json.dumps(each, indent=2) + "\n" for name, each in schemas.items()}


def with_figures(page: str) -> str:
    """`page` with one table for each layer between its two marker lines."""
    if not 0 <= page.find(OPENING) < page.find(CLOSING):
        raise SystemExit(f"docs/reference.md needs the line {OPENING.strip()} and then {CLOSING.strip()}")
    tables = [f"\n### {layer}\n\n{_table(figures)}" for layer, figures in LAYERS.items()]
    return page[: page.index(OPENING)] + OPENING + "".join(tables) + "\n" + page[page.index(CLOSING) :]


def _table(figures: list[Figure]) -> str:
    """A column that no figure of the layer fills is left out."""
    columns = {
        "Figure": [each.label for each in figures],
        "Key": [f"`{each.key}`" for each in figures],
        "Unit": [each.unit.name for each in figures],
        "Better": [each.better or "" for each in figures],
        "Definition": [each.definition for each in figures],
        "Tolerance": [_tolerance(each) for each in figures],
        "Noise": [f"{100 * each.tolerance.noise:g} %" if each.tolerance.noise else "" for each in figures],
    }
    rows = zip(*([header, "---", *cells] for header, cells in columns.items() if any(cells)), strict=True)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _tolerance(figure: Figure) -> str:
    if not figure.pool:
        return ""
    relative, absolute, unit = figure.tolerance.relative, figure.tolerance.absolute, figure.unit
    limits = [f"{100 * relative:g} %"] if relative else []
    if absolute:
        limits.append(f"{absolute * unit.points:g} pt" if unit.points else unit.show(absolute))
    return " or ".join(limits)


if __name__ == "__main__":
    for path, text in schema_files().items():
        path.write_text(text, encoding="utf-8")
    reference = DOCS / "reference.md"
    reference.write_text(with_figures(reference.read_text(encoding="utf-8")), encoding="utf-8")
