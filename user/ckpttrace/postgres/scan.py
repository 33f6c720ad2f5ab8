"""One pass over a trace's calls and requests, which feeds everything that sums over the recording."""

from typing import Protocol

from ckpttrace.kernel.calls import open_calls
from ckpttrace.postgres.checkpoint.bounds import find_checkpoints
from ckpttrace.postgres.relations import Names
from ckpttrace.postgres.wal import WalCalls, WalFlushes, WalReader
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Table

_CALLS = ["time", "duration", "tid", "role", "call", "owner", "file", "offset", "result", "buffer", "flags"]
_REQUESTS = [
    *("time", "duration", "queued", "disk", "op", "flags", "bytes", "owner", "role", "call", "reason"),
    *("back_merges", "front_merges", "request_merges"),
]


class ScanConsumer(Protocol):
    """Receives all calls and then all requests, in chunks and roughly in order of completion."""

    def add_calls(self, calls: Table, wal: WalCalls) -> None:
        """Take calls that overlap the scan's times. `wal` has the WAL writes and flushes among them."""

    def add_requests(self, requests: Table) -> None:
        """Take requests. Some may lie just outside the scan's times."""


class Scan:
    """A trace, or a part of it given in seconds since 1970. `flushes` is filled by `run`."""

    def __init__(self, trace: Trace, since_s: float | None = None, until_s: float | None = None) -> None:
        self.trace = trace
        self.start = (
            trace.start if since_s is None else min(max(trace.clock(since_s), trace.start), trace.end)
        )
        self.end = trace.end if until_s is None else min(max(trace.clock(until_s), self.start), trace.end)
        self.names, self.unreturned, self.checkpoints = (
            Names(trace),
            open_calls(trace),
            find_checkpoints(trace),
        )
        self.flushes = WalFlushes()

    def run(self, *readers: ScanConsumer) -> None:
        wal_reader = WalReader()
        for part in self.trace.chunks(Kind.CALL, _CALLS, self.start, self.end):
            calls = part.where(overlaps(part, self.start, self.end))
            wal = wal_reader.read(calls)
            self.flushes.add(wal.flushes)
            for reader in readers:
                reader.add_calls(calls, wal)
        for requests in self.trace.chunks(Kind.REQUEST, _REQUESTS, self.start, self.end):
            for reader in readers:
                reader.add_requests(requests)
