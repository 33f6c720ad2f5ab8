"""Keep the names of relations in bounded memory, for a recording that never ends."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

MAX_RELATIONS = 200_000


class Catalog:
    """The entries of `relations` notes, by path. Past the limit, the least recently mentioned are dropped."""

    def __init__(self, limit: int = MAX_RELATIONS) -> None:
        self.relations: dict[str, Any] = {}
        self._limit = limit

    def add(self, note: Mapping[str, Any]) -> None:
        if isinstance(news := note.get("relations"), dict):
            for path, relation in news.items():
                self.relations.pop(path, None)
                self.relations[path] = relation
        for path in list(islice(self.relations, max(0, len(self.relations) - self._limit))):
            del self.relations[path]
