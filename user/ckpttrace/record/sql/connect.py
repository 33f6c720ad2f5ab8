"""Open read-only connections with short timeouts, and only to the traced cluster."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ckpttrace.postgres.wait_events import OWN_APPLICATION
from ckpttrace.record.processes import process, processes
from ckpttrace.record.sql.slots import Slots
from ckpttrace.record.sql.target import Target
from ckpttrace.record.untrusted_paths import open_within, read_within

Connection = psycopg.Connection[tuple[Any, ...]]
# Given at connection time, these outrank whatever a database's or role's owner has set.
_GUARDS = (
    "-c search_path=pg_catalog,pg_temp -c statement_timeout=3s -c lock_timeout=500ms "
    "-c standard_conforming_strings=on "
    r"-c default_transaction_read_only=on -c default_transaction_isolation=read\ committed"
)


class Unreachable(Exception):
    """No connection to the traced cluster, with the reason."""


class SlotsShort(Unreachable):
    def __init__(self) -> None:
        super().__init__("the server is short of connection slots, so ckpttrace leaves them to others")


class _LenientText(Loader):
    def load(self, data: Buffer) -> str:
        return bytes(data).decode(errors="backslashreplace")


def reason(error: Exception) -> str:
    """The first line of an error's message, without libpq's prefix."""
    first = str(error).strip().split("\n")[0]
    return re.sub(r"^.*(?:failed: |FATAL: )", "", first).strip().rstrip(".") or type(error).__name__


class Connector:
    """Opens connections. Create it while still root, since only root can open the server's root directory."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._open: WeakSet[Connection] = WeakSet()
        self._home: dict[str, str] = {}
        pid = target.cluster.postmaster.pid
        self._slots = Slots(pid)
        self._root = os.open(f"/proc/{pid}/root" if target.cluster.contained else "/", os.O_PATH)
        owner = self._owner_name() if target.as_owner else target.user.name
        # Most often the first role is named after the owner, and otherwise postgres.
        self._roles = list(dict.fromkeys([owner or "postgres", *["postgres"] * target.as_owner]))

    def home(self) -> Connection:
        """A connection for cluster-wide questions, to `postgres` if that can be had."""
        if self._home:
            with suppress(Unreachable):
                return self._connect(self._home)
        given = self._given()
        named = given.get("dbname") or os.environ.get("PGDATABASE")
        service = given.get("service") or os.environ.get("PGSERVICE")
        roles = [""] if given.get("user") or os.environ.get("PGUSER") or service else self._roles
        failures: list[Unreachable] = []
        for role in roles:
            # An empty name leaves the choice to libpq.
            for database in dict.fromkeys(["postgres", named or ("" if service else "template1")]):
                choice = {key: value for key, value in (("user", role), ("dbname", database)) if value}
                try:
                    connection = self._connect(choice)
                except Unreachable as failure:
                    failures.append(failure)
                    # Another role or database helps only if the server itself refused this one.
                    if not re.search(r":  \S", str(failure.__cause__)):
                        raise
                else:
                    self._home = choice
                    return connection
        raise failures[-1] if named and len(roles) == 1 else failures[0]

    def database(self, name: str) -> Connection:
        """A connection to one database, as the role that `home` found."""
        return self._connect(self._home | {"dbname": name})

    def give_way(self, connection: Connection, used: int | None = None) -> None:
        """Raise SlotsShort if `connection` should be closed. `used` counts the clients, if that is known."""
        if self._slots.short(connection, used):
            raise SlotsShort

    def hang_up(self) -> None:
        """Terminate every connection, or the server would log each as broken. The caller must then exit."""
        for connection in list(self._open):
            with suppress(OSError, psycopg.Error):
                # Another thread may be inside libpq, so send the protocol's Terminate message directly.
                if not connection.pgconn.ssl_in_use:
                    os.write(connection.fileno(), b"X\0\0\0\4")

    def _given(self) -> dict[str, str]:
        try:
            return {key: str(value) for key, value in conninfo_to_dict(self._target.dsn).items()}
        except (psycopg.Error, UnicodeError):
            # libpq's message quotes the string, which may hold a password.
            raise Unreachable("--dsn is neither key=value pairs nor a postgresql:// URI") from None

    def _connect(self, choice: dict[str, str]) -> Connection:
        if not self._slots.worth_trying():
            raise SlotsShort
        given = self._given()
        options = given.get("options") or os.environ.get("PGOPTIONS", "")
        fixed = {
            "application_name": OWN_APPLICATION,
            "client_encoding": "UTF8",
            "options": f"{options} {_GUARDS}",
        }
        began = time.clock_gettime(time.CLOCK_BOOTTIME)
        try:
            with self._address(given) as address:
                parameters = {"connect_timeout": "3"} | address | given | choice | fixed
                connection = psycopg.connect(make_conninfo("", **parameters), autocommit=True)
        except (psycopg.Error, UnicodeError) as error:
            self._slots.refused(reason(error))
            raise Unreachable(reason(error)) from error
        try:
            self._verify(connection, began)
            self.give_way(connection)
            if connection.info.parameter_status("server_encoding") == "SQL_ASCII":
                # Its names are bytes in no known encoding, which the server refuses to send as UTF-8.
                connection.execute("SET client_encoding = SQL_ASCII")
                for kind in ("text", "name", '"char"'):
                    connection.adapters.register_loader(kind, _LenientText)
        except BaseException:
            connection.close()
            raise
        self._open.add(connection)
        return connection

    @contextmanager
    def _address(self, given: dict[str, str]) -> Iterator[dict[str, str]]:
        """The cluster's own socket directory and port, unless the user has given a host or a port."""
        cluster = self._target.cluster

        def said(*keys: str) -> bool:
            return any(given.get(key) or os.environ.get(f"PG{key.upper()}") for key in keys)

        port = {} if said("port", "service") or not cluster.port else {"port": str(cluster.port)}
        directory = cluster.socket_directory
        if said("host", "hostaddr", "service"):
            yield port
        elif not directory or not cluster.port:
            raise Unreachable("the server has no Unix socket; give its address with --dsn")
        elif directory.startswith("@"):
            yield port | {"host": directory.partition(",")[0]}
        elif not cluster.contained and "," not in directory + cluster.directory:
            yield port | {"host": os.path.join(cluster.directory, directory)}
        else:
            try:
                handle = open_within(self._root, os.path.join(cluster.directory, directory))
            except OSError as error:
                raise Unreachable(f"socket directory {directory}: {error.strerror}") from None
            try:
                yield port | {"host": f"/proc/self/fd/{handle}"}
            finally:
                os.close(handle)

    def _verify(self, connection: Connection, began_s: float) -> None:
        """Raise Unreachable unless the backend is a child that the traced postmaster has just started.

        A port would not prove it, since containers share ports. Nor would the system identifier, which
        standbys share.
        """
        postmaster = self._target.cluster.postmaster
        backend = connection.info.backend_pid
        if process(postmaster.pid) is None:
            raise Unreachable(f"user {self._target.user.name} cannot see the server's processes in /proc")
        candidates = [process(backend)] if postmaster.inner_pid == postmaster.pid else processes()
        slack_s = 0.02  # a birth time is rounded down to a clock tick
        if not any(
            one
            and (one.parent, one.inner_pid) == (postmaster.pid, backend)
            and one.born_s > began_s - slack_s
            for one in candidates
        ):
            raise Unreachable(
                f"{connection.info.host} port {connection.info.port} is another server or a pooler, "
                "not the traced cluster"
            )

    def _owner_name(self) -> str | None:
        """What the server calls its own user, which is the role that peer authentication admits."""
        cluster = self._target.cluster
        if cluster.contained:
            uid = cluster.postmaster.uid
            for line in Path(f"/proc/{cluster.postmaster.pid}/uid_map").read_text().splitlines():
                inside, outside, count = map(int, line.split())
                if outside <= cluster.postmaster.uid < outside + count:
                    uid += inside - outside
            for line in (read_within(self._root, "/etc/passwd", 1 << 20) or "").split("\n"):
                if line.split(":")[2:3] == [str(uid)]:
                    return line.partition(":")[0]
        name = self._target.user.name
        return None if name.isdecimal() else name
