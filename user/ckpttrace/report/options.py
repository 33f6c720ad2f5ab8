"""What the user can say about the inputs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import tzinfo

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.anonymize.aliases import Aliases
from ckpttrace.throughput.formats import read as benchmarks
from ckpttrace.throughput.types import STALL_TPS


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """A time is seconds since 1970, or text as `times.parse_time` reads it. `aliases` anonymise.

    The last two spare the work on what will not be shown. `detailed` picks from the report, by number,
    the only checkpoints that get a what-if and positions.
    """

    since: float | str | None = None
    until: float | str | None = None
    bench_start: float | str | None = None
    log_zone: tzinfo | None = None
    log_year: int | None = None
    stall_tps: float = STALL_TPS
    aliases: Aliases | None = None
    bench: benchmarks.Options = field(default_factory=benchmarks.Options)
    timeline: bool = True
    detailed: Callable[[Report], Collection[int]] | None = None
