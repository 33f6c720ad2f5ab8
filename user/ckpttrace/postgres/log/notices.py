"""Read the lines that show harm to clients, or who waited for a checkpoint. Only English is understood.

No statement's text is kept, only which of a few commands it was.
"""

import re
from dataclasses import dataclass
from typing import Literal

Slow = Literal["commit", "statement", "timeout"]
Subject = Literal[
    Slow,
    "asks",
    "cancelled",
    "refused",
    "redo-start",
    "redo-done",
    "start-failed",
    "crash",
    "checkpoint-segments",
]
BACKUP = "a backup"

# The commands that request a checkpoint and wait for it. CREATE DATABASE does so only with FILE_COPY from 15.
_COMMANDS = ("DROP DATABASE", "CREATE DATABASE")
_BACKUPS = ("pg_basebackup", "BASE_BACKUP", "pg_backup_start", "pg_start_backup")
_OPENINGS: dict[str, Subject] = {
    "canceling statement due to statement timeout": "timeout",
    "canceling statement due to user request": "cancelled",
    "the database system is starting up": "refused",
    "the database system is shutting down": "refused",
    "the database system is not yet accepting": "refused",
    "redo starts at": "redo-start",
    "redo done at": "redo-done",
    "aborting startup due to": "start-failed",
    "terminating any other active server processes": "crash",
}
ANCHORS = [*_OPENINGS, *_COMMANDS, *map(str.lower, _COMMANDS), *_BACKUPS, "checkpoint_segments"]

_SQLSTATE = re.compile(r"^[0-9A-Z]{5}: ")
_STATEMENT = re.compile(
    r"(?:duration: (?P<ms>\d{1,12}\.\d+) ms *)?(?:(?:statement|execute [^:]{0,200}): *)?(?P<sql>.*)", re.S
)
_COMMIT = re.compile(r"(?:COMMIT|END)\b", re.I)
_BACKUP = re.compile(
    r"replication connection authorized:.*pg_basebackup|received replication command: BASE_BACKUP"
    r"|SELECT [^']{0,40}pg_(?:backup_start|start_backup)\(",
    re.I,
)


@dataclass(frozen=True, slots=True)
class Notice:
    """`seconds` is how long a statement took. `command` is one that `asks` for a checkpoint."""

    subject: Subject
    seconds: float | None = None
    command: str | None = None


def read_notice(level: str, text: str) -> Notice | None:
    """What a record says, or None. `level` is empty for what may be part of a client's statement."""
    text = _SQLSTATE.sub("", text)
    if level == "HINT":
        return Notice("checkpoint-segments") if "checkpoint_segments" in text else None
    if level in ("LOG", "ERROR", "FATAL") and (
        subject := next((subject for words, subject in _OPENINGS.items() if text.startswith(words)), None)
    ):
        return Notice(subject)
    if level not in ("LOG", "STATEMENT") or not (found := _STATEMENT.match(text)):
        return None
    sql, seconds = found["sql"], round(float(found["ms"]) / 1000, 6) if found["ms"] else None
    command = next((each for each in _COMMANDS if sql[: len(each)].upper() == each), None)
    if command := command or (BACKUP if _BACKUP.match(sql) else None):
        return Notice("asks", seconds, command)
    if seconds is None:
        return None
    return Notice("commit" if _COMMIT.match(sql) else "statement", seconds)
