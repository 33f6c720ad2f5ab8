"""The disks in equal steps of time, and histograms of durations. Memory does not grow with the trace."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from ckpttrace.kernel.requests import is_done, is_issued, is_timed
from ckpttrace.kernel.time_steps import Steps, doubling_buckets
from ckpttrace.kernel.types import Bucket, DeviceSteps, Distribution
from ckpttrace.trace.kinds import Op
from ckpttrace.trace.reader import Trace, overlaps
from ckpttrace.trace.table import Floats, Ints, Table
from ckpttrace.units import SECOND

_REQUESTS = {Op.WRITE: "device write", Op.READ: "device read", Op.FLUSH: "device cache flush"}


class Distributions:
    """A histogram of durations for each name."""

    def __init__(self, names: Iterable[str]) -> None:
        self._counts: dict[str, Counter[float]] = {name: Counter() for name in names}

    def add(self, name: str, durations: Ints) -> None:
        self._counts[name].update({bucket.up_to: bucket.count for bucket in doubling_buckets(durations)})

    def measured(self) -> list[Distribution]:
        """The histograms that are not empty, in the order of the names."""
        return [_distribution(name, counts) for name, counts in self._counts.items() if counts]


class DeviceTimeline:
    """Sums each disk's requests into `steps`, up to the time `end`. Requests may come in parts."""

    def __init__(self, trace: Trace, steps: Steps, end: int) -> None:
        self._steps, self._end = steps, end
        self._disks = trace.snapshot_at(end).disks
        self._written, self._read, self._depth = np.zeros((3, len(self._disks), self._steps.count))
        self._longest = np.full((len(self._disks), self._steps.count), np.nan)
        self.durations = Distributions(_REQUESTS.values())

    def add(self, requests: Table) -> None:
        steps, part = self._steps, requests.only("time", "duration", "disk", "op", "flags", "bytes")
        # An empty flush only waits for the device's flush, which is counted itself.
        real = is_issued(part) & (part.op != Op.EMPTY_FLUSH)
        part = part.where(real & overlaps(part, steps.start, self._end))
        timed = is_timed(part)
        for op, name in _REQUESTS.items():
            self.durations.add(name, part.duration[timed & (part.op == op)])
        for index in range(len(self._disks)):
            own = part.where(part.disk == index)
            for op, moved in ((Op.WRITE, self._written), (Op.READ, self._read)):
                moved[index] += self._transferred(own[(own.op == op) & is_done(own)].in_time_order())
            own = own.where(is_timed(own))
            self._depth[index] += steps.concurrency(own.time, own.duration)
            self._longest[index] = np.fmax(self._longest[index], steps.longest(own.time, own.duration))

    def _transferred(self, requests: Table) -> Floats:
        """The bytes in each step. A request moves data only after those that were issued before it.

        Requests that end in the same step may have been served together, so they share their turn.
        """
        ends = requests.time + requests.duration * is_timed(requests)
        done = np.append(0, np.maximum.accumulate(ends))
        before = np.minimum(np.searchsorted(done[1:], self._steps.step_start(ends)), np.arange(len(ends)))
        starts = np.maximum(requests.time, done[before])
        return self._steps.spread(starts, ends - starts, requests.bytes)

    def measured(self) -> list[DeviceSteps]:
        return [
            DeviceSteps(
                name=disk.name,
                write_bytes=rounded(self._written[index]),
                read_bytes=rounded(self._read[index]),
                queue_depth=self._depth[index].round(3).tolist(),
                longest_request_s=in_seconds(self._longest[index]),
            )
            for index, disk in enumerate(self._disks)
        ]


def _distribution(name: str, counts: Counter[float]) -> Distribution:
    least = min(counts)
    bounds = [least * 2**power for power in range(round(math.log2(max(counts) / least)) + 1)]
    return Distribution(name=name, buckets=[Bucket(up_to=bound, count=counts[bound]) for bound in bounds])


def rounded(values: Floats) -> list[int]:
    return [round(value) for value in values.tolist()]


def in_seconds(nanoseconds: Floats) -> list[float | None]:
    """Nanoseconds as seconds for JSON, with None for NaN."""
    return [None if math.isnan(value) else round(value / SECOND, 6) for value in nanoseconds.tolist()]
