"""Read the calls, requests and kernel events of a short interval, such as a stall or a slow call."""

from dataclasses import dataclass

import numpy as np

from ckpttrace.kernel.arrays import among
from ckpttrace.kernel.disk_usage import DiskUsage, cost
from ckpttrace.kernel.intervals import Intervals
from ckpttrace.postgres.relations import Names
from ckpttrace.postgres.waits.io_per_sample import CALL_COLUMNS, DiskLoad
from ckpttrace.postgres.waits.io_sources import REQUEST_COLUMNS, ClientIo, IoSource, PhaseTimes
from ckpttrace.postgres.wal import WalFlushes
from ckpttrace.trace.kinds import Kind, Span
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Bools, Floats, Ints, Table
from ckpttrace.units import SECOND


@dataclass(frozen=True, kw_only=True)
class Context:
    """A trace and what was already worked out from it.

    `fills` are the calls that create or rename WAL segments, and `unreturned` are those open at the end.
    `loads` and the arrays after it have a row for each sample, from one of the `edges` to the next.
    """

    trace: Trace
    phase_times: PhaseTimes
    names: Names
    flushes: WalFlushes
    fills: Table
    unreturned: Table
    disks: dict[ClientIo, list[int]]
    loads: dict[ClientIo, DiskLoad]
    edges: Ints
    wal_volume: Floats
    calm: Bools
    stalled: Bools

    @property
    def sample_seconds(self) -> Floats:
        return np.diff(self.edges) / SECOND

    def work(self, operation: ClientIo, source: IoSource) -> Floats:
        """A source's cost for each second, in each sample. Commits group, so WAL counts by its volume."""
        load = self.loads[operation]
        work: Floats = cost(load.requests[:, source], load.bytes[:, source])
        return (self.wal_volume if source == IoSource.WAL else work) / self.sample_seconds

    def work_during(self, operation: ClientIo, usage: DiskUsage, window: tuple[int, int]) -> float:
        """As `work`, for a window. One of under a second counts as a second, since writes come in bursts."""
        during = self.work(operation, IoSource(usage.source))[
            (self.edges[1:] > window[0]) & (self.edges[:-1] < window[1])
        ]
        if usage.source == IoSource.WAL:
            return float(during.mean()) if len(during) else 0
        return float(cost(usage.requests, usage.bytes)) * SECOND / max(window[1] - window[0], SECOND)

    def calls(self, start: int, end: int) -> Table:
        pending = self.unreturned.only(*CALL_COLUMNS)
        done = self.trace.table(Kind.CALL, CALL_COLUMNS, start, end)
        return Table.join([done, pending[overlaps(pending, start, end)]])

    def requests(self, start: int, end: int) -> Table:
        """The requests that overlap the interval, with the IoSource of each in a `source` column."""
        requests = self.trace.table(Kind.REQUEST, REQUEST_COLUMNS, start, end)
        requests.columns["source"] = self.phase_times.sources(requests, Intervals.of(self.fills))
        return requests

    def spans(self, start: int, end: int) -> Table:
        return self.trace.table(Kind.SPAN, start=start, end=end)

    def commits(self, root: int, spans: Table) -> Intervals:
        """The journal commits in `spans` of the filesystem that holds one of the cluster's directories."""
        roots = self.trace.snapshots[-1].roots
        same = [
            index for index, each in enumerate(roots) if root < len(roots) and each.dev == roots[root].dev
        ]
        return Intervals.of(spans[(spans.what == Span.COMMIT) & among(spans.root, same)])
