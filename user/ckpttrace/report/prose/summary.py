"""The sentences of the summary: what was recorded, what the checkpoints did, and the warnings."""

from collections import Counter
from statistics import median

from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.devices import device_kind
from ckpttrace.kernel.quality import Quality
from ckpttrace.kernel.types import Device
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.types import OpenCall, Recording
from ckpttrace.report.prose.checkpoints import SLOW_SYNC_S, counted_in_part, sync_time
from ckpttrace.units import count, duration, listing, percent, plural, size

# On a busy server some call is always under way when a recording ends. Only one this old gets a warning.
STUCK_S = 1.0
_MOST_ALERTS_OF_A_KIND = 3


def host_name(recording: Recording) -> str | None:
    """The host name, or None if it was never set, in which case the kernel gives "(none)"."""
    return None if recording.host in ("", "(none)") else recording.host


def system(recording: Recording) -> str:
    """One line with the PostgreSQL version, the host, the kernel and the data directory."""
    version = (recording.server_version or "").split(" ")[0]
    server = f"PostgreSQL {version}" if version else "PostgreSQL"
    filesystems = f" ({listing(recording.filesystems)})" if recording.filesystems else ""
    host = f" on {name}" if (name := host_name(recording)) else ""
    return f"{server}{host}, Linux {recording.kernel}, in {recording.data_directory}{filesystems}"


def remarks(report: Report) -> list[str]:
    """What the recorders said, each once."""
    return list(dict.fromkeys(remark for recording in report.recordings for remark in recording.notes))


def device_traits(device: Device) -> list[str]:
    """The device's kind, I/O scheduler and write cache, where the kernel reports them."""
    scheduler = "no scheduler" if device.scheduler == "none" else device.scheduler
    cache = {True: "write cache", False: "no write cache", None: None}[device.write_cache]
    return [trait for trait in (device_kind(device), scheduler, cache) if trait]


def traffic_name(label: str, beside: bool = True) -> str:
    """The words for a Traffic.label in a sentence. `beside` says that it also names a checkpoint's data."""
    return {
        "wal": "WAL",
        "data": "other data" if beside else "data",
        "neighbour": "neighbours",
        "temporary": "temporary files",
    }.get(label, label)


def overview(checkpoints: list[Checkpoint]) -> list[str]:
    """How many checkpoints there were, how much they wrote, and the worst fsync. One's row has its sums."""
    sums = [_work(checkpoints), *_requests(checkpoints)] if len(checkpoints) > 1 else []
    return [*sums, *_longest_sync(checkpoints)] if sums or checkpoints[0].slowest_syncs else []


def spread(checkpoints: list[Checkpoint]) -> list[str]:
    """The usual checkpoint, for when there are too many to list."""
    whole = [each for each in checkpoints if each.complete and each.write_s is not None]
    if not (syncs := [each.sync_s for each in whole if each.sync_s is not None]):
        return []
    slow = sum(seconds >= SLOW_SYNC_S for seconds in syncs)
    return [
        f"Typically one wrote for {duration(median(each.write_s or 0 for each in whole))} and synced for "
        f"{duration(median(syncs))}; {count(slow) if slow else 'none'} synced for {SLOW_SYNC_S:g} s or more."
    ]


def alerts(report: Report) -> list[str]:
    """What to know before trusting the rest: calls that had not returned, losses and faults of the inputs."""
    calls = [call for recording in report.recordings for call in recording.open_calls]
    stuck = [open_call(c) for c in sorted(calls, key=lambda c: -c.at_least_s) if c.at_least_s >= STUCK_S]
    said = [*stuck[:_MOST_ALERTS_OF_A_KIND], *gaps(report.quality)]
    # A recording shows the stalls that a benchmark's summary cannot.
    if (run := report.throughput) and (run.series or not report.recordings):
        said += run.notes
    return list(dict.fromkeys([*said, *report.quality.warnings]))


def gaps(quality: Quality) -> list[str]:
    said = []
    if quality.lost_events:
        share = quality.lost_events / (quality.lost_events + quality.events) if quality.events else None
        said.append(
            f"The recorder lost {plural(quality.lost_events, 'event')}"
            f"{f' ({percent(share)})' if share else ''}, so counts are lower bounds."
        )
    if quality.truncated:
        said.append("The trace is truncated: the report covers it up to its last whole block.")
    return said


def open_call(call: OpenCall) -> str:
    """A sentence on a call that had not returned when the recording ended."""
    return (
        f"The {call.role}'s {call.call} of {call.name} had not returned when the recording ended: "
        f"at least {duration(call.at_least_s)}."
    )


def no_checkpoint(recording: Recording) -> list[str]:
    if not recording.whole:
        return ["No checkpoint ran in this part of the recording."]
    due = recording.next_checkpoint_in_s
    when = f" The next timed one was due {duration(due)} after it ended." if due and due > 0 else ""
    return [
        f"No checkpoint ran during the recording.{when}",
        "To wait for one: sudo ckpttrace record --checkpoints 1",
        "To request one (unpaced): sudo ckpttrace record --force-checkpoint",
    ]


def _work(checkpoints: list[Checkpoint]) -> str:
    kinds = Counter(checkpoint.kind for checkpoint in checkpoints)
    subject = listing([plural(amount, kind) for kind, amount in kinds.items()])
    if partial := sum(not checkpoint.complete for checkpoint in checkpoints):
        subject += " (partial)" if partial == len(checkpoints) else f" ({count(partial)} partial)"
    counts = [checkpoint.buffers for checkpoint in checkpoints if checkpoint.buffers is not None]
    if not counts:
        return f"{subject}, with no count of buffers."
    bound = len(counts) < len(checkpoints) or any(counted_in_part(c) or c.lost_events for c in checkpoints)
    return f"{subject} wrote {'at least ' if bound else ''}{plural(sum(counts), 'buffer')}."


def _requests(checkpoints: list[Checkpoint]) -> list[str]:
    traced = [c.io for c in checkpoints if c.io and c.io.requests and not c.lost_events]
    if not traced:
        return []
    requests, sent = sum(io.requests or 0 for io in traced), sum(io.bytes or 0 for io in traced)
    whose = (
        "" if len(traced) == sum(c.buffers != 0 for c in checkpoints) else f" of {count(len(traced))} of them"
    )
    return [f"The device took {size(sent)}{whose} in {plural(requests, 'request')}."]


def _longest_sync(checkpoints: list[Checkpoint]) -> list[str]:
    def where(checkpoint: Checkpoint) -> str:
        return f" in {checkpoint.kind} {checkpoint.number}" if len(checkpoints) > 1 else ""

    syncs = [(sync, checkpoint) for checkpoint in checkpoints for sync in checkpoint.slowest_syncs]
    syncs.sort(key=lambda pair: -pair[0].seconds)
    worst = max(checkpoints, key=lambda checkpoint: checkpoint.longest_sync_s or 0)
    longest, said = worst.longest_sync_s or 0, []
    counted = next(((sync, of) for sync, of in syncs if sync.in_sync_phase), None)
    if counted and (counted[1] is worst or counted[0].seconds > longest):
        said.append(
            f"The longest fsync took {sync_time(counted[0])}, on {counted[0].name}{where(counted[1])}."
        )
    elif longest:
        said.append(f"The longest fsync took {duration(longest)}{where(worst)}.")
    for sync, of in syncs[:1]:
        if not sync.in_sync_phase and sync.seconds > max(longest, SLOW_SYNC_S):
            said.append(f"Outside the sync phase, an fsync of {sync.name} took {sync_time(sync)}{where(of)}.")
    return said
