"""A read, write or sync that failed."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Failure:
    """All failures of one `operation` with one `error`. `name` is the first one's file or device.

    Times are seconds since 1970. `panic` says that the server's log shows it crashing on one. `error` is null
    for a PANIC that is not about storage.
    """

    operation: str
    error: str | None
    name: str | None
    count: int
    first_s: float | None
    last_s: float | None
    panic: bool = False
