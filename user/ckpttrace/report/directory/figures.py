"""The figures by which runs of --dir are compared."""

from collections.abc import Callable

from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.directory.types import WrittenFile
from ckpttrace.kernel.arrays import ratio
from ckpttrace.kernel.types import WriteIo
from ckpttrace.report.compare.repeats import Tolerance
from ckpttrace.report.figures import BYTES, COUNT, FINE_RATIO, SECONDS, SHARE, Figure

Read = Callable[[DirectoryReport], float | None]

# With fewer syncs, one pause can be the median, and the 99th percentile is the longest.
_FEWEST_FOR_P50, _FEWEST_FOR_P99 = 30, 100


def _files(report: DirectoryReport) -> list[WrittenFile]:
    return [file for each in report.recordings for file in each.files]


def _often_synced(name: str, fewest: int) -> Read:
    def read(report: DirectoryReport) -> float | None:
        sync = max((file.sync for file in _files(report)), key=lambda each: each.count, default=None)
        return getattr(sync, name) if sync and sync.count >= fewest else None

    return read


def _mean(values: list[tuple[float | None, float]]) -> float | None:
    known = [(value, weight) for value, weight in values if value is not None]
    return ratio(sum(value * weight for value, weight in known), sum(weight for _, weight in known))


def _of_flushes(read: Callable[[WriteIo], float | None]) -> Read:
    return lambda report: _mean([(read(e.detail.io), e.written_bytes) for e in report.flushes if e.detail])


def _requests_per_mb(report: DirectoryReport) -> float | None:
    files = [file for file in _files(report) if file.requests and not report.quality.lost_events]
    return ratio(sum(file.requests or 0 for file in files) << 20, sum(file.written_bytes for file in files))


_COUNTS, _SHARES = Tolerance(0.05, noise=0.1), Tolerance(0, 0.05)
# A busy host can lengthen the calls of a single run by this much.
_USUAL, _LONGEST = Tolerance(0.2, 0.001, noise=3), Tolerance(0.2, 0.02, noise=3)

# fmt: off
LAYERS: dict[str, list[tuple[Figure, Read]]] = {
    "Outcome": [
        (Figure("lost_s", "time lost", SECONDS, "", "The waiting beyond the usual, in all incidents.",
                better="lower", tolerance=Tolerance(0.2, 0.5, noise=1)),
         lambda report: None if report.verdict == "unknown" else sum(i.lost_s for i in report.incidents)),
        (Figure("sync_p50_s", "usual sync, p50", SECONDS, "", "The median sync of the most synced file.",
                better="lower", tolerance=_USUAL), _often_synced("p50_s", _FEWEST_FOR_P50)),
        (Figure("sync_p99_s", "usual sync, p99", SECONDS, "", "That of 100 or more syncs of that file.",
                better="lower", tolerance=_LONGEST), _often_synced("p99_s", _FEWEST_FOR_P99)),
        (Figure("longest_sync_s", "longest sync", SECONDS, "", "The longest sync of any file.",
                better="lower", tolerance=_LONGEST),
         lambda report: max((each.sync.max_s or 0 for each in report.recordings), default=0) or None),
    ],
    "Writes": [
        (Figure("written_bytes", "written", BYTES, "", "All that was written under the directories."),
         lambda report: sum(each.written_bytes for each in report.recordings)),
        (Figure("syncs", "syncs", COUNT, "", "Syncs and synchronous writes."),
         lambda report: sum(each.sync.count for each in report.recordings)),
        (Figure("in_order_share", "in order", SHARE, "", "Writes that began where a file's last ended.",
                better="higher", tolerance=_SHARES),
         lambda report: _mean([(each.in_order_share, each.written_bytes) for each in report.recordings])),
        (Figure("requests_per_mb", "requests per MB", FINE_RATIO, "", "Requests over the bytes written.",
                better="lower", tolerance=_COUNTS), _requests_per_mb),
    ],
    "Large flushes": [
        (Figure("flush_s", "lasted", SECONDS, "", "From a flush's first write to the end of its sync.",
                tolerance=Tolerance(0.1, 0.02, noise=0.5)),
         lambda report: _mean([(e.seconds, e.written_bytes) for e in report.flushes if e.sync_s])),
        (Figure("backlog_at_sync_bytes", "left for the sync", BYTES, "", "Written, but unsent when it began.",
                better="lower", tolerance=Tolerance(0.2, 2**20, noise=1)),
         _of_flushes(lambda io: io.backlog_at_sync_bytes)),
        (Figure("merge_rate", "merge rate", SHARE, "", "merges / (merges + requests).", tolerance=_SHARES),
         _of_flushes(lambda io: io.merge_rate)),
        (Figure("bytes_per_request", "request size", BYTES, "", "A flush's own bytes in a request.",
                better="higher", tolerance=_COUNTS), _of_flushes(lambda io: io.bytes_per_request)),
        (Figure("sequential_share", "sequential blocks", SHARE, "", "Pages next to the last on the disk.",
                better="higher", tolerance=_SHARES), _of_flushes(lambda io: io.sequential_share)),
    ],
}
# fmt: on
FIGURES = {figure.key: (figure, read) for layer in LAYERS.values() for figure, read in layer}
