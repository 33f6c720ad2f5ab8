"""How far a trace can be trusted: the events that it lost, and warnings about what it lacks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ckpttrace.kernel.arrays import total
from ckpttrace.kernel.probes import applies
from ckpttrace.trace.kinds import EVENTS, Kind, Lost
from ckpttrace.trace.reader import Trace
from ckpttrace.units import SECOND

_STOPS = {"max-size": "it reached --max-size", "low-space": "its disk was running out of space"}


@dataclass(frozen=True, kw_only=True)
class Quality:
    """How far the report can be trusted. Event counts are null without a trace."""

    events: int | None = None
    lost_events: int | None = None
    lost_by_kind: dict[str, int] = field(default_factory=dict)
    kept_by_kind: dict[str, int] = field(default_factory=dict)
    truncated: bool = False
    missing_probes: list[str] = field(default_factory=list)
    attributed_share: float | None = None
    warnings: list[str] = field(default_factory=list)


def measure_quality(
    trace: Trace, start: int, end: int, attributed_share: float | None, warnings: Sequence[str] = ()
) -> Quality:
    """Losses are those from `start` to `end`. What was kept is counted over the whole trace."""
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
        warnings=[*warnings, *_warnings(trace)],
    )


def joined_quality(parts: list[Quality]) -> Quality:
    """The quality of several traces. Counts are added up, and the attributed share is the lowest."""
    if len(parts) == 1:
        return parts[0]

    def added(counts: list[int | None]) -> int | None:
        return None if None in counts else sum(count or 0 for count in counts)

    shares = [part.attributed_share for part in parts if part.attributed_share is not None]
    return Quality(
        events=added([part.events for part in parts]),
        lost_events=added([part.lost_events for part in parts]),
        lost_by_kind=dict(sum((Counter(part.lost_by_kind) for part in parts), Counter())),
        kept_by_kind=dict(sum((Counter(part.kept_by_kind) for part in parts), Counter())),
        truncated=any(part.truncated for part in parts),
        missing_probes=list(dict.fromkeys(probe for part in parts for probe in part.missing_probes)),
        attributed_share=min(shares, default=None),
        warnings=list(dict.fromkeys(warning for part in parts for warning in part.warnings)),
    )


def _warnings(trace: Trace) -> list[str]:
    warnings = []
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
