"""What the replay needs to know about a series of writes. Times are nanoseconds on the trace's clock.

The n-th write call is slot n. An order is an array that says which page is written in each slot, so another
order keeps the calls' times and changes their pages.
"""

from dataclasses import dataclass

from ckpttrace.trace.table import Bools, Ints


@dataclass(frozen=True, kw_only=True)
class Pages:
    """The pages written, in the order of the calls.

    Files are numbered from 0, and `block` counts pages from the start of the file. `batched` is true for a
    page that the writer would include in a batch of sync_file_range calls. `folio_bytes` is how much the
    kernel counts as dirty once the page is.
    """

    time: Ints
    file: Ints
    block: Ints
    batched: Bools
    folio_bytes: Ints
    page_bytes: int

    def folios(self, pages: Ints) -> Ints:
        """An id for the folio of each of these pages."""
        return self.file[pages] << 32 | self.block[pages] & -(self.folio_bytes[pages] // self.page_bytes)


@dataclass(frozen=True, kw_only=True)
class Extents:
    """Where and when the pages went to a disk. A page has several if it is fragmented or mirrored."""

    page: Ints
    time: Ints
    disk: Ints
    address: Ints  # in bytes
    bytes: Ints


@dataclass(frozen=True, kw_only=True)
class Requests:
    """The requests that really carried the pages. Each waits from `queued` to `issued`."""

    queued: Ints
    issued: Ints
    done: Ints
    bytes: Ints


@dataclass(frozen=True, kw_only=True)
class FlusherRuns:
    start: Ints
    end: Ints


@dataclass(frozen=True, kw_only=True)
class WritebackLimits:
    """The kernel's limits for the data's device.

    A request can always hold `request_bytes`, and more if its pages are neighbours in memory. The flusher
    starts at `background_bytes` dirty, or when a file has been dirty for `expiry_ns`. None is no limit.
    """

    request_bytes: int
    background_bytes: int | None = None
    expiry_ns: int | None = None


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """What really happened. `range_syncs` are the ascending times of the writer's sync_file_range calls.

    `passes` are those that the flusher made because a limit was reached. `direct` I/O skips the page cache.
    """

    pages: Pages
    extents: Extents
    requests: Requests
    range_syncs: Ints
    passes: FlusherRuns
    limits: WritebackLimits
    direct: bool = False
