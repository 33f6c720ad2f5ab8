"""Find the tables and columns that a query reads, so that no others have to be made."""

import json
import re
from collections.abc import Iterator
from typing import Any

import duckdb

from ckpttrace.export.tables.schema import SCHEMAS

# These table functions describe the database itself, so it must be as the reference describes it.
_INTROSPECTION = ("duckdb_", "pragma_")


def columns_read(database: duckdb.DuckDBPyConnection, sql: str) -> dict[str, list[str]] | None:
    """The columns of each table that DuckDB's plan for `sql` scans, or None if the plan cannot tell."""
    if any(each.type != duckdb.StatementType.SELECT for each in database.extract_statements(sql)):
        return None
    # The tables are still empty, and the other optimizers would conclude that nothing needs to be read.
    others = "SELECT string_agg(name, ',') FROM duckdb_optimizers() WHERE name <> 'unused_columns'"
    database.execute("SET disabled_optimizers = ?", database.execute(others).fetchall()[0])
    plan = json.loads(
        database.execute("SELECT json_serialize_plan(?, optimize := true)", [sql]).fetchall()[0][0]
    )
    database.execute("RESET disabled_optimizers")
    if plan["error"]:
        return None
    read: dict[str, set[int]] = {}
    for scan in _scans(plan):
        if (table := (scan.get("function_data") or {}).get("table")) in SCHEMAS:
            read.setdefault(table, set()).update(column["index"] for column in scan["column_indexes"])
        elif scan["qname"]["path"][-1].startswith(_INTROSPECTION):
            return None
    return {table: [name for at, name in enumerate(SCHEMAS[table]) if at in read[table]] for table in read}


def tables_named(sql: str) -> list[str]:
    """The tables whose name is anywhere in `sql`. They include all that it can read."""
    words = set(re.findall(r"\w+", sql.lower()))
    return [table for table in SCHEMAS if table in words]


def _scans(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and node.get("type") == "LOGICAL_GET":
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _scans(child)
