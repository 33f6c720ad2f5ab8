"""Words for one checkpoint, and the choice of the checkpoints to show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.errors import UsageProblem
from ckpttrace.postgres.checkpoint.types import Checkpoint, FileSync

# A sync phase of at least this long is highlighted, and makes its checkpoint the one shown in detail.
SLOW_SYNC_S = 1.0

_UNPACED = "unpaced: it wrote at full speed, where a timed checkpoint spreads its writes."

# The first flag that a checkpoint has gives its cause: as one word, and as a clause.
_CAUSES = {
    "shutdown": ("shutdown", "run for a shutdown"),
    "end-of-recovery": ("recovery", "run at the end of recovery"),
    "wal": ("wal", "started by WAL volume (max_wal_size)"),
    "xlog": ("wal", "started by WAL volume (max_wal_size)"),
    "time": ("time", "started by checkpoint_timeout"),
    "force": ("requested", "requested by a command or a backup"),
    "wait": ("requested", "requested by a command or a backup"),
    "immediate": ("requested", "requested by a command or a backup"),
}


@dataclass(frozen=True)
class Phase:
    """One phase. `seconds` is None if it was not seen, and a lower bound if the recording `cut` it."""

    name: str
    seconds: float | None
    cut: bool = False

    def __str__(self) -> str:
        return ("≥" if self.cut else "") + units.duration(self.seconds)


def title(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.kind.capitalize()} {checkpoint.number}"


def phases(checkpoint: Checkpoint) -> dict[str, Phase]:
    """The phases in order, by name. A log gives only write and sync."""
    seen = checkpoint.phases
    if seen is None:
        logged = {"write": checkpoint.write_s, "sync": checkpoint.sync_s}
        return {name: Phase(name, seconds) for name, seconds in logged.items()}
    names = ("prepare", "write", "sync", "clean-up")
    seconds = (seen.prepare_s, seen.write_s, seen.sync_s, seen.cleanup_s)
    present = [index for index, value in enumerate(seconds) if value] or [len(names), -1]
    first = present[0] if "start-not-seen" in checkpoint.partial else -1
    last = present[-1] if {"end-not-seen", "abandoned"} & set(checkpoint.partial) else len(names)
    return {
        name: Phase(name, seconds[index], index in (first, last))
        if first <= index <= last
        else Phase(name, None)
        for index, name in enumerate(names)
    }


def total(checkpoint: Checkpoint) -> Phase:
    """The duration of the whole checkpoint, or of the part that was seen."""
    seconds = checkpoint.total_s
    if seconds is None and checkpoint.phases:
        seconds = sum(phase.seconds or 0 for phase in phases(checkpoint).values())
    return Phase("total", seconds, seconds is not None and counted_in_part(checkpoint))


def counted_in_part(checkpoint: Checkpoint) -> bool:
    """Whether the figures cover only a part of a checkpoint. Those from a log always cover all of it."""
    return checkpoint.source == "trace" and not checkpoint.complete


def at_least(checkpoint: Checkpoint, value: int | None) -> str:
    """One of the checkpoint's counts, marked if it is only a lower bound."""
    bound = value is not None and (counted_in_part(checkpoint) or checkpoint.lost_events)
    return ("≥" if bound else "") + units.count(value)


def sync_time(sync: FileSync) -> str:
    """The duration of one fsync, with "at least" if the recording missed its start or its end."""
    return ("" if sync.returned and not sync.began_earlier else "at least ") + units.duration(sync.seconds)


def tags(checkpoint: Checkpoint) -> list[str]:
    """The words in the column "kind": the cause, then unpaced, restartpoint, abandoned or partial."""
    cause = next((words[0] for flag, words in _CAUSES.items() if flag in checkpoint.causes), None)
    found = [cause] if cause else checkpoint.causes[:1]
    if checkpoint.paced is False and cause not in ("shutdown", "recovery"):
        found = ["unpaced"] if cause == "requested" else [*found, "unpaced"]
    if checkpoint.kind == "restartpoint":
        found.append("restartpoint")
    if not checkpoint.complete:
        found.append("abandoned" if "abandoned" in checkpoint.partial else "partial")
    return found or [units.UNKNOWN]


def circumstances(checkpoint: Checkpoint) -> list[str]:
    """Sentences on why a checkpoint ran, whether it was paced, and which part of it was seen."""
    cause = next((words[1] for flag, words in _CAUSES.items() if flag in checkpoint.causes), None)
    if checkpoint.forced_by_recorder:
        cause = "requested by --force-checkpoint"
    said = []
    if cause and checkpoint.paced is False:
        said.append(f"It was {cause}, and {_UNPACED}")
    elif cause:
        said.append(f"It was {cause}{', and paced' if checkpoint.paced else ''}.")
    elif checkpoint.paced is False:
        said.append(f"It was {_UNPACED}")
    source = "recording" if checkpoint.source == "trace" else "log"
    edges = [
        words
        for flag, words in (
            ("start-not-seen", f"the {source} does not have its start"),
            ("end-not-seen", f"the {source} does not have its end"),
            ("abandoned", "the server never finished it"),
        )
        if flag in checkpoint.partial
    ]
    if edges:
        figures = "; the figures are for the part seen" if counted_in_part(checkpoint) else ""
        said.append(f"Partial: {units.listing(edges)}{figures}.")
    return said


def choose(report: Report, number: int | None) -> tuple[Checkpoint, str] | None:
    """The checkpoint to show in detail, and the reason. It is checkpoint `number` if that is given."""
    checkpoints = report.checkpoints
    if number is not None:
        return find(checkpoints, number), ""
    if not checkpoints:
        return None
    chosen, reason = _default_choice(checkpoints)
    named = {number for finding in report.findings[:1] for number in finding.checkpoints}
    if chosen.number not in named and (own := [each for each in checkpoints if each.number in named]):
        chosen, reason = max(own, key=lambda each: each.total_s or 0), "the finding's longest"
    return chosen, reason if len(checkpoints) > 1 else ""


def find(checkpoints: Sequence[Checkpoint], number: int) -> Checkpoint:
    """The checkpoint that the user asked for."""
    for checkpoint in checkpoints:
        if checkpoint.number == number:
            return checkpoint
    if not checkpoints:
        raise UsageProblem(f"there is no checkpoint {number}: the input has none", "leave out --checkpoint")
    first, last = min(c.number for c in checkpoints), max(c.number for c in checkpoints)
    choice = f"the only one is {first}" if first == last else f"choose one from {first} to {last}"
    raise UsageProblem(f"there is no checkpoint {number}", choice)


def notable(checkpoints: Sequence[Checkpoint], limit: int, named: Collection[int] = ()) -> list[Checkpoint]:
    """Those `named`, and up to `limit` by turns the longest sync, the largest and the latest."""
    if len(checkpoints) <= limit:
        return list(checkpoints)
    latest = list(reversed(checkpoints))
    rankings = [
        sorted(latest, key=lambda c: -_sync_s(c)),
        sorted(latest, key=lambda c: -(c.buffers or 0)),
        sorted(latest, key=lambda c: c.source != "trace"),
    ]
    kept = set(named)
    for turn in zip(*rankings, strict=True):
        for checkpoint in turn:
            if len(kept) < limit:
                kept.add(checkpoint.number)
    return [checkpoint for checkpoint in checkpoints if checkpoint.number in kept]


def _default_choice(checkpoints: Sequence[Checkpoint]) -> tuple[Checkpoint, str]:
    """The first checkpoint with a failed or hanging fsync, or else the longest slow sync or the largest."""
    traced = [checkpoint for checkpoint in checkpoints if checkpoint.source == "trace"]
    pool = traced or checkpoints
    among = " traced" if 0 < len(traced) < len(checkpoints) else ""
    for checkpoint in pool:
        if any(sync.error for sync in checkpoint.slowest_syncs):
            return checkpoint, "an fsync failed"
    for checkpoint in pool:
        if any(not sync.returned and sync.seconds >= SLOW_SYNC_S for sync in checkpoint.slowest_syncs):
            return checkpoint, "an fsync had not returned"
    slowest = max(pool, key=_sync_s)
    if _sync_s(slowest) >= SLOW_SYNC_S:
        return slowest, f"the longest{among} sync"
    # A whole checkpoint tells more than a fragment, unless the fragment is far larger.
    largest = max(pool, key=lambda c: (c.buffers or 0) * (4 if c.complete else 1))
    whole = " whole" if any((c.buffers or 0) > (largest.buffers or 0) for c in pool) else ""
    return largest, f"the largest{whole}{among} one"


def _sync_s(checkpoint: Checkpoint) -> float:
    return phases(checkpoint)["sync"].seconds or 0
