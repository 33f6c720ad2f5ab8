"""Sample one connection for as long as it lasts."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import psycopg

from ckpttrace.record.sql import samples
from ckpttrace.record.sql.connect import Connection, Connector, Unreachable
from ckpttrace.record.sql.settings import server_note

_LOOK_EVERY_S = 0.2
# Where a look is slow, as with thousands of backends, it is taken less often, down to once a second.
_LOOK_DUTY = 0.05
_SETTINGS_EVERY = 10
_COLLECTOR_EVERY = 5


class Sampler:
    """Sends one `sql` note a second, and the settings now and then."""

    def __init__(
        self,
        connector: Connector,
        connection: Connection,
        sees_waits: bool,
        send: Callable[[Mapping[str, object]], None],
    ) -> None:
        self._connector, self._connection = connector, connection
        self._sees_waits, self._send = sees_waits, send
        self._notes = 0
        self._collected: list[dict[str, Any]] = []
        self._collector: threading.Thread | None = None

    def begin(self) -> None:
        """Send the first facts at once."""
        if samples.major_version(self._connection) >= 15:
            # With `snapshot`, each reading would copy the statistics of every table in the database.
            self._connection.execute("SET stats_fetch_consistency = none")
        tally = samples.ActivityMeans()
        self._look(tally)
        self._publish(tally)

    def run(self) -> None:
        """Return when the connection is in someone's way. Raises when it fails."""
        due = time.monotonic()
        pause = _LOOK_EVERY_S
        while True:
            # After a hold-up, start afresh instead of catching up with a burst.
            due = max(due, time.monotonic() - 0.5) + 1
            tally = samples.ActivityMeans()
            suspect = False
            while (left := due - time.monotonic()) > 0:
                time.sleep(left if left < 1.5 * pause else pause)
                began = time.monotonic()
                suspect |= self._look(tally)
                pause = max(_LOOK_EVERY_S, (time.monotonic() - began) / _LOOK_DUTY)
            self._publish(tally)
            if not self._sees_waits:
                self._connector.give_way(self._connection)
            if suspect and samples.database_wanted(self._connection):
                return

    def _look(self, tally: samples.ActivityMeans) -> bool:
        """Add a look. True if a statement on a whole database cannot be ruled out."""
        if not self._sees_waits:
            return True
        rows, suspect = samples.activity(self._connection)
        self._connector.give_way(self._connection, 1 + samples.clients(rows))
        # Up to 13, an untracked session does not show its waits either.
        if samples.major_version(self._connection) < 14 and any(row[1] == samples.UNTRACKED for row in rows):
            self._send({"type": "remark", "text": "Waits are unknown: track_activities is off in a session."})
        else:
            tally.add(rows)
        return suspect

    def _publish(self, tally: samples.ActivityMeans) -> None:
        if self._notes % _SETTINGS_EVERY == 0:
            self._send(server_note(self._connection))
        progress = samples.progress(self._connection)
        clock = time.monotonic_ns()
        self._send({"type": "sql", "clock": clock} | tally.summary() | progress | self._statistics())
        self._notes += 1

    def _statistics(self) -> dict[str, Any]:
        if samples.major_version(self._connection) >= 15:
            return samples.statistics(self._connection)
        # Up to 14 each reading makes the collector write a file, and waits for it: in a stall, for long.
        if self._notes % _COLLECTOR_EVERY == 0 and not (self._collector and self._collector.is_alive()):
            self._collector = threading.Thread(target=self._collect, daemon=True)
            self._collector.start()
        return self._collected.pop() if self._collected else {"counters": None, "slru": None}

    def _collect(self) -> None:
        with suppress(Unreachable, psycopg.Error), self._connector.home() as connection:
            self._collected.append(samples.statistics(connection))
