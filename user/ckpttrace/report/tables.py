"""A checkpoint's relations rolled up under their tables."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ckpttrace.postgres.checkpoint.types import Relation


@dataclass(frozen=True)
class TableWrites:
    """A table with its partitions, indexes and TOAST tables. `relations` index the checkpoint's list."""

    name: str
    relations: list[int]
    pages: int
    index_pages: int
    partitions: int
    bytes: int | None
    inherited_bytes: int | None


def by_table(relations: Sequence[Relation]) -> list[TableWrites]:
    """The largest first. A name that several databases have gets its database's in front."""
    groups = defaultdict(list)
    for index, relation in enumerate(relations):
        groups[relation.table or relation.name, relation.database].append(index)
    databases_with = Counter(name for name, _ in groups)
    found = []
    for (name, database), indexes in groups.items():
        own = [relations[index] for index in indexes]
        found.append(
            TableWrites(
                name=f"{database}.{name}" if database and databases_with[name] > 1 else name,
                relations=indexes,
                pages=sum(each.pages for each in own),
                index_pages=sum(each.pages for each in own if each.part == "index"),
                partitions=sum(each.part == "partition" for each in own),
                bytes=_total([each.bytes for each in own]),
                inherited_bytes=_total([each.inherited_bytes for each in own]),
            )
        )
    return sorted(found, key=lambda table: -table.pages)


def _total(amounts: list[int | None]) -> int | None:
    return None if None in amounts else sum(filter(None, amounts))
