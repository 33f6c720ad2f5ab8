"""Add to a finished report what its traces show of the clients, the causes and the verdict."""

from collections.abc import Sequence
from dataclasses import replace

from ckpttrace.diagnosis.diagnose import diagnose
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.verdict import judged
from ckpttrace.postgres.waits.observe import Observed


def with_findings(report: Report, observed: Sequence[Observed]) -> Report:
    recordings = [
        replace(each, waits=seen.waits) for each, seen in zip(report.recordings, observed, strict=True)
    ]
    return judged(replace(report, recordings=recordings, findings=diagnose(report, observed)))
