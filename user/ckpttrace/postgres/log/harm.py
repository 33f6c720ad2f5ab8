"""Set the lines that show harm against the checkpoints: slow statements, and who waited for a checkpoint."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from ckpttrace.kernel.intervals import Intervals
from ckpttrace.postgres.log.combine import LoggedCheckpoint, Logs
from ckpttrace.postgres.log.limits import Comparisons
from ckpttrace.postgres.log.notices import BACKUP, Notice, Slow, Subject
from ckpttrace.postgres.log.types import InPhase, SlowStatements, Waiter
from ckpttrace.trace.table import Ints
from ckpttrace.units import SECOND

# A line and the checkpoint that it belongs to are at most this far apart, if times are in whole seconds.
_NEAR_S = 2


def slow_statements(logs: Logs, numbers: Sequence[int]) -> list[SlowStatements]:
    """One entry for each kind. A statement is placed by its middle, and a timeout by its end."""
    covered = Intervals.from_pairs((_ns(first.s), _ns(last.s)) for first, last in logs.spans).united()
    phases = {
        name: [
            (number, span)
            for number, each in zip(numbers, logs.checkpoints, strict=True)
            if (span := _phase(each, name))
        ]
        for name in ("write", "sync")
    }
    found = []
    for kind in get_args(Slow):
        lines = [line for line in logs.notices if line.message.subject == kind and line.moment]
        if not lines:
            continue
        ends = np.array([_ns(line.moment.s) for line in lines if line.moment], np.int64)
        lengths = np.array([_ns(line.message.seconds or 0) for line in lines], np.int64)
        # Statements that were under way together show one stall, and so count as one piece of evidence.
        stalls = Intervals(ends - np.maximum(lengths, SECOND), ends).united()
        known = lengths[lengths > 0] / SECOND
        write, sync = (_in_phase(phases[name], ends - lengths // 2, stalls, covered) for name in phases)
        stall = np.searchsorted(stalls.ends, ends)
        worst = int(np.bincount(stall, np.maximum(lengths, SECOND)).argmax())
        moment = lines[int(np.flatnonzero(stall == worst)[0])].moment
        assert moment
        found.append(
            SlowStatements(
                worst_start=replace(moment, s=int(stalls.starts[worst]) / SECOND).iso(),
                worst_s=int(stalls.ends[worst] - stalls.starts[worst]) / SECOND,
                worst_count=int((stall == worst).sum()),
                kind=kind,
                count=len(lines),
                stalls=len(stalls.starts),
                shortest_s=float(known.min()) if len(known) else None,
                longest_s=float(known.max()) if len(known) else None,
                write=write,
                sync=sync,
            )
        )
    return found


def _ns(seconds: float) -> int:
    return round(seconds * SECOND)


def _phase(logged: LoggedCheckpoint, name: str) -> tuple[int, int] | None:
    write_s, sync_s = logged.checkpoint.write_s, logged.checkpoint.sync_s
    if not logged.start or write_s is None or sync_s is None:
        return None
    edges = (0, write_s) if name == "write" else (write_s, write_s + sync_s)
    return _ns(logged.start.s + edges[0]), _ns(logged.start.s + edges[1])


def _in_phase(
    spans: list[tuple[int, tuple[int, int]]], middles: Ints, stalls: Intervals, covered: Intervals
) -> InPhase:
    phase, middles = Intervals.from_pairs(span for _, span in spans), np.sort(middles)
    whole = int((covered.ends - covered.starts).sum())
    return InPhase(
        count=int(phase.hold(middles).sum()),
        stalls=int(phase.hold((stalls.starts + stalls.ends) // 2).sum()),
        time_share=min(int((phase.ends - phase.starts).sum()) / whole, 1) if whole else None,
        checkpoints=[number for number, span in spans if np.diff(np.searchsorted(middles, span))[0]],
    )


def waiters(logs: Logs, numbers: Sequence[int]) -> list[Waiter]:
    """An entry for each complete checkpoint that something had to wait for."""
    timed = sorted(
        ((line.moment.s, line.message) for line in logs.notices if line.moment), key=lambda pair: pair[0]
    )
    times, found = [time for time, _ in timed], []
    redos = [(time, notice.subject) for time, notice in timed if notice.subject.startswith("redo")]
    comparisons = Comparisons(len(timed) + len(numbers))
    for number, logged in zip(numbers, logs.checkpoints, strict=True):
        checkpoint, flags = logged.checkpoint, set(logged.checkpoint.causes)
        if checkpoint.total_s is None or not flags & {"wait", "shutdown", "end-of-recovery"}:
            continue
        span = (logged.start.s, logged.end.s) if logged.start and logged.end else (-math.inf, -math.inf)
        first, last = bisect_left(times, span[0] - _NEAR_S), bisect_right(times, span[1] + _NEAR_S)
        comparisons.spend(last - first)
        during = timed[first:last]
        asked = _askers(during, *span)
        cancelled = {time for time, notice in during if notice.subject in ("cancelled", "timeout")}
        command = next((name for _, name in asked), None)
        if checkpoint.paced and "force" in flags:
            # Only a backup asks for a checkpoint and lets it be paced, or from 19 CHECKPOINT (MODE SPREAD).
            command = BACKUP if not logged.since_19 or any(name == BACKUP for _, name in asked) else None
        who = "shutdown" if "shutdown" in flags else "recovery" if "end-of-recovery" in flags else command
        found.append(
            Waiter(
                checkpoint=number,
                who=who,
                seconds=checkpoint.total_s,
                cancelled=any(time in cancelled for time, name in asked if name == command),
                refused_connections=sum(notice.subject == "refused" for _, notice in during),
                replay_s=_replay_s(redos, span[1] + _NEAR_S) if who == "recovery" else None,
            )
        )
    return found


def _askers(lines: list[tuple[float, Notice]], start_s: float, end_s: float) -> list[tuple[float, str]]:
    """The commands that may have asked for a checkpoint, with their times. The nearest to it comes first."""
    ranked = sorted(
        (max(start_s - time, time - (notice.seconds or 0) - end_s, 0), -time, notice.command)
        for time, notice in lines
        if notice.command
    )
    return [(-time, command) for _, time, command in ranked]


def _replay_s(redos: list[tuple[float, Subject]], until_s: float) -> float | None:
    """How long the latest replay of WAL took."""
    count = bisect_right(redos, until_s, key=lambda redo: redo[0])
    redo = redos[max(count - 2, 0) : count]
    return (
        round(redo[1][0] - redo[0][0], 3)
        if [subject for _, subject in redo] == ["redo-start", "redo-done"]
        else None
    )


def newest_version(logs: Logs) -> float | None:
    """The newest major version that can have written the log's last checkpoint, if that is before 10."""
    last = next((each for each in reversed(logs.checkpoints) if each.checkpoint.complete), None)
    if last and last.newest_version is None:
        return None
    hinted = any(line.message.subject == "checkpoint-segments" for line in logs.notices)
    return 9.4 if hinted else last.newest_version if last else None
