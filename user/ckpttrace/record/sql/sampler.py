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

_POLL_EVERY_S = 0.2
# Polling pg_stat_activity takes at most this share of the time. Where it is slow, as with thousands of
# backends, it is done less often, down to once a second.
_POLL_DUTY = 0.05
_SETTINGS_EVERY = 10
_COLLECTOR_EVERY = 5


class Sampler:
    """Sends one `sql` note a second, and the settings now and then.

    Once `spared` is set, the kernel samples the waits, and the sessions are polled only for each note.
    """

    def __init__(
        self,
        connector: Connector,
        connection: Connection,
        sees_waits: bool,
        spared: threading.Event,
        send: Callable[[Mapping[str, object]], None],
    ) -> None:
        self._connector, self._connection, self._spared = connector, connection, spared
        self._sees_waits, self._send = sees_waits, send
        self._notes = 0
        self._collected: list[dict[str, Any]] = []
        self._collector: threading.Thread | None = None

    def begin(self) -> None:
        """Send the settings and a first sample at once."""
        if samples.major_version(self._connection) >= 15:
            # With `snapshot`, each reading would copy the statistics of every table in the database.
            self._connection.execute("SET stats_fetch_consistency = none")
        means = samples.ActivityMeans()
        self._poll(means)
        self._publish(means)

    def run(self) -> None:
        """Sample until the connection would block a DROP, CREATE or ALTER DATABASE. Raises if it fails."""
        due = time.monotonic()
        pause = _POLL_EVERY_S
        while True:
            # After a hold-up, start afresh instead of catching up with a burst.
            due = max(due, time.monotonic() - 0.5) + 1
            means = samples.ActivityMeans()
            database_ddl = False
            while (left := due - time.monotonic()) > 0:
                time.sleep(left if left < 1.5 * pause or self._spared.is_set() else pause)
                began = time.monotonic()
                database_ddl |= self._poll(means)
                pause = max(_POLL_EVERY_S, (time.monotonic() - began) / _POLL_DUTY)
            self._publish(means)
            if not self._sees_waits:
                self._connector.give_way(self._connection)
            if database_ddl and samples.database_wanted(self._connection):
                return

    def _poll(self, means: samples.ActivityMeans) -> bool:
        """Poll pg_stat_activity once. True if a DROP, CREATE or ALTER DATABASE may be running."""
        if not self._sees_waits:
            return True
        rows, database_ddl = samples.activity(self._connection)
        self._connector.give_way(self._connection, 1 + samples.clients(rows))
        # Up to PostgreSQL 13, a session with track_activities off does not show its wait event either.
        if samples.major_version(self._connection) < 14 and any(row[1] == samples.UNTRACKED for row in rows):
            self._send({"type": "remark", "text": "Waits are unknown: track_activities is off in a session."})
        else:
            means.add(rows)
        return database_ddl

    def _publish(self, means: samples.ActivityMeans) -> None:
        if self._notes % _SETTINGS_EVERY == 0:
            self._send(server_note(self._connection))
        progress = samples.progress(self._connection)
        head = {"type": "sql", "clock": time.monotonic_ns(), "first": self._notes == 0}
        self._send(head | means.summary() | progress | self._statistics())
        self._notes += 1

    def _statistics(self) -> dict[str, Any]:
        if samples.major_version(self._connection) >= 15:
            return samples.statistics(self._connection)
        # Up to PostgreSQL 14, reading statistics waits for the collector to write a file, which takes long in
        # a stall. So it is done less often, and in another thread.
        if self._notes % _COLLECTOR_EVERY == 0 and not (self._collector and self._collector.is_alive()):
            self._collector = threading.Thread(target=self._collect, daemon=True)
            self._collector.start()
        return self._collected.pop() if self._collected else {"counters": None, "slru": None}

    def _collect(self) -> None:
        with suppress(Unreachable, psycopg.Error), self._connector.home() as connection:
            self._collected.append(samples.statistics(connection))
