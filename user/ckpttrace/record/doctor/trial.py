"""Checks of what the trial recording saw, and of the probes that it lacked."""

from collections import defaultdict

from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.probes import FILESYSTEM_OF
from ckpttrace.kernel.types import Device
from ckpttrace.record.cluster import Cluster
from ckpttrace.record.directories import Target
from ckpttrace.record.doctor.attempts import TRIAL_S, Probes, TrialRecording
from ckpttrace.record.doctor.types import Check
from ckpttrace.units import listing, plural

_NEWER = "boot a newer kernel, or the distribution's own"
# By the start of a probe's name: what is lost without it, and the remedy.
_COSTS: dict[tuple[str, ...], tuple[str, str]] = {
    ("jbd2_",): ("ext4's journal commits are unknown", _NEWER),
    ("xfs_",): ("xfs's log forces are unknown", _NEWER),
    ("block_bio_remap",): ("pages cannot be followed through NVMe multipath or md RAID 0", _NEWER),
    ("writeback_dirty_inode",): ("a neighbour's buffered writes have no name", _NEWER),
    ("writeback_dirty_",): ("writes through a mapping show only in the block layer", _NEWER),
    ("io_", "msync"): ("those calls are not shown, though their pages and requests are", _NEWER),
    ("writeback_",): ("the flusher's passes are unknown", _NEWER),
    ("balance_dirty_pages",): ("the throttling of writers is unknown", _NEWER),
    ("task-iterator",): ("waits are not sampled, so few have a holder", _NEWER),
    ("process-memory",): (
        "waits are known only from SQL, with no holders",
        "let root trace processes: see kernel.yama.ptrace_scope",
    ),
    ("sched_waking",): ("the holders of LWLocks are unknown", _NEWER),
    ("failed-transactions",): ("errors are not counted", "use a binary that exports AbortCurrentTransaction"),
    ("naps",): ("the checkpointer's naps are unknown", "use a binary that exports WaitEventSetWait"),
    ("disks beyond", "tablespaces beyond"): ("their I/O is not traced", "there is none: the limit is fixed"),
}
_OTHER = ("what is measured there is unknown", "--verbose shows what the kernel answered")


def describe(target: Target, recorded: TrialRecording) -> list[Check]:
    quality = recorded.report.quality
    text = f"It recorded for {TRIAL_S} s and read the trace back: {plural(quality.events, 'event')}"
    if quality.lost_events:
        text += f", and {plural(quality.lost_events, 'event')} lost."
        fix = "give a larger --ring-size, such as 64M"
        checks = [Check(area="trial", name="recording", status="gap", text=text, fix=fix)]
    else:
        checks = [Check(area="trial", name="recording", status="ok", text=f"{text}, none lost.")]
    # An idle device is left out: that both counted zero requests proves nothing.
    busy = [one for one in recorded.report.devices if one.diskstats and one.diskstats.write_requests]
    checks += [_agreement(device) for device in busy if device.agreement]
    calls = quality.kept_by_kind.get("call")
    if not (isinstance(target, Cluster) and isinstance(recorded.report, Report)):
        text = (
            f"It saw {plural(calls, 'write or sync')}." if calls else "Nothing was written there meanwhile."
        )
        checks.append(Check(area="trial", name="calls", status="ok" if calls else "unknown", text=text))
    elif not calls:
        text = "The server wrote nothing meanwhile, so its probes were not seen to fire."
        text += " A forced checkpoint would show them, but it writes at full speed."
        # The fix omits sudo, which would not find a virtualenv's command. `record` calls sudo itself.
        fix = f"ckpttrace record -p {target.postmaster.pid} --force-checkpoint"
        checks.append(Check(area="trial", name="calls", status="unknown", text=text, fix=fix))
    elif any(each.wal.flush.count > 1 and not each.wal.write_calls for each in recorded.report.recordings):
        text = "It saw the server sync its WAL, but not write it, so a report would miss the server's writes."
        fix = "report this as a fault, with the system calls that `strace -c -p` shows for the WAL writer"
        checks.append(Check(area="trial", name="calls", status="gap", text=text, fix=fix))
    else:
        text = f"It saw {plural(quality.kept_by_kind['call'], 'write or sync call')} on the cluster's files."
        checks.append(Check(area="trial", name="calls", status="ok", text=text))
    return checks


def missing_probes(probes: Probes, recorded: TrialRecording | None) -> list[Check]:
    if recorded:
        missing = recorded.report.quality.missing_probes
    else:
        missing = [name for name in probes.missing if name not in FILESYSTEM_OF]
    groups = defaultdict(list)
    # The check of the server's version speaks of its layouts.
    for name in (name for name in missing if name != "server-layouts"):
        groups[next((cost for start, cost in _COSTS.items() if name.startswith(start)), _OTHER)].append(name)
    return [
        Check(
            area="kernel",
            name="missing",
            status="gap",
            text=f"No probe on {listing(names)}: {lost}.",
            fix=fix,
        )
        for (lost, fix), names in groups.items()
    ]


def _agreement(device: Device) -> Check:
    text = f"Its {plural(device.write_requests, 'write')} on {device.name}"
    if device.agreement == "differs":
        fix = "record for longer; if the report's Trust section says the same, distrust that disk's figures"
        text += " and /proc/diskstats disagree."
        return Check(area="trial", name="diskstats", status="gap", text=text, fix=fix)
    return Check(area="trial", name="diskstats", status="ok", text=f"{text} and /proc/diskstats agree.")
