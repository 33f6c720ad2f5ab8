"""Which tracepoints exist only for one filesystem, and so are not missed on another."""

from ckpttrace.trace.facts import Snapshot

FILESYSTEM_OF = {"jbd2_start_commit": "ext4", "jbd2_end_commit": "ext4", "xfs_log_force": "xfs"}


def applies(snapshot: Snapshot, probe: str) -> bool:
    """Whether this tracepoint can fire for the traced directories."""
    return FILESYSTEM_OF.get(probe) in {None, *(root.filesystem for root in snapshot.roots)}


def traced(snapshot: Snapshot, *probes: str) -> bool:
    """Whether all these tracepoints apply and were attached."""
    return all(applies(snapshot, probe) and probe not in snapshot.missing for probe in probes)
