"""The relations' names in a stream that has no end."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

MAX_RELATIONS = 200_000


class Catalog:
    """Entries of `relations` notes, by path. Past the limit, those not heard of for longest go."""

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
