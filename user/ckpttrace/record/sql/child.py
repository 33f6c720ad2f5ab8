"""The unprivileged process that talks SQL. `link` describes its protocol.

It imports all that it needs as root and only then changes user, since that user may be unable to
read this installation.
"""

import codecs
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue

import psycopg

from ckpttrace.record.accounts import become
from ckpttrace.record.sql import samples
from ckpttrace.record.sql.connect import Connector, SlotsShort, Unreachable, reason
from ckpttrace.record.sql.names import Namer
from ckpttrace.record.sql.sampler import Sampler
from ckpttrace.record.sql.target import Target

_NAMES_EVERY_S = 15
# With many databases or relations, passes are spaced out to take no more than this share of the time.
_NAMES_DUTY = 0.01
# Retries back off, because every refused connection or query adds a line to the server's log.
_RETRY_FROM_S, _RETRY_UP_TO_S, _NEVER_SAMPLED_UP_TO_S = 0.25, 4, 60


class Child:
    """One thread samples, one names relations, and the main one takes orders."""

    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._lock = threading.Lock()
        self._name_orders: SimpleQueue[str] = SimpleQueue()
        self._spared = threading.Event()
        self._connected = False
        self._ever_connected = False
        self._ever_sampled = False
        self._retry_s = _RETRY_FROM_S
        # Where the WAL and the transaction ids stood at the last sample. Names change only if these move.
        self._position: object = None
        self._no_checkpoint: str | None = None

    def serve(self) -> None:
        """Work until standard input ends."""
        self._spawn(self._keep_sampling)
        self._spawn(self._keep_naming)
        for line in sys.stdin.buffer:
            word = line.decode().strip()
            if word == "checkpoint":
                self._spawn(self._checkpoint)
            elif word == "spare-waits":
                self._spared.set()
            else:
                self._name_orders.put(word)

    def _send(self, message: Mapping[str, object]) -> None:
        line = json.dumps(message, separators=(",", ":")).encode() + b"\n"
        with self._lock:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()

    def _remark(self, text: str) -> None:
        self._send({"type": "remark", "text": text})

    def _spawn(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                # With one thread dead, the server would merely look quiet. Exit, and be restarted.
                with suppress(OSError):
                    self._remark(f"SQL failed unexpectedly: {type(error).__name__}: {reason(error)}.")
                os._exit(1)

        threading.Thread(target=guarded, daemon=True).start()

    def _keep_sampling(self) -> None:
        complained = False
        while True:
            try:
                self._sample()
            except (Unreachable, psycopg.Error) as error:
                if self._connected:
                    self._remark(f"SQL samples were interrupted: {reason(error)}.")
                elif not self._ever_connected and not complained:
                    complained = True
                    short = isinstance(error, SlotsShort)
                    then = "It connects when slots are free." if short else "Use --dsn to say how to connect."
                    self._remark(
                        f"No SQL connection: {reason(error)}. Without one, relations are shown by path, and "
                        f"settings and waits are unknown. {then}"
                    )
                    self._send({"type": "started", "no_checkpoint": f"no SQL connection: {reason(error)}"})
            self._connected, self._position = False, None
            time.sleep(self._retry_s)
            limit = _RETRY_UP_TO_S if self._ever_sampled else _NEVER_SAMPLED_UP_TO_S
            self._retry_s = min(limit, 2 * self._retry_s)

    def _sample(self) -> None:
        with self._connector.home() as connection:
            sees_waits, role, may_checkpoint = samples.rights(connection)
            if not sees_waits:
                self._remark(f"Waits are unknown: role {role} is not a member of pg_monitor.")
            self._no_checkpoint = None if may_checkpoint else f"role {role} may not issue CHECKPOINT"
            sampler = Sampler(self._connector, connection, sees_waits, self._spared, self._sampled)
            first = not self._ever_connected
            self._connected = self._ever_connected = True
            try:
                sampler.begin()
            except psycopg.Error:
                if first:
                    self._name_orders.put("connected")
                raise
            self._name_orders.put("connected")
            self._ever_sampled, self._retry_s = True, _RETRY_FROM_S
            sampler.run()

    def _sampled(self, note: Mapping[str, object]) -> None:
        if note["type"] == "sql":
            self._position = note["wal_lsn"], note["completed_xid"]
        self._send(note)

    def _keep_naming(self) -> None:
        namer = Namer(self._connector, self._send)
        pause: float | None = None
        named_at: object = None
        while True:
            try:
                order = self._name_orders.get(timeout=pause)
            except Empty:
                order = "routine"
            position = self._position
            if order == "routine" and position and position == named_at:
                continue
            if order == "all-names":
                namer.forget()
            began = time.monotonic()
            if self._ever_connected or order in ("names", "all-names"):
                named_at = position if self._name(namer) else None
            pause = max(_NAMES_EVERY_S, (time.monotonic() - began) / _NAMES_DUTY)
            if order == "connected":
                self._send({"type": "started", "no_checkpoint": self._no_checkpoint})
            elif order != "routine":
                self._send({"type": "named"})

    def _name(self, namer: Namer) -> bool:
        try:
            return namer.refresh()
        except (Unreachable, psycopg.OperationalError):
            pass  # the sampler is the one to report a server that cannot be reached
        except psycopg.Error as error:
            self._remark(f"Relations may be shown by path: {reason(error)}.")
        return False

    def _checkpoint(self) -> None:
        failure = None
        try:
            with self._connector.home() as connection:
                if samples.progress(connection)["standby"]:
                    self._remark(
                        "On a standby, CHECKPOINT makes a restartpoint only if the primary has "
                        "checkpointed since the last one."
                    )
                connection.execute("SET statement_timeout = 0")
                if samples.major_version(connection) >= 17:
                    connection.execute("SET transaction_timeout = 0")
                connection.execute("CHECKPOINT")
        except (Unreachable, psycopg.Error) as error:
            failure = reason(error)
        self._send({"type": "checkpointed", "error": failure})


def main() -> None:
    target = Target.from_json(sys.stdin.buffer.readline())
    for codec in ("ascii", "idna", "latin-1"):
        codecs.lookup(codec)
    connector = Connector(target)
    become(target.user)
    os.environ.clear()
    os.environ.update(target.environment)
    Child(connector).serve()
    connector.hang_up()
    os._exit(0)


if __name__ == "__main__":
    main()
