"""From a file's id to its path and to the relation that it is part of."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from ckpttrace.trace.reader import Trace

_RELATION = re.compile(
    r"(?P<folder>global|base/\d+|pg_tblspc/(?P<tablespace>\d+)/[^/]+/\d+)"
    r"/(?P<node>\d+)(?:_(?P<fork>fsm|vm|init))?(?:\.(?P<segment>\d+))?",
    re.ASCII,
)
_SLRU = re.compile(r"(pg_(?:xact|subtrans|commit_ts|serial|notify|multixact/(?:offsets|members)))/[0-9A-F]+")
_FORKS = [None, "fsm", "vm", "init"]
_DEFAULT_TABLESPACE, _GLOBAL_TABLESPACE = 1663, 1664
Part = Literal["index", "partition", "toast"]


@dataclass(frozen=True, slots=True)
class FileName:
    """What a file is called.

    A relation's forks and segments share its `name`, and other files use their path.

    `tablespace` is None unless the file is a relation's. `rank` orders files as a sorted checkpoint does.
    """

    path: str
    name: str
    database: str | None = None
    tablespace: int | None = None
    slru: bool = False
    rank: tuple[int, ...] = ()
    table: str | None = None
    part: Part | None = None


class Names:
    """The names of one trace's files."""

    def __init__(self, trace: Trace) -> None:
        roots = [root.path for root in trace.snapshots[-1].roots]
        self._paths = {
            file.file: "/".join(filter(None, [*roots[file.root : file.root + 1], file.path])) or "."
            for file in trace.files.values()
        }
        self._paths[0] = "every file"
        catalog: dict[str, Any] = {}
        for note in trace.notes("relations"):
            if isinstance(note.get("relations"), dict):
                catalog |= note["relations"]
        self._catalog = catalog
        used = {f"{m['folder']}/{m['node']}" for m in map(_RELATION.fullmatch, self._paths.values()) if m}
        self._relations = {
            path: _relation(entry) for path in used if isinstance(entry := catalog.get(path), dict)
        }
        self._databases_with = Counter(name for name, _ in set(self._relations.values()))
        self._known: dict[int, FileName] = {}

    def __getitem__(self, file: int) -> FileName:
        if file not in self._known:
            self._known[file] = self._describe(self._paths.get(file, f"unnamed file {file:x}"))
        return self._known[file]

    def of_oid(self, database: int, oid: int) -> str:
        """The name of a relation that a lock is on. The database of a shared one is 0."""
        return self._by_oid.get((str(database or "global"), oid), f"relation {oid}")

    @cached_property
    def _by_oid(self) -> dict[tuple[str, int], str]:
        entries = ((path, entry) for path, entry in self._catalog.items() if isinstance(entry, dict))
        return {
            (path.rpartition("/")[0].rpartition("/")[2], entry["oid"]): _relation(entry)[0]
            for path, entry in entries
            if isinstance(entry.get("oid"), int)
        }

    def _describe(self, path: str) -> FileName:
        if slru := _SLRU.fullmatch(path):
            return FileName(path, slru[1], slru=True)
        found = _RELATION.fullmatch(path)
        if not found:
            return FileName(path, path)
        stem = f"{found['folder']}/{found['node']}"
        name, database = self._relations.get(stem, (stem, None))
        if database and self._databases_with[name] > 1:
            name = f"{database}.{name}"
        fixed = _GLOBAL_TABLESPACE if found["folder"] == "global" else _DEFAULT_TABLESPACE
        tablespace = int(found["tablespace"] or fixed)
        rank = (tablespace, int(found["node"]), _FORKS.index(found["fork"]), int(found["segment"] or 0))
        table, part = _table(self._catalog[stem]) if stem in self._relations else (None, None)
        return FileName(path, name, database, tablespace, rank=rank, table=table, part=part)


def _table(entry: dict[str, Any]) -> tuple[str, Part | None]:
    """The table at the top of a relation's owners, and which part of it the relation is."""
    name = str(entry.get("root") or entry.get("owner") or _relation(entry)[0])
    if entry.get("owner"):
        return name, "index" if entry.get("kind") == "i" else "toast"
    return name, "partition" if entry.get("root") else None


def _relation(entry: dict[str, Any]) -> tuple[str, str | None]:
    name, database = f"{entry.get('schema')}.{entry.get('name')}", entry.get("database")
    if entry.get("owner") and name.startswith("pg_toast"):
        name = f"{entry['owner']} ({'TOAST index' if entry.get('kind') == 'i' else 'TOAST'})"
    return name, None if database is None else str(database)
