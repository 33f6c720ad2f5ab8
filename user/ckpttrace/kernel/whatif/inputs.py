"""What the what-if needs to know about one checkpoint. Times are nanoseconds on the trace's clock."""

from dataclasses import dataclass

from ckpttrace.trace.table import Bools, Ints


@dataclass(frozen=True, kw_only=True)
class Pages:
    """The checkpointer's page writes, in the order of its calls.

    Files and tablespaces are numbered from 0, and `tablespace` is -1 for a page that is no relation's.
    `rank` is the file's place in PostgreSQL's sort, which ignores the database: files can share one.
    `block` counts pages from the start of the file, and `buffer` is -1 where it is not known.
    `folio_bytes` is how much the kernel counts as dirty once the page is.
    """

    time: Ints
    file: Ints
    block: Ints
    batched: Bools
    folio_bytes: Ints
    page_bytes: int

    def folios(self, pages: Ints) -> Ints:
        """A number that these pages share if they share a folio."""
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
    """`range_syncs` are the times of the checkpointer's sync_file_range calls, ascending.

    `passes` are those that the flusher made for being over a limit. `direct` I/O skips the page cache.
    """

    pages: Pages
    extents: Extents
    requests: Requests
    range_syncs: Ints
    passes: FlusherRuns
    limits: WritebackLimits
    direct: bool = False
