"""What the replay needs to know about a series of writes. Times are nanoseconds on the trace's clock.

The n-th write call is slot n. An order is an array that says which page is written in each slot, so another
order keeps the calls' times and changes their pages.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ckpttrace.kernel.arrays import firsts
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.packed import PackedField
from ckpttrace.trace.table import Bools, Ints


@dataclass(frozen=True, kw_only=True)
class Pages:
    """The pages written, in the order of the calls.

    Files are numbered from 0, and `block` counts pages from the start of the file. `batched` is true for a
    page that the writer would include in a batch of sync_file_range calls. `folio_bytes` is how much the
    kernel counts as dirty once the page is.
    """

    time: PackedField = PackedField()
    file: PackedField = PackedField()
    block: PackedField = PackedField()
    batched: PackedField = PackedField()
    folio_bytes: PackedField = PackedField()
    page_bytes: int

    @cached_property
    def count(self) -> int:
        return len(self.batched)

    @cached_property
    def has_large_folios(self) -> bool:
        return bool((self.folio_bytes > self.page_bytes).any())

    def folios(self, pages: Ints) -> Ints:
        """An id for the folio of each of these pages."""
        ids = self.block & -(self.folio_bytes // self.page_bytes)
        ids += self.file * (int(ids.max(initial=0)) + 1)
        found: Ints = ids[pages]
        return found

    def by_folio(self, order: Ints, among: Bools | bool = True) -> tuple[Ints, Bools]:
        """The slots that write to large folios, folio by folio, and which of them are a folio's first."""
        if not self.has_large_folios:
            return np.zeros(0, np.int64), np.zeros(0, np.bool_)
        large = (self.folio_bytes > self.page_bytes)[order] & among
        folio = self.folios(order)[large]
        rows = ordering(folio)
        opens = firsts(folio[rows])
        del folio
        return np.flatnonzero(large)[rows], opens


@dataclass(frozen=True, kw_only=True)
class Extents:
    """Where and when the pages went to a disk. A page has several if it is fragmented or mirrored."""

    page: PackedField = PackedField()
    time: PackedField = PackedField()
    disk: PackedField = PackedField()
    address: PackedField = PackedField()  # in bytes
    bytes: PackedField = PackedField()


@dataclass(frozen=True, kw_only=True)
class Requests:
    """The requests that really carried the pages. Each waits from `queued` to `issued`."""

    queued: PackedField = PackedField()
    issued: PackedField = PackedField()
    done: PackedField = PackedField()
    bytes: PackedField = PackedField()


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
    range_syncs: PackedField = PackedField()
    passes: FlusherRuns
    limits: WritebackLimits
    direct: bool = False
