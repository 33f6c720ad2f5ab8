"""Write rows as CSV that is safe to open in a spreadsheet and to print on a terminal."""

from collections.abc import Iterable
from itertools import chain
from typing import BinaryIO

import duckdb

from ckpttrace.export.result import is_number
from ckpttrace.text import printable

# Text in quotes, with a leading ' if a spreadsheet would run it as a formula. A setting such as -1 is none.
_TEXT = r"""'"' || CASE WHEN regexp_matches({0}, '^ *[-=+@]')
    AND NOT regexp_full_match({0}, '-[0-9]+(\.[0-9]+)?') THEN '''' ELSE '' END
    || replace({0}, '"', '""') || '"'"""
_TIME = "strftime({0}::TIMESTAMP, '%Y-%m-%d %H:%M:%S.%fZ')"


def csv_lines(rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Each row as one line of CSV, in which null is an empty cell.

    DuckDB's own CSV writer needs a file's name, and guards against neither formulas nor terminal escapes.
    """
    cells = (_cell(f"#{number}", kind) for number, kind in enumerate(rows.types, 1))
    return rows.select("concat(" + ", ',', ".join(cells) + ")")


def write_csv(file: BinaryIO, columns: list[str], lines: Iterable[tuple[str]]) -> None:
    """Write a header and the rows of `csv_lines`, with control characters as escapes."""
    with duckdb.connect() as database:
        header = csv_lines(database.values([printable(name) for name in columns])).fetchall()
    file.writelines(f"{printable(line)}\n".encode() for (line,) in chain(header, lines))


def _cell(column: str, kind: duckdb.sqltypes.DuckDBPyType) -> str:
    if is_number(kind) or kind.id in ("boolean", "date", "timestamp"):
        return f"{column}::VARCHAR"
    if kind.id == "timestamp with time zone":
        return _TIME.format(column)
    return _TEXT.format(f"{column}::VARCHAR")
