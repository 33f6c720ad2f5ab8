"""The section that predicts a checkpoint's requests in the other order and under other settings."""

from rich.console import RenderableType

from ckpttrace.kernel.whatif.replay import Prediction
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.prose.whatif import alternative_name, explain_what_if
from ckpttrace.report.terminal.widgets import BLANK, heading, paragraph, table
from ckpttrace.units import count, factor, size


def section(checkpoint: Checkpoint) -> list[RenderableType]:
    """The prediction with its error, or why there is none."""
    what_if = checkpoint.what_if
    if what_if is None or not checkpoint.buffers:
        return []
    blocks = [
        heading("What if", "a prediction, not a measurement"),
        paragraph(" ".join(explain_what_if(what_if))),
    ]
    if what_if.withheld or not what_if.sorted.requests:
        return blocks
    rows = [["settings as recorded", *_cells(what_if.sorted), *_cells(what_if.unsorted)]]
    rows += [
        [alternative_name(other), *_cells(other.sorted), *_cells(other.unsorted)]
        for other in what_if.alternatives
    ]
    headers = ["Predicted", "sorted:\nrequests", "size", "sweeps", "unsorted:\nrequests", "size", "sweeps"]
    return [*blocks, BLANK, table(headers, rows, optional=(3, 6), titled=True)]


def _cells(prediction: Prediction) -> list[str]:
    return [count(prediction.requests), size(prediction.bytes_per_request), factor(prediction.sweeps)]
