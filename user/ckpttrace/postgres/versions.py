"""The major versions that can be traced, and what is said of a later one."""

# user/recorder/postgres/server.h has the same NEWEST_KNOWN.
OLDEST, NEWEST_KNOWN = 13, 19


def unchecked(major: int) -> str | None:
    """What a recording of this version lacks and what it assumes, or None for a known version."""
    if major <= NEWEST_KNOWN:
        return None
    return (
        f"PostgreSQL {major} is newer than this ckpttrace, which knows up to {NEWEST_KNOWN}. Its own figures "
        "for a checkpoint are not read from its memory, nor are its sessions, so waits come only from SQL, "
        f"with no holders. Phases, causes and pacing are taken to be as in {NEWEST_KNOWN}, unchecked: "
        "compare them with its log."
    )
