"""Warnings about what a trace cannot show of a server."""

from ckpttrace.postgres.versions import unchecked
from ckpttrace.trace.reader import Trace


def server_warnings(trace: Trace, hidden: int, padded: int) -> list[str]:
    """`hidden` checkpoints could not be followed to a disk, and `padded` ones were sent as whole folios."""
    warnings = []
    if hidden:
        warnings.append(
            f"Device figures are unknown for {hidden} checkpoint{'s' * (hidden > 1)}. Pages cannot be "
            "followed through a filesystem that compresses or encrypts them, or has no block device."
        )
    if padded:
        warnings.append(
            f"Inherited bytes are unknown for {padded} checkpoint{'s' * (padded > 1)}. The filesystem "
            "writes a whole large folio or block for one dirty page, and the rest of it counts as other data."
        )
    if later := unchecked(max(snapshot.server.major for snapshot in trace.snapshots)):
        warnings.append(later)
    return warnings
