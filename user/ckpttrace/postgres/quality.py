"""How far a trace can be trusted: the events that it lost, and warnings about what it lacks."""

from ckpttrace.kernel.arrays import total
from ckpttrace.kernel.probes import applies
from ckpttrace.postgres.types import Quality
from ckpttrace.trace.kinds import EVENTS, Kind, Lost
from ckpttrace.trace.reader import Trace
from ckpttrace.units import SECOND

_NEWEST_KNOWN = 18
_STOPS = {"max-size": "it reached --max-size", "low-space": "its disk was running out of space"}


def measure_quality(
    trace: Trace, start: int, end: int, attributed_share: float | None, hidden: int, padded: int
) -> Quality:
    """Losses are those from `start` to `end`. What was kept is counted over the whole trace.

    `hidden` counts the checkpoints whose pages could not be followed to a disk, and `padded` those for
    which the filesystem wrote whole large folios.
    """
    losses = trace.table(Kind.LOSS, start=start, end=end)
    lost: dict[str, int] = {}
    for kind in sorted(set(losses.kind.tolist())):
        lost[Lost.word(kind)] = lost.get(Lost.word(kind), 0) + total(losses.count[losses.kind == kind])
    if trace.ending and trace.ending.dropped_lines:
        lost["note"] = trace.ending.dropped_lines
    kept = {Kind.word(kind): trace.rows(kind) for kind in EVENTS}
    snapshot = trace.snapshot_at(end)
    return Quality(
        events=sum(kept.values()),
        lost_events=sum(lost.values()),
        lost_by_kind=lost,
        kept_by_kind=kept,
        truncated=trace.truncated,
        missing_probes=[probe for probe in snapshot.missing if applies(snapshot, probe)],
        attributed_share=None if lost else attributed_share,
        warnings=_warnings(trace, hidden, padded),
    )


def _warnings(trace: Trace, hidden: int, padded: int) -> list[str]:
    warnings = []
    if hidden:
        warnings.append(
            f"Device figures are unknown for {hidden} checkpoint{'s' * (hidden > 1)}. Pages cannot be "
            "followed through a filesystem that compresses or encrypts them, or has no block device."
        )
    if padded:
        warnings.append(
            f"Inherited bytes are unknown for {padded} checkpoint{'s' * (padded > 1)}. In this kernel, xfs "
            "writes a whole large folio for one dirty page, and the rest of it counts as other data."
        )
    if (major := trace.snapshots[0].server.major) > _NEWEST_KNOWN:
        warnings.append(
            f"PostgreSQL {major} is newer than this ckpttrace, which knows up to {_NEWEST_KNOWN}. Causes "
            "and the server's own figures may be misread: compare them with its log."
        )
    if trace.damage:
        warnings.append(f"{trace.name} was read up to its last whole block: {trace.damage}.")
    if trace.ending and trace.ending.reason in _STOPS:
        warnings.append(f"The recording stopped early because {_STOPS[trace.ending.reason]}.")
    offsets = [snapshot.wall_ns - snapshot.time for snapshot in trace.snapshots]
    step = max((offset - offsets[0] for offset in offsets), key=abs) / SECOND
    if abs(step) >= 1:
        warnings.append(
            f"The wall clock moved by {step:+.0f} s during the recording. Durations are right, "
            "and times of day follow the clock as it was at the start."
        )
    return warnings
