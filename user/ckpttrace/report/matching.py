"""Match the checkpoints of a trace with those of a log, so that each is listed once."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import fields, replace

from ckpttrace.postgres.checkpoint.types import Checkpoint, ServerFigures
from ckpttrace.postgres.log.combine import LoggedCheckpoint
from ckpttrace.zones import MAX_OFFSET_S, nearest_offset

# %t and syslog cut a timestamp down to its second, so two times of one event can be this far apart.
_STAMP_S = 1.1


def merge(
    traced: Sequence[Checkpoint], logged: Sequence[LoggedCheckpoint]
) -> tuple[list[Checkpoint], list[int]]:
    """Each checkpoint once, numbered from 1 in order of time, and the number that each of `logged` got.

    Those that are not on the wall clock come last.
    """
    matched = _match(traced, logged)
    merged: list[tuple[Checkpoint, int | None]] = [
        (_joined(each, logged[matched[own]].checkpoint), matched[own]) if own in matched else (each, None)
        for own, each in enumerate(traced)
    ]
    taken = set(matched.values())
    merged += [(each.checkpoint, index) for index, each in enumerate(logged) if index not in taken]
    merged.sort(key=lambda pair: math.inf if pair[0].start_s is None else pair[0].start_s)
    numbers = {index: number for number, (_, index) in enumerate(merged, 1)}
    checkpoints = [replace(checkpoint, number=number) for number, (checkpoint, _) in enumerate(merged, 1)]
    return checkpoints, [numbers[index] for index in range(len(logged))]


def _match(traced: Sequence[Checkpoint], logged: Sequence[LoggedCheckpoint]) -> dict[int, int]:
    """A map from indexes of `traced` to indexes of `logged`. The pairs closest in time are matched first."""
    timed = sorted((each.start.s, index) for index, each in enumerate(logged) if each.start)
    starts = [start for start, _ in timed]
    longest = max((each.checkpoint.total_s or 0 for each in logged), default=0)
    pairs = []
    for own, checkpoint in enumerate(traced):
        at = checkpoint.start_s or 0
        first = max(bisect_left(starts, at - MAX_OFFSET_S - longest - _STAMP_S) - 1, 0)
        for position in range(first, bisect_right(starts, at + MAX_OFFSET_S + _STAMP_S)):
            following = starts[position + 1] if position + 1 < len(starts) else float("inf")
            other = timed[position][1]
            if (apart := _apart(checkpoint, logged[other], following)) is not None:
                pairs.append((apart, own, other))
    matched: dict[int, int] = {}
    taken: set[int] = set()
    for _, own, other in sorted(pairs):
        if own not in matched and other not in taken:
            matched[own] = other
            taken.add(other)
    return matched


def _joined(traced: Checkpoint, logged: Checkpoint) -> Checkpoint:
    """The trace's figures, with whatever only the log knows."""
    server = traced.server
    if logged.server:
        own = server or ServerFigures()
        known = {f.name: value for f in fields(own) if (value := getattr(own, f.name)) is not None}
        server = replace(logged.server, **known)
    agrees = traced.agrees_with_server
    if agrees is None and traced.complete and not traced.lost_events and logged.server:
        agrees = _same_counts(traced, logged.server)
    return replace(
        traced,
        causes=traced.causes or logged.causes,
        paced=logged.paced if traced.paced is None else traced.paced,
        server=server,
        agrees_with_server=agrees,
    )


def _same_counts(traced: Checkpoint, server: ServerFigures) -> bool | None:
    pairs = [(traced.buffers, server.buffers), (traced.sync_files, server.sync_files)]
    known = [ours == its for ours, its in pairs if ours is not None and its is not None]
    return all(known) if known else None


def _apart(traced: Checkpoint, logged: LoggedCheckpoint, following_s: float) -> float | None:
    """How far apart they are in seconds, or None if they cannot be the same checkpoint."""
    theirs = logged.checkpoint
    if traced.start_s is None or logged.start is None or traced.kind != theirs.kind:
        return None
    own = traced.server.buffers if traced.server else None
    if own is not None and theirs.buffers is not None and own != theirs.buffers:
        return None
    whole = traced.complete and traced.total_s is not None and theirs.total_s is not None
    longer_s = abs((traced.total_s or 0) - (theirs.total_s or 0)) if whole else 0
    if longer_s > _STAMP_S:
        return None
    late_s = traced.start_s - logged.start.s
    if logged.start.offset is None:
        # If the log's zone is unknown, times can be compared only modulo a quarter hour, so the figures must
        # agree as well.
        if not whole or theirs.buffers not in (own, traced.buffers):
            return None
        late_s -= nearest_offset(late_s)
    if "start-not-seen" in traced.partial:
        lasted_s = following_s - logged.start.s if theirs.total_s is None else theirs.total_s
        return max(-late_s, late_s - lasted_s, 0) if -_STAMP_S < late_s < lasted_s + _STAMP_S else None
    return abs(late_s) + longer_s if abs(late_s) < _STAMP_S else None
