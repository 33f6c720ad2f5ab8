"""The options that say how to read the inputs of a report."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import tzinfo

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.anonymize.aliases import Aliases
from ckpttrace.throughput.formats.series import Options
from ckpttrace.throughput.types import STALL_TPS


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """The options of one report.

    A time is seconds since 1970, or text that `times.parse_time` reads. `aliases` is set for --anonymize.
    `timeline` and `detailed` save work on what will not be shown: `detailed` picks, by number, the only
    checkpoints that get a what-if and the positions of their writes. In traces of directories, so many
    large flushes are followed to the disks, or else only the one with the number `flush`.
    """

    since: float | str | None = None
    until: float | str | None = None
    at: str | None = None
    bench_start: float | str | None = None
    log_zone: tzinfo | None = None
    log_year: int | None = None
    stall_tps: float = STALL_TPS
    aliases: Aliases | None = None
    bench: Options = field(default_factory=Options)
    timeline: bool = True
    detailed: Callable[[Report], Collection[int]] | None = None
    flushes_followed: int = 10
    flush: int | None = None
