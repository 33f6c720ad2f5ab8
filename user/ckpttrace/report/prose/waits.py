"""Words for the clients' progress and for the parts of a slow call."""

from ckpttrace import units
from ckpttrace.kernel.types import CallPart
from ckpttrace.postgres.waits.types import Progress, SlowCall

_PARTS = {
    "throttled": "dirty throttling",
    "own-data": "its own data",
    "cache-flush": "a cache flush",
    "journal-commit": "a journal commit",
    "unexplained": "unexplained",
}
_BEHIND = {
    "wal": "WAL",
    "checkpoint": "checkpoint writes",
    "fsync": "other fsyncs' data",
    "flusher": "the kernel's flusher",
    "backends": "backends' writes",
    "reads": "reads",
    "journal": "the journal",
    "neighbour": "another program",
    "segments": "a new WAL segment",
    "discard": "discards",
    "recorder": "the recorder",
    "cache-flush": "another's cache flush",
}
UNITS: dict[Progress, str] = {
    "transactions": "writing transactions",
    "commits": "commits",
    "wal-bytes": "WAL",
    "wal-flushes": "WAL flushes",
}


def rate(per_s: float | None, progress: Progress) -> str:
    """A rate of progress as a size or a count, without the name of what is counted."""
    return units.size(per_s) if progress == "wal-bytes" else units.count(per_s)


def call_title(call: SlowCall) -> str:
    what = "WAL flush" if call.call == "wal-flush" else f"fsync of {call.name}"
    length = f"{'' if call.returned else 'at least '}{units.duration(call.seconds)}"
    return f"{what} by {units.process(call.role)}: {length}"


def part_name(part: CallPart) -> str:
    if part.part == "queued":
        return f"behind {_BEHIND.get(part.behind or '', 'other requests')}"
    return _PARTS[part.part]
