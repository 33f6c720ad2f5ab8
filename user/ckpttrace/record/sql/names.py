"""Name the relations of every database."""

import json
from collections.abc import Callable, Iterator, Mapping

import psycopg

from ckpttrace.record.sql.connect import Connector, Unreachable, reason

# One connection reads one page and leaves. DROP and CREATE DATABASE wait five seconds for
# other sessions to go, which is longer than the statement timeout lets a page take.
PAGE_ROWS = 20_000
_FEWEST_ROWS = 300
_NOTE_BYTES = 256 << 10

# As bytes, since a name is in the encoding of the database from which it was created.
# convert_to() would refuse one that is not valid in this database's.
_DATABASES = r"""
SELECT decode(replace(datname, '\', '\\'), 'escape') FROM pg_database
WHERE datallowconn AND datconnlimit <> -2 ORDER BY datistemplate, oid
"""
# No lock is taken on the relations. A TOAST table's index belongs to the table, as the TOAST table does.
# Subqueries, unlike joins, cost one look-up for each row of the page, whatever the catalog's size and
# statistics. The system's own TOAST tables are not in pg_depend.
_RELATIONS = """
WITH builtin AS MATERIALIZED (
    SELECT oid, reltoastrelid FROM pg_class WHERE oid < 16384 AND reltoastrelid <> 0
), page AS MATERIALIZED (
    SELECT oid, relname, relkind, relisshared,
           (SELECT nspname FROM pg_namespace n WHERE n.oid = relnamespace),
           (SELECT indrelid FROM pg_index WHERE relkind = 'i' AND indexrelid = c.oid)
    FROM pg_class c WHERE oid > %s::oid AND relkind IN ('r', 'i', 't', 'm', 'S') ORDER BY oid LIMIT %s
), owned AS MATERIALIZED (
    SELECT *, CASE WHEN c.nspname !~ '^pg_toast' THEN c.indrelid ELSE coalesce(
        (SELECT min(refobjid) FROM pg_depend
         WHERE classid = 'pg_class'::regclass AND objid = coalesce(c.indrelid, c.oid)
           AND refclassid = 'pg_class'::regclass AND deptype = 'i'),
        (SELECT min(b.oid) FROM builtin b WHERE b.reltoastrelid = coalesce(c.indrelid, c.oid)),
        c.indrelid) END AS owner
    FROM page c
)
SELECT c.oid, pg_relation_filepath(c.oid), c.relisshared, c.nspname, c.relname, c.relkind::text, (
    SELECT (SELECT nspname FROM pg_namespace n WHERE n.oid = o.relnamespace) || '.' || o.relname
    FROM pg_class o WHERE o.oid = c.owner
), (
    SELECT (SELECT nspname FROM pg_namespace n WHERE n.oid = r.relnamespace) || '.' || r.relname
    FROM pg_class r WHERE r.oid = (
        SELECT pg_partition_root(p.oid)::oid FROM pg_class p
        WHERE p.oid = coalesce(c.owner, c.oid) AND p.relispartition)
)
FROM owned c
"""
# Compiling the query takes longer than running it, and a spill would write to the disk being measured.
_PLANNING = "SET jit = off; SET enable_seqscan = off; SET enable_sort = off; SET work_mem = '16MB'"

Relation = dict[str, str | int | None]


class Namer:
    """Sends `relations` notes, each with only what is new or renamed."""

    def __init__(self, connector: Connector, send: Callable[[Mapping[str, object]], None]) -> None:
        self._connector, self._send = connector, send
        self._sent: dict[str, int] = {}

    def forget(self) -> None:
        """Make the next pass send every name."""
        self._sent = {}

    def refresh(self) -> bool:
        """One pass over every database: True if none failed. Raises if not even their list can be had."""
        seen: dict[str, int] = {}
        failed: dict[str, str] = {}
        for database in self._databases():
            try:
                for page in self._pages(database):
                    marks = {path: hash(tuple(relation.values())) for path, relation in page.items()}
                    news = [p for p, mark in marks.items() if mark != seen.get(p, self._sent.get(p))]
                    self._publish({path: page[path] for path in news})
                    seen |= marks
            except (Unreachable, psycopg.Error) as error:
                failed[database] = reason(error)
        self._sent = seen
        # One that has been dropped meanwhile is not worth a remark.
        if failed and (missed := [name for name in self._databases() if name in failed]):
            others = f" and {len(missed) - 1} more" if len(missed) > 1 else ""
            text = f"Relations in database {missed[0]}{others} may be shown by path: {failed[missed[0]]}."
            self._send({"type": "remark", "text": text})
        return not failed

    def _databases(self) -> list[str]:
        with self._connector.home() as connection:
            rows = connection.execute(_DATABASES).fetchall()
        return [name.decode(errors="backslashreplace") for (name,) in rows]

    def _pages(self, database: str) -> Iterator[dict[str, Relation]]:
        after, size = 0, PAGE_ROWS
        while True:
            try:
                with self._connector.database(database) as connection:
                    connection.execute(_PLANNING)
                    rows = connection.execute(_RELATIONS, (after, size)).fetchall()
            except psycopg.errors.QueryCanceled:
                # The statement timed out. Names matter most on a struggling server, so try smaller pages.
                size //= 8
                if size < _FEWEST_ROWS:
                    raise
                continue
            yield {
                path: {
                    "database": None if shared else database,
                    "schema": schema,
                    "name": name,
                    "kind": kind,
                    "owner": owner,
                    "oid": oid,
                }
                | ({"root": root} if root else {})
                for oid, path, shared, schema, name, kind, owner, root in rows
                if path
            }
            if len(rows) < size:
                return
            after = max(row[0] for row in rows)

    def _publish(self, relations: dict[str, Relation]) -> None:
        for chunk in chunks(relations, _NOTE_BYTES):
            self._send({"type": "relations", "relations": chunk})


def chunks(relations: dict[str, Relation], limit: int) -> Iterator[dict[str, Relation]]:
    """`relations` in parts whose JSON takes at most `limit` bytes, unless a single one is larger."""
    chunk: dict[str, Relation] = {}
    used = 0
    for path, relation in relations.items():
        cost = len(json.dumps({path: relation}))
        if chunk and used + cost > limit:
            yield chunk
            chunk, used = {}, 0
        chunk[path] = relation
        used += cost
    if chunk:
        yield chunk
