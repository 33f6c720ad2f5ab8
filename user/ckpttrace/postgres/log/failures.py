"""Read the server's report of a failed read, write or sync, and any PANIC."""

import re
from dataclasses import dataclass

from ckpttrace.kernel.failures import SHORT_WRITE

# The storage errors, as strerror() of glibc and musl words them. The last is PostgreSQL's own wording for a
# short write.
ERRORS = (
    *("No space left on device", "Disk quota exceeded", "Quota exceeded", "Read-only file system"),
    *("Input/output error", "I/O error", "Structure needs cleaning", "Stale file handle", "wrote only "),
)
_VERBS = "write|fsync|fdatasync|flush|extend|read|create|open|close|rename|link|truncate|remove|stat|seek"
_COULD_NOT = re.compile(
    rf"""(?:[0-9A-Z]{{5}}: )?[Cc]ould not (?P<operation>{_VERBS})\b(?P<what>(?:[^":]|"[^"]*")*)"""
    r": (?P<error>[A-Za-z][A-Za-z/ -]*)"
)
_FILE = re.compile(r'"([^"]*)"|(?:file|segment) ([0-9A-F]{24})')
# Errors on these objects have the same wording, but are not failures of the cluster's storage.
_ELSEWHERE = re.compile(r'shared memory|semaphore|COPY|socket|"/')


@dataclass(frozen=True, slots=True)
class LoggedError:
    """A failed file operation. `error` is None for a PANIC that is not about storage."""

    operation: str
    error: str | None
    path: str | None
    panic: bool


def read_failure(level: str, text: str) -> LoggedError | None:
    """The failure that a log record reports, or None. Only English messages are understood."""
    panic, found = level == "PANIC", _COULD_NOT.match(text) if level else None
    if found and (panic or (found["error"].startswith(ERRORS) and not _ELSEWHERE.search(found["what"]))):
        file, error = _FILE.search(found["what"]), found["error"].strip()
        error = SHORT_WRITE if error == "wrote only" else error
        return LoggedError(found["operation"], error, file and (file[1] or file[2]), panic)
    return LoggedError("other", None, None, panic) if panic else None
