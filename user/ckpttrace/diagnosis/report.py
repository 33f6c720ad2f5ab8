"""The whole report: what `report --json` prints and every renderer reads."""

from dataclasses import dataclass, field
from typing import Literal

from ckpttrace.diagnosis.types import Finding, Incident, Instant
from ckpttrace.kernel.quality import Quality
from ckpttrace.kernel.types import Device
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.log.types import ServerLog
from ckpttrace.postgres.statistics import Statistics
from ckpttrace.postgres.types import Recording
from ckpttrace.throughput.types import Throughput

SCHEMA = 1
Verdict = Literal["healthy", "trouble", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything measured from one set of inputs. An unknown value is null, never 0.

    The `verdict` is unknown if too little was seen, or if a check against the server or the kernel failed.
    """

    schema: int = SCHEMA
    verdict: Verdict = "unknown"
    verdict_reasons: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    instant: Instant | None = None
    recordings: list[Recording] = field(default_factory=list)
    checkpoints: list[Checkpoint] = field(default_factory=list)
    devices: list[Device] = field(default_factory=list)
    log: ServerLog | None = None
    statistics: Statistics | None = None
    throughput: Throughput | None = None
    quality: Quality = field(default_factory=Quality)
