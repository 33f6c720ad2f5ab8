"""The queries behind the `sql` note, and the arithmetic that makes one. docs/trace-format.md has its keys."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import psycopg
from psycopg.rows import dict_row

from ckpttrace.postgres.versions import NEWEST_KNOWN
from ckpttrace.postgres.wait_events import MAIN_LOOP, OWN_APPLICATION, event_name, is_in, is_involuntary
from ckpttrace.record.sql.connect import Connection

_CLIENT = "client backend"
# The state of a session that has track_activities off.
UNTRACKED = "disabled"

# The function, unlike the view, reads no table, so a stalled disk does not stall the sample.
# Query text never leaves the server. It is only matched against DROP, CREATE and ALTER DATABASE, which sleep
# until our connection leaves. The match takes the whole text, as left() would refuse another encoding.
_ACTIVITY = rf"""
SELECT backend_type, state, wait_event_type, wait_event, count(*),
       bool_or(CASE WHEN wait_event_type IN ('Buffer', 'Client', 'IO', 'Lock', 'LWLock') THEN false
                    WHEN state = 'active' THEN query ~* '(drop|create|alter)\s+database' END)
FROM pg_stat_get_activity(NULL) WHERE application_name IS DISTINCT FROM '{OWN_APPLICATION}'
GROUP BY 1, 2, 3, 4
"""
_DATABASE_WANTED = """
SELECT EXISTS (
    SELECT FROM pg_locks WHERE locktype = 'object' AND classid = 'pg_database'::regclass
    AND objid = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND mode IN ('ShareLock', 'AccessExclusiveLock'))
"""
# A snapshot's xmax is one past the newest finished transaction, and age() is the distance from
# there to the next id. Neither assigns one.
_PROGRESS = """
SELECT standby,
       (CASE WHEN standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END - '0/0')::int8
           AS wal_lsn,
       (CASE WHEN standby THEN pg_last_wal_receive_lsn() ELSE pg_current_wal_flush_lsn() END - '0/0')::int8
           AS wal_flush_lsn,
       horizon + greatest(0, age((horizon & 4294967295)::text::xid)) AS next_xid,
       horizon - 1 AS completed_xid
FROM pg_is_in_recovery() standby, txid_snapshot_xmax(txid_current_snapshot()) horizon
"""
# Up to PostgreSQL 14, a member of pg_read_all_stats sees waits even if the role is NOINHERIT.
_RIGHTS = """
SELECT pg_has_role('pg_read_all_stats', CASE WHEN current_setting('server_version_num')::int < 150000
                                        THEN 'MEMBER' ELSE 'USAGE' END), current_user,
       current_setting('is_superuser')::bool OR EXISTS (
           SELECT FROM pg_roles WHERE rolname = 'pg_checkpoint' AND pg_has_role(oid, 'USAGE'))
"""
_SLRU = "SELECT name, blks_hit, blks_read, blks_written FROM pg_stat_slru"
_SLRU_SINCE_17 = {
    "CommitTs": "commit_timestamp",
    "MultiXactMember": "multixact_member",
    "MultiXactOffset": "multixact_offset",
    "Notify": "notify",
    "Serial": "serializable",
    "Subtrans": "subtransaction",
    "Xact": "transaction",
}
# Queries that a later version did not understand. They are not sent again, since each error is logged.
_refused: set[str] = set()


def _counters_query(major: int) -> str:
    columns = {name: f"b.{name}" for name in ("buffers_clean", "maxwritten_clean", "buffers_alloc")}
    columns["xact_commit"] = "(SELECT sum(pg_stat_get_db_xact_commit(oid)) FROM pg_database)"
    sources = ["pg_stat_bgwriter b"]
    for name in ("wal_bytes", "wal_fpi", "wal_records", "wal_buffers_full"):
        columns[name] = f"w.{name}" if major >= 14 else "NULL"
    columns["wal_fpi_bytes"] = "w.wal_fpi_bytes" if major >= 19 else "NULL"
    if major >= 14:
        sources.append("pg_stat_wal w")
    if major >= 17:
        sources.append("pg_stat_checkpointer c")
        sources.append(
            "(SELECT sum(writes) AS writes, sum(fsyncs) AS fsyncs FROM pg_stat_io WHERE object = 'relation'"
            " AND backend_type NOT IN ('checkpointer', 'background writer')) i"
        )
    for name, old, new in (
        ("checkpoints_timed", "b.checkpoints_timed", "c.num_timed + c.restartpoints_timed"),
        ("checkpoints_requested", "b.checkpoints_req", "c.num_requested + c.restartpoints_req"),
        ("buffers_checkpoint", "b.buffers_checkpoint", "c.buffers_written"),
        ("backend_writes", "b.buffers_backend", "i.writes"),
        ("backend_fsyncs", "b.buffers_backend_fsync", "i.fsyncs"),
    ):
        columns[name] = new if major >= 17 else old
    selected = ", ".join(f"({source})::int8 AS {name}" for name, source in columns.items())
    return f"SELECT {selected} FROM {', '.join(sources)}"


def major_version(connection: Connection) -> int:
    return connection.info.server_version // 10000


def _rows(connection: Connection, query: str) -> list[dict[str, Any]]:
    return connection.cursor(row_factory=dict_row).execute(query).fetchall()


def _statistics_rows(connection: Connection, query: str) -> list[dict[str, Any]]:
    """There are none if a version later than those known has changed the view."""
    try:
        return [] if query in _refused else _rows(connection, query)
    except psycopg.ProgrammingError:
        if major_version(connection) <= NEWEST_KNOWN:
            raise
        _refused.add(query)
        return []


def rights(connection: Connection) -> tuple[bool, str, bool]:
    """Whether the role sees other sessions' waits, its name, and whether it may issue CHECKPOINT."""
    sees, role, may_checkpoint = connection.execute(_RIGHTS).fetchall()[0]
    return sees, role, may_checkpoint


def progress(connection: Connection) -> dict[str, Any]:
    """The WAL positions and transaction ids. Unlike the cumulative statistics, they never lag."""
    return _rows(connection, _PROGRESS)[0]


def statistics(connection: Connection) -> dict[str, Any]:
    """The cumulative statistics, under the same names in every version."""
    major = major_version(connection)
    slru = _statistics_rows(connection, _SLRU) if major >= 13 else []
    return {
        "counters": next(iter(_statistics_rows(connection, _counters_query(major))), None),
        "slru": {
            _SLRU_SINCE_17.get(name, name): {"hit": hit, "read": read, "written": written}
            for name, hit, read, written in map(dict.values, slru)
        }
        or None,
    }


def activity(connection: Connection) -> tuple[list[tuple[Any, ...]], bool]:
    """Rows for `ActivityMeans.add`, and whether a statement on a whole database may be running."""
    rows = connection.execute(_ACTIVITY).fetchall()
    return [row[:5] for row in rows], any(row[5] or row[1] == UNTRACKED for row in rows)


def clients(rows: Iterable[tuple[Any, ...]]) -> int:
    """How many client backends the rows of `activity` stand for."""
    return sum(row[4] for row in rows if row[0] == _CLIENT)


def database_wanted(connection: Connection) -> bool:
    """Whether someone is waiting to drop, copy, move or rename the connection's database."""
    return bool(connection.execute(_DATABASE_WANTED).fetchall()[0][0])


def _plain_state(state: str | None, event: str | None) -> str | None:
    """The session's state. A fast-path call, as for large objects, counts as active.

    A session with track_activities off reports no state, so it counts as idle only if it waits for its
    client.
    """
    if state == UNTRACKED:
        return "idle" if event == "ClientRead" else "active"
    return "active" if state == "fastpath function call" else state


class ActivityMeans:
    """Averages the polls of pg_stat_activity that were made in one second."""

    def __init__(self) -> None:
        self._samples = 0
        self._clients: Counter[tuple[str | None, str | None, str | None]] = Counter()
        self._background: Counter[tuple[str, str, str]] = Counter()

    def add(self, rows: Iterable[tuple[Any, ...]]) -> None:
        """Add one poll: rows of backend type, state, wait type, wait event and count."""
        self._samples += 1
        for process, state, kind, event, count in rows:
            if process == _CLIENT:
                self._clients[_plain_state(state, event), kind, event] += count
            elif kind and not is_in(event_name(kind, event), MAIN_LOOP):
                self._background[process, kind, event] += count

    def summary(self) -> dict[str, object]:
        """The mean numbers of processes, which are unknown if there was no poll."""
        if not self._samples:
            return {"samples": 0} | dict.fromkeys(("clients", "active", "waiting", "waits", "background"))

        def mean(count: int) -> float:
            return round(count / self._samples, 3)

        active = {key[1:]: count for key, count in self._clients.items() if key[0] == "active"}
        held = (count for wait, count in active.items() if is_involuntary(event_name(*wait)))
        return {
            "samples": self._samples,
            "clients": mean(self._clients.total()),
            "active": mean(sum(active.values())),
            "waiting": mean(sum(held)),
            "waits": [
                {"state": state, "type": kind, "event": event, "backends": mean(count)}
                for (state, kind, event), count in self._clients.most_common()
                if state != "idle"
            ],
            "background": [
                {"process": process, "type": kind, "event": event, "backends": mean(count)}
                for (process, kind, event), count in self._background.most_common()
            ],
        }
