"""Checks of SQL, through the same unprivileged child that `record` uses."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from queue import Empty
from typing import Any

from ckpttrace.record.cluster import Cluster
from ckpttrace.record.doctor.types import Check
from ckpttrace.record.events import Events, SqlStarted
from ckpttrace.record.sql.link import SqlLink, SqlOptions

_PATIENCE_S = 30
_WITHOUT = "Relations would be shown by path, and settings and waits would be unknown."
_SAY_HOW = "say how to connect to this cluster with --dsn or PG* variables, and allow it in pg_hba.conf"
_FREE_SLOTS = "free three connections besides the reserved ones, or raise max_connections"
# Remedies by the words of the error, for failures that another --dsn would not cure.
_REMEDIES = {
    "timeout expired": "see whether the server hangs, and try again",
    "too many clients": _FREE_SLOTS,
    "connection slots": _FREE_SLOTS,
    "shutting down": "try again when the server is up",
    "the database system is": "try again when the server is up; a standby needs hot_standby = on",
}


def try_connection(cluster: Cluster, options: SqlOptions | None) -> list[Check]:
    if options is None:
        text = f"It is turned off. {_WITHOUT}"
        return [Check(area="sql", name="connection", status="gap", text=text, fix="leave out --no-sql")]
    received: list[Mapping[str, Any]] = []
    events = Events()
    with closing(SqlLink(cluster, options, received.append, events)):
        started = _await_start(events)
        notes = list(received)
    server = next((note for note in notes if note["type"] == "server"), None)
    if started is None:
        text = f"It had not named the relations after {_PATIENCE_S} s. A recording goes on meanwhile."
        return [Check(area="sql", name="connection", status="unknown", text=text)]
    if server is None and (cut := [note for note in notes if "interrupted" in note.get("text", "")]):
        return [_remark(note["text"]) for note in cut]
    if server is None:
        why = started.no_checkpoint or "the server gave no settings"
        text = f"{why[0].upper()}{why[1:]}. {_WITHOUT}"
        fix = next((fix for words, fix in _REMEDIES.items() if words in why), _SAY_HOW)
        return [Check(area="sql", name="connection", status="gap", text=text, fix=fix)]
    return _connected(server, notes, started)


def _await_start(events: Events) -> SqlStarted | None:
    deadline = time.monotonic() + _PATIENCE_S
    with suppress(Empty):
        while True:
            if isinstance(event := events.get(timeout=max(0, deadline - time.monotonic())), SqlStarted):
                return event
    return None


def _connected(server: Mapping[str, Any], notes: list[Mapping[str, Any]], started: SqlStarted) -> list[Check]:
    text = "It connected to this cluster and read its settings."
    if any(note["type"] == "sql" and note.get("standby") for note in notes):
        text += " The server is a standby, so a recording shows restartpoints."
    checks = [Check(area="sql", name="connection", status="ok", text=text)]
    checks += [_remark(note["text"]) for note in notes if note["type"] == "remark"]
    if started.no_checkpoint:
        text = f"--force-checkpoint would fail: {started.no_checkpoint}."
        fix = "connect as a superuser, or from PostgreSQL 15: GRANT pg_checkpoint TO the role"
        checks.append(Check(area="sql", name="checkpoint", status="gap", text=text, fix=fix))
    match server:
        case {"settings": {"log_checkpoints": "off"}}:
            text = "log_checkpoints is off. Tracing does not need it, but a report from the log does."
            fix = "ALTER SYSTEM SET log_checkpoints = on; SELECT pg_reload_conf();"
            checks.append(Check(area="sql", name="log", status="gap", text=text, fix=fix))
    return checks


def _remark(text: str) -> Check:
    """A warning from the SQL child as a check, with the remedy for it."""
    if "pg_monitor" in text:
        return Check(area="sql", name="waits", status="gap", text=text, fix="GRANT pg_monitor TO that role")
    if "track_activities" in text:
        fix = "turn track_activities on, for the server and for each role and database"
        return Check(area="sql", name="waits", status="gap", text=text, fix=fix)
    if "permission denied for" in text and "for database" not in text:
        name = "names" if text.startswith("Relations") else "samples"
        return Check(area="sql", name=name, status="gap", text=text, fix="grant the role the use of that")
    if text.startswith("Relations"):
        fix = "give the role CONNECT on that database, and allow it in pg_hba.conf"
        return Check(area="sql", name="names", status="gap", text=text, fix=fix)
    return Check(area="sql", name="samples", status="gap", text=text, fix="the server's log may say more")
