"""A recorder and its SQL child, streaming one trace to a descriptor: a file or a pipe."""

import time
from collections.abc import Mapping
from queue import Empty
from typing import Self

from ckpttrace.record.cluster import Cluster
from ckpttrace.record.directories import Target
from ckpttrace.record.events import Attached, Ended, Event, Events, Named, SqlStarted, Stopping
from ckpttrace.record.recorder import Recorder, RecorderOptions
from ckpttrace.record.sql.link import SqlLink, SqlOptions

# How long the end of a trace waits for the last names.
_LAST_NAMES_S = 2.0
# The probes that the kernel's samples of waits need.
_SAMPLING = {"task-iterator", "process-memory", "server-layouts"}


class Session:
    """One recording. Call `next_event` until it gives `Ended`: stopping makes progress only in that call.

    `sql` is None for a recording without SQL. Other threads and signal handlers may add to `events`.
    """

    def __init__(
        self, target: Target, output: int, options: RecorderOptions, sql: SqlOptions | None, events: Events
    ) -> None:
        self.events = events
        self.stopping = False
        self._lingers = False
        self._reason: str | None = None
        self._release_at: float | None = None
        self.recorder = Recorder(target.recorder_arguments, output, options, self.events)
        self.sql = None
        if isinstance(target, Cluster) and sql:
            self.sql = SqlLink(target, sql, self.note, self.events)
        elif isinstance(target, Cluster):
            self.remark("Relations are shown by path: SQL was turned off with --no-sql.")
        if not self.sql:
            self.events.put(SqlStarted("SQL is turned off"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.sql:
            self.sql.close()
        self.recorder.close()

    def note(self, note: Mapping[str, object]) -> None:
        """Store a JSON object in the trace. Any thread may call this."""
        self.recorder.note(note)

    def remark(self, text: str) -> None:
        """Store a sentence for the report's reader."""
        self.note({"type": "remark", "text": text})

    def stop(self, reason: str) -> None:
        """End the recording, giving SQL a moment to name the newest relations."""
        if self.stopping:
            return
        if self._lingers:
            self.recorder.stop(reason)
        else:
            self._reason = reason
        self._wind_down()

    def next_event(self, timeout_s: float) -> Event | None:
        """The next event, or None if there is none in time."""
        try:
            event = self.events.get(timeout=timeout_s)
        except Empty:
            event = None
        match event:
            case Attached():
                self._lingers = event.lingers
                if self.sql and not _SAMPLING & set(event.missing):
                    self.sql.spare_waits()
            case Stopping() if not self.stopping:
                self._wind_down()
            case Named() if self._release_at is not None:
                self._release()
            case Ended():
                self.stopping, self._release_at = True, None
                if self.sql:
                    self.sql.close()
        if self._release_at is not None and time.monotonic() >= self._release_at:
            self.remark("The last look-up of names was cut short, so new relations may be shown by path.")
            self._release()
        return event

    def _wind_down(self) -> None:
        self.stopping = True
        if self.sql and self.sql.name_relations():
            self._release_at = time.monotonic() + _LAST_NAMES_S
        else:
            self._release()

    def _release(self) -> None:
        self._release_at = None
        if self._reason:
            self.recorder.stop(self._reason)
        self.recorder.release()
