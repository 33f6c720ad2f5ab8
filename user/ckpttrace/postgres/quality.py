"""Warnings about what a trace cannot show of a server."""

from ckpttrace.trace.reader import Trace

_NEWEST_KNOWN = 18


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
    if (major := trace.snapshots[0].server.major) > _NEWEST_KNOWN:
        warnings.append(
            f"PostgreSQL {major} is newer than this ckpttrace, which knows up to {_NEWEST_KNOWN}. Causes "
            "and the server's own figures may be misread: compare them with its log."
        )
    return warnings
