"""Creating, recycling or discarding WAL segments holds up commits."""

from collections.abc import Iterator

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.delays import Delay
from ckpttrace.diagnosis.explanation import Chain, Explanation, Precedence
from ckpttrace.diagnosis.facts import NOTICEABLE_S, Conditions, Facts, numbers, periods_of
from ckpttrace.diagnosis.types import Period
from ckpttrace.postgres import wait_events
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.io_sources import IoSource

_CREATING = "Commits waited while a new WAL segment was filled with zeros and synced."
_CLEANING = "Recycling or removing WAL segments at the end of a checkpoint took long."
# A filesystem discards freed blocks after its next journal commit.
_DISCARD_WITHIN_S = 30
# Recycling a segment takes three small fsyncs. A thousand segments add up to seconds on any disk.
_SLOW_SEGMENT_S = 0.02


def explain(delay: Delay) -> Explanation | None:
    # A session's flood of WAL may take more of the disk than the segments that it needs.
    filling = any(wait_events.is_in(chain.last.event, wait_events.WAL_FILLS) for chain in delay.hold.chains)
    if not delay.by_checkpoint and (
        delay.behind(IoSource.SEGMENTS) or (filling and delay.behind(IoSource.WAL) and delay.hold.user)
    ):
        return _explanation(
            _CREATING, [delay.waited("waited for a new segment")], {"creating_s": delay.hold.lost_s}
        )
    if delay.behind(IoSource.SEGMENTS):
        evidence = [delay.waited("queued behind the checkpoint's work on segments")]
        return _explanation(
            _CLEANING, [*evidence, *map(_segments, delay.checkpoints[:1])], {"held_s": delay.hold.lost_s}
        )
    if delay.source is IoSource.DISCARD:
        lately = Period(start_s=delay.period.start_s - _DISCARD_WITHIN_S, seconds=_DISCARD_WITHIN_S + 1)
        if removing := [
            each for each in delay.facts.during([lately]) if each.server and each.server.wal_removed
        ]:
            evidence = [delay.waited(f"queued behind discards on {delay.disk}"), _segments(removing[-1])]
            return _explanation(_CLEANING, evidence, {"discarding_s": delay.hold.lost_s})
    return None


def notice(facts: Facts) -> Iterator[Chain]:
    # WAL that is growing to its working size needs new segments once. Creating them is a fault only if old
    # ones are being thrown away.
    removed = any(each.server and each.server.wal_removed for each in facts.serving if each.source == "trace")
    for seen in facts.observed:
        busy, filling = seen.busy, seen.calls.client_filling_s
        seconds, whole = float(filling[busy].sum()), float(seen.samples.seconds[busy].sum())
        if (removed or seen.settings.get("wal_recycle") == "off") and seconds >= max(
            NOTICEABLE_S, whole / 10
        ):
            said = (
                f"Making new segments took {units.duration(seconds)} of {units.duration(whole)} with clients."
            )
            periods = periods_of(seen, busy & np.greater(filling, 0))
            yield Chain(
                explanations=[_explanation(_CREATING, [said], {"creating_s": seconds})],
                confidence="likely",
                weight_s=seconds,
                checkpoints=numbers(facts.during(periods)),
                periods=periods,
            )
    yield from _logged(facts)


def _logged(facts: Facts) -> Iterator[Chain]:
    """Find checkpoints whose clean-up was long, since each segment was slow or since none was reused."""
    # One checkpoint that reuses nothing is only shedding the WAL of a burst.
    wasteful = [each for each in facts.logged if (s := each.server) and s.wal_removed and s.wal_recycled == 0]
    always = 2 * len(wasteful) > max(len(facts.logged), 2)
    slow = [
        each
        for each in facts.logged
        if _handled(each) and _rest_s(each) >= 3 * NOTICEABLE_S
        if _rest_s(each) >= _SLOW_SEGMENT_S * _handled(each)
        or (always and each.server and not each.server.wal_recycled)
    ]
    if not slow:
        return
    worst = max(slow, key=_rest_s)
    assert worst.server
    rest = units.duration(_rest_s(worst))
    said = [
        _segments(worst),
        (
            f"It spent {rest} outside its write and sync phases, "
            f"{units.duration(_rest_s(worst) / _handled(worst))} a segment."
        ),
        "Whether commits waited cannot be told from a log.",
    ]
    figures = {"other_s": _rest_s(worst)}
    if always and not worst.server.wal_recycled:
        figures["none_recycled"] = 1
        said.insert(
            1, f"{len(wasteful):,} of {len(facts.logged):,} reused none, so every segment is made anew."
        )
    elif worst.server.wal_recycled == _handled(worst):
        figures["all_recycled"] = 1
    yield Chain(
        explanations=[_explanation(_CLEANING, said, figures)],
        confidence="possible",
        weight_s=sum(map(_rest_s, slow)),
        checkpoints=numbers(slow),
    )


def advise(conditions: Conditions, explanation: Explanation) -> str:
    now = conditions.now
    floor = now("min_wal_size" if conditions.has("min_wal_size") else "checkpoint_segments")
    keep = f"Raise {floor} to the WAL of two busy checkpoint cycles, so that segments are reused."
    cost = " That space stays taken."
    larger = " In a new cluster, larger segments (initdb --wal-segsize) mean fewer renames."
    larger *= conditions.has("--wal-segsize")
    if "all_recycled" in explanation.figures:
        return (
            "Every segment is reused already, so keeping more cannot help. Either the renames are slow or "
            f"other work at the checkpoint's end is, and a recording shows which.{larger}"
        )
    if "none_recycled" in explanation.figures and conditions.has("wal_recycle"):
        return (
            f"Check that {now('wal_recycle')} is on, unless the filesystem copies on write, as ZFS and btrfs "
            "do. If it is, look for a replication slot or an archiver that holds WAL back."
        )
    if conditions.settings.get("wal_recycle") == "off":
        return (
            f"Turn {now('wal_recycle')} on, unless the filesystem copies on write, as ZFS and btrfs do. "
            f"{keep}{cost}"
        )
    if "discarding_s" in explanation.figures:
        return f"Mount the filesystem without discard, and run fstrim in a quiet hour instead. {keep}{cost}"
    if "creating_s" in explanation.figures:
        return f"{keep}{cost} Check that no replication slot or failing archiver keeps old ones from reuse."
    return f"{keep}{cost}{larger}"


def _explanation(summary: str, evidence: list[str], figures: dict[str, float]) -> Explanation:
    return Explanation(
        cause="wal-housekeeping",
        summary=summary,
        evidence=evidence,
        figures=figures,
        precedence=Precedence.SEGMENTS,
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
