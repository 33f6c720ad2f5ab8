"""A read, write or sync that failed."""

from dataclasses import dataclass

SHORT_WRITE = "only a part of a page was written"


@dataclass(frozen=True, kw_only=True)
class Failure:
    """All failures of one `operation` with one `error`. `name` is the first one's file or device.

    Times are seconds since 1970, and `first` is ISO 8601 as a log gives it. `panic` says that the log shows
    the server crashing on them. `error` is null for a PANIC that is not about storage.
    """

    operation: str
    error: str | None
    name: str | None
    count: int
    first: str | None = None
    first_s: float | None
    last_s: float | None
    panic: bool = False
