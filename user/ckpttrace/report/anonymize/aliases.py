"""The alias of each private name. Only names known to be PostgreSQL's or the kernel's own are kept."""

import re
from collections import Counter

from ckpttrace.directory.names import without_number

_PATH_PART = re.compile(
    r"|\.|(?:t\d+_)?\d+(?:_(?:fsm|vm|init))?(?:\.\d+)?|PG_VERSION|PG_\d+_\d+|base|global|members|offsets"
    r"|[0-9A-F]{4,40}(?:\.[0-9A-F]{8})?(?:\.(?:partial|history|backup))?(?:\.(?:ready|done))?"
    r"|pg_(?:wal|xact|subtrans|multixact|commit_ts|serial|notify|twophase|tblspc|logical|replslot|snapshots"
    r"|stat|stat_tmp|dynshmem|control|filenode\.map|internal\.init(?:\.\d+)?)|pgsql_tmp[\d.*]*|xlogtemp\.\d+"
    r"|archive_status|summaries|mappings|snapshots|log|postmaster\.pid"
    r"|(?:state|replorigin_checkpoint)(?:\.tmp)?",
    re.ASCII,
)
_KEPT = {
    "database": re.compile(r"postgres|template[01]"),
    "schema": re.compile(r"public|pg_catalog|pg_toast|information_schema"),
    "relation": re.compile(r"pg_catalog\.pg_\w+|pg_toast\.pg_toast_\d+(?:_index)?", re.ASCII),
    "file": _PATH_PART,
    "disk": re.compile(r"(?:sd|vd|xvd|hd)[a-z]+|nvme[\dcn]+|(?:dm-|md|loop|nbd|rbd|zd|drbd|bcache|pmem)\d+"),
    "program": re.compile(r"postgres|postmaster|pgbench|sysbench|psql"),
    "application": re.compile(r"ckpttrace|psql|pgbench|pg_(?:dump|basebackup|receivewal)|walreceiver"),
    "user": re.compile(r"postgres"),
    "process": re.compile(
        r"checkpointer|background writer|wal(?:writer|sender|receiver|summarizer)|startup|archiver"
        r"|(?:autovacuum|logical replication) (?:launcher|worker)|(?:parallel|io) worker"
    ),
}


class Aliases:
    """Aliases are numbered in order of first use. Unlike a hash, a number cannot confirm a guessed name."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()
        self._numbers = {0: 0}

    def of(self, kind: str, name: str, word: str | None = None) -> str:
        """The alias of `name`, the same on every call. It begins with `word`, or else with `kind`."""
        if kind in _KEPT and _KEPT[kind].fullmatch(name):
            return name
        if (kind, name) not in self._given:
            word = word or kind
            self._counts[word] += 1
            self._given[kind, name] = f"{word}_{self._counts[word]}"
        return self._given[kind, name]

    def number(self, value: int) -> int:
        """The alias of a hash. 0, which stands for none, is kept."""
        return self._numbers.setdefault(value, len(self._numbers))

    def relation(self, schema: str, name: str, word: str) -> tuple[str, str]:
        alias = self.of("relation", f"{schema}.{name}", word)
        return self.of("schema", schema), alias.rpartition(".")[2]

    def path(self, path: str) -> str:
        """The alias of a path under the data directory. OIDs stay; names of slots and logs are replaced."""
        return "/".join(self.of("file", part) for part in path.split("/"))

    def any_path(self, path: str) -> str:
        return "/".join(part and self.of("name", part, "file") for part in path.split("/"))

    def thread(self, name: str, program: str | None) -> str:
        """The threads of a pool share an alias, since reports count them together."""
        if program in (None, name):
            return self.of("program", name)
        return self.of("thread", without_number(name)) + "_0"
