"""Sentences for the what-if. They always call it a prediction and give its error."""

from ckpttrace.postgres.whatif.types import Alternative, WhatIf
from ckpttrace.units import count, factor, percent, plural, size

# A smaller gain than this, or than the replay's own error, is not claimed.
LEAST_GAIN = 0.05


def explain_what_if(what_if: WhatIf) -> list[str]:
    """What sorting saved or would save and how far to trust that, or why nothing is predicted."""
    ordered, unordered = what_if.sorted.requests, what_if.unsorted.requests
    if what_if.withheld or not ordered or not unordered:
        reason = (what_if.withheld or "the pages could not be replayed").rstrip(".")
        return [f"No prediction: {reason}."]
    saved = unordered - ordered
    if abs(saved) <= max(LEAST_GAIN, abs(what_if.error or 0)) * unordered:
        claim = "sorting makes no clear difference to this checkpoint's requests"
    elif saved < 0:
        claim = f"sorted, this checkpoint takes about {plural(_about(-saved), 'request')} more"
    else:
        verb = "would have saved" if what_if.recorded_order == "unsorted" else "saved"
        claim = (
            f"sorting {verb} this checkpoint about {plural(_about(saved), 'request')}; "
            f"unsorted, it takes {factor(unordered / ordered)} times as many"
        )
    said = [f"Prediction: {claim}."]
    if what_if.error is not None:
        said.append(f"Replaying the order that really happened is off by {percent(abs(what_if.error))}.")
    return [*said, "This predicts requests, not seconds."]


def alternative_name(alternative: Alternative) -> str:
    """The setting that a prediction assumed, with its value."""
    if alternative.setting == "dirty_window":
        return f"dirty window {size(alternative.value)}"
    return f"flush_after {count(alternative.value)}"


def _about(value: int) -> float:
    """`value` to two significant digits, since the replay is no more exact than that."""
    return float(f"{value:.2g}")
