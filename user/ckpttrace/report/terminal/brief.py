"""The short forms that end the default report: the order of the writes, trust, and where to go on."""

import shlex

from rich.console import RenderableType

from ckpttrace.diagnosis.report import Report
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.prose import trust
from ckpttrace.report.prose.answers import Answer
from ckpttrace.report.prose.local_time import clock
from ckpttrace.report.prose.order import explain_order
from ckpttrace.report.prose.summary import remarks
from ckpttrace.report.prose.whatif import explain_what_if
from ckpttrace.report.terminal.checkpoint_io import pictures
from ckpttrace.report.terminal.widgets import facts, heading, note, paragraph

_PICTURE_LINES = 4
_MOST_REMARKS = 2


def order(report: Report, checkpoint: Checkpoint, reason: str) -> list[RenderableType]:
    """How sequential one traced checkpoint's writes were, and what sorting saved."""
    if checkpoint.io is None:
        return []
    drawn, said = pictures(checkpoint, _PICTURE_LINES), explain_order(checkpoint, report.devices)[:2]
    if drawn and checkpoint.what_if:
        said += explain_what_if(checkpoint.what_if)[:2]
    which = ", ".join(filter(None, [f"{checkpoint.kind} {checkpoint.number}", reason]))
    return [heading("Order of the writes", which), paragraph(" ".join(said)), *drawn]


def closing(report: Report, worst: Answer | None, chosen: Checkpoint | None) -> list[RenderableType]:
    pairs = []
    if report.recordings:
        check = trust.in_brief(report)
        pairs.append(("Trust", paragraph(check.text, "warn" * (check.passed is False))))
        pairs += [("Note", note(remark)) for remark in remarks(report)[:_MOST_REMARKS]]
    elif report.checkpoints:
        pairs.append(
            ("Trust", paragraph("A log shows no waits and no requests: sudo ckpttrace record does."))
        )
    options = ["--full", *([f"--checkpoint {chosen.number}"] if chosen else [])]
    if worst and worst.period and report.incidents:
        middle = clock(report, worst.period.start_s + worst.period.seconds / 2)
        options.append(f"--at {shlex.quote(middle)}")
    if report.recordings or report.checkpoints or report.throughput:
        pairs.append(("More", note(", ".join([*options, "--html FILE"]))))
    return [facts(pairs)] if pairs else []
