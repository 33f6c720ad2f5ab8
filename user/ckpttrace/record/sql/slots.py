"""Never take a connection slot that someone else may need."""

from typing import Any

import psycopg

from ckpttrace.record.processes import processes

# A role without pg_monitor sees no backend_type, and then counts parallel workers too.
_SLOTS = """
SELECT (SELECT count(*) FROM pg_stat_get_activity(NULL)
        WHERE coalesce(backend_type = 'client backend', datid IS NOT NULL AND usesysid IS NOT NULL)),
       current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
           - coalesce(current_setting('reserved_connections', true)::int, 0)
"""
_REFUSALS = ("too many clients", "connection slots are reserved")


class Slots:
    """Keeps one connection slot free besides the reserved ones, with our own connections counted.

    Asking again would itself take a slot, so after a shortage the postmaster's children are counted instead.
    """

    def __init__(self, postmaster: int) -> None:
        self._postmaster = postmaster
        self._unreserved = 0
        self._most_children: int | None = None

    def worth_trying(self) -> bool:
        return self._most_children is None or self._children() < self._most_children

    def refused(self, why: str) -> None:
        """Take note of a connection that failed."""
        if any(words in why for words in _REFUSALS):
            self._most_children = self._children() - 1

    def short(self, connection: psycopg.Connection[tuple[Any, ...]], used: int | None = None) -> bool:
        """Whether `connection` must be closed to free a slot. The server is asked unless `used` is given."""
        if used is None:
            used, self._unreserved = connection.execute(_SLOTS).fetchall()[0]
            self._most_children = None
        excess = used + 1 - self._unreserved
        if excess > 0:
            self._most_children = self._children() - excess
        return excess > 0

    def _children(self) -> int:
        return sum(one.parent == self._postmaster for one in processes())
