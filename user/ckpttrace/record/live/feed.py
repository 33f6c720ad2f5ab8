"""A session whose trace comes back to this process, block by block."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ckpttrace.record.directories import Target
from ckpttrace.record.events import Event, Events
from ckpttrace.record.recorder import RecorderOptions
from ckpttrace.record.session import Session
from ckpttrace.record.sql.link import SqlOptions
from ckpttrace.trace.blocks import Block, Damaged, read_blocks

# All names are fetched again this often. When the memory for names is full, those not repeated lately are
# evicted, and they belong to dropped relations.
_ALL_NAMES_EVERY_S = 3600


class Feed(Session):
    """Calls `take` with each block, from a background thread. If `take` blocks, the recorder loses events."""

    def __init__(
        self,
        target: Target,
        options: RecorderOptions,
        sql: SqlOptions | None,
        events: Events,
        take: Callable[[Block], None],
    ) -> None:
        ours, theirs = os.pipe()
        self._reader = threading.Thread(target=_read, args=[ours, take], daemon=True)
        self._reader.start()
        self._named_at = time.monotonic()
        try:
            super().__init__(target, theirs, replace(options, max_size=0), sql, events)
        finally:
            os.close(theirs)

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        self._reader.join(5)

    def next_event(self, timeout_s: float) -> Event | None:
        if self.sql and time.monotonic() - self._named_at > _ALL_NAMES_EVERY_S:
            self._named_at = time.monotonic()
            self.sql.name_relations(again=True)
        return super().next_event(timeout_s)


def _read(descriptor: int, take: Callable[[Block], None]) -> None:
    # A stream ends inside a block only if the recorder was killed, and the session reports that.
    with suppress(Damaged), open(descriptor, "rb") as stream:
        for block in read_blocks(stream):
            take(block)
