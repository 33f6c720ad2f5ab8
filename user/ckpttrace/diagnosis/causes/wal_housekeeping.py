"""Creating, recycling or discarding WAL segments holds up commits."""

from collections.abc import Iterator

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.blame import Blame
from ckpttrace.diagnosis.case import NOTICEABLE_S, Case, Chain, Claim, Conditions, numbers, periods_of
from ckpttrace.diagnosis.depths import Depth
from ckpttrace.diagnosis.types import Period
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.queues import Party

_CREATING = "Commits waited while a new WAL segment was filled with zeros and synced."
_CLEANING = "Recycling or removing WAL segments at the end of a checkpoint took long."
# A filesystem discards freed blocks after its next journal commit.
_DISCARD_WITHIN_S = 30
# Recycling a segment takes three small fsyncs. A thousand segments add up to seconds on any disk.
_SLOW_SEGMENT_S = 0.02


def explain(blame: Blame) -> Claim | None:
    if blame.wait == "filling":
        return _claim(_CREATING, [blame.waited("waited for a new segment")], {"creating_s": blame.held_s})
    if blame.behind(Party.SEGMENTS):
        evidence = [blame.waited("queued behind the checkpoint's work on segments")]
        return _claim(
            _CLEANING, [*evidence, *map(_segments, blame.checkpoints[:1])], {"held_s": blame.held_s}
        )
    if blame.wait is Party.DISCARD:
        lately = Period(start_s=blame.periods[0].start_s - _DISCARD_WITHIN_S, seconds=_DISCARD_WITHIN_S + 1)
        if removing := [
            each for each in blame.case.during([lately]) if each.server and each.server.wal_removed
        ]:
            evidence = [blame.waited(f"queued behind discards on {blame.disk}"), _segments(removing[-1])]
            return _claim(_CLEANING, evidence, {"discarding_s": blame.held_s})
    return None


def notice(case: Case) -> Iterator[Chain]:
    # WAL that is growing to its working size needs new segments once. It is a fault if they are thrown away.
    removed = any(each.server and each.server.wal_removed for each in case.serving if each.source == "trace")
    for seen in case.observed:
        busy, filling = seen.stalls.busy, seen.calls.client_filling_s
        seconds, whole = float(filling[busy].sum()), float(seen.ticks.seconds[busy].sum())
        if (removed or seen.settings.get("wal_recycle") == "off") and seconds >= max(
            NOTICEABLE_S, whole / 10
        ):
            said = (
                f"Making new segments took {units.duration(seconds)} of {units.duration(whole)} with clients."
            )
            periods = periods_of(seen, busy & np.greater(filling, 0))
            yield Chain(
                claims=[_claim(_CREATING, [said], {"creating_s": seconds})],
                confidence="likely",
                weight_s=seconds,
                checkpoints=numbers(case.during(periods)),
                periods=periods,
            )
    slow = [
        each
        for each in case.logged
        if _handled(each) and _rest_s(each) >= max(3 * NOTICEABLE_S, _SLOW_SEGMENT_S * _handled(each))
    ]
    if slow:
        worst = max(slow, key=_rest_s)
        said = f"It spent {units.duration(_rest_s(worst))} outside its write and sync phases."
        yield Chain(
            claims=[_claim(_CLEANING, [_segments(worst), said], {"other_s": _rest_s(worst)})],
            confidence="possible",
            weight_s=sum(map(_rest_s, slow)),
            checkpoints=numbers(slow),
        )


def advise(conditions: Conditions, claim: Claim) -> str:
    now = conditions.now
    keep = (
        f"Raise {now('min_wal_size')} to the WAL of two busy checkpoint cycles, so that segments are reused."
    )
    cost = " That space stays taken."
    if conditions.settings.get("wal_recycle") == "off":
        return (
            f"Turn {now('wal_recycle')} on, unless the filesystem copies on write, as ZFS and btrfs do. "
            f"{keep}{cost}"
        )
    if "discarding_s" in claim.figures:
        return f"Mount the filesystem without discard, and run fstrim in a quiet hour instead. {keep}{cost}"
    if "creating_s" in claim.figures:
        return f"{keep}{cost} Check that no replication slot or failing archiver keeps old ones from reuse."
    return f"{keep}{cost} In a new cluster, larger segments (initdb --wal-segsize) mean fewer renames."


def _claim(summary: str, evidence: list[str], figures: dict[str, float]) -> Claim:
    return Claim(
        cause="wal-housekeeping", summary=summary, evidence=evidence, figures=figures, depth=Depth.SEGMENTS
    )


def _handled(checkpoint: Checkpoint) -> int:
    server = checkpoint.server
    return sum(filter(None, (server.wal_added, server.wal_removed, server.wal_recycled))) if server else 0


def _rest_s(checkpoint: Checkpoint) -> float:
    return (checkpoint.total_s or 0) - (checkpoint.write_s or 0) - (checkpoint.sync_s or 0)


def _segments(checkpoint: Checkpoint) -> str:
    server, name = checkpoint.server, f"{checkpoint.kind.capitalize()} {checkpoint.number}"
    if server is None:
        return f"{name} was cleaning up."
    added, removed, recycled = map(units.count, (server.wal_added, server.wal_removed, server.wal_recycled))
    return f"{name} added {added} segments, removed {removed} and recycled {recycled}."
