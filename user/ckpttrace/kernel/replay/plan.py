"""Some recorded writes and their syncs, on files that are numbered and hold nothing of the original."""

from dataclasses import dataclass, replace

import numpy as np

from ckpttrace import units
from ckpttrace.errors import UsageProblem
from ckpttrace.trace.table import Bools, Ints, Table

# A scratch file starts at a multiple of the largest folio, so that pages keep their places within folios.
ALIGNMENT = 2 << 20
NAP = units.SECOND // 10


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Tables have the columns file, offset and bytes, and `file` indexes `paths`, `sizes` and `batched`.

    `writes` are those of the `unit` with this `number`. Its column `due` is the nanoseconds after the start
    before which a write may not be made: 0 unless the writer napped just before. `orders` rank the writes in
    each order that is known, and `order` names the one that was recorded. `inherited` is what other processes
    had left for the `syncs`, which are files. `flush_after` is in pages, and `share` of each file is kept.
    Without its naps, it would have taken `unpaced_share` of its `seconds`. A small writer syncs the file
    `log` meanwhile. No path is taken from the trace.
    """

    unit: str
    number: int
    paths: list[str]
    log: str
    writes: Table
    orders: dict[str, Ints]
    order: str
    inherited: Table
    syncs: Ints
    sizes: Ints
    batched: Bools
    page_bytes: int
    flush_after: int
    seconds: float
    unpaced_share: float
    commits_per_s: float
    direct: bool = False
    share: float = 1

    @property
    def pages(self) -> int:
        return -(-int(self.writes.bytes.sum()) // self.page_bytes)

    @property
    def paced(self) -> bool:
        return bool(self.writes.due.any())

    def unpaced(self) -> "Plan":
        writes = Table(self.writes.columns | {"due": np.zeros_like(self.writes.due)})
        return replace(self, writes=writes, seconds=self.seconds * self.unpaced_share)

    def within(self, most_bytes: int) -> "Plan":
        """The start of every file, which keeps the density of the pages, and their rate if they are paced."""
        if (share := most_bytes / self.sizes.sum()) >= 1:
            return self
        sizes = np.maximum(self.sizes * share // self.page_bytes, 1).astype(np.int64) * self.page_bytes
        kept, inherited = (t.offset + t.bytes <= sizes[t.file] for t in (self.writes, self.inherited))
        if not kept.any():
            raise UsageProblem(f"no page of it lies within {units.size(most_bytes)}", "raise --max-size")
        writes = self.writes[kept]
        evenly = np.linspace(0, self.writes.due.max() * kept.mean(), len(writes)).astype(np.int64)
        return replace(
            self,
            writes=Table(writes.columns | {"due": evenly}),
            orders={name: ranks[kept] for name, ranks in self.orders.items()},
            inherited=self.inherited[inherited],
            sizes=sizes,
            seconds=self.seconds * float(kept.mean()),
            share=float(share),
        )
