"""Name the cause of one waiter's part in a stall, and say what to change."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ckpttrace import units
from ckpttrace.diagnosis.directory.types import Cause, Holder
from ckpttrace.diagnosis.links import AT_DISK
from ckpttrace.diagnosis.types import Confidence
from ckpttrace.directory.disk_load import DiskLoad, Program
from ckpttrace.directory.holders import Hold
from ckpttrace.kernel import sleeps
from ckpttrace.kernel.disk_usage import SMALL_BYTES, DiskUsage

# With this share of the CPUs' time or of a disk's queue, a user has more than all the others twice over.
_MOST = 2 / 3
_SENT = {
    "sync": "which a sync sent at once",
    "flusher": "which the kernel's flusher sent",
    "sync_file_range": "which sync_file_range sent",
}
_LIMITS = {"wbps": lambda n: f"{units.size(n)}/s", "wiops": lambda n: f"{units.count(n)} writes a second"}


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """`links` are what the call waited for, each for the next."""

    cause: Cause
    confidence: Confidence
    summary: str
    holder: Holder
    advice: str
    links: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)


def explain(hold: Hold, limits: Mapping[str, int]) -> Explanation:
    """`limits` are the kernel's dirty limits."""
    user, load = hold.user, hold.load
    name, pid = (user.name, user.pid) if user else (None, None)
    if hold.kind == "frozen":
        return Explanation(
            cause="frozen-filesystem",
            confidence="proven",
            summary="The filesystem was frozen, as for a snapshot.",
            holder=Holder(kind="filesystem", name=name, pid=pid),
            links=["a frozen filesystem", *([f"{named(user)} to thaw it"] if user else [])],
            advice="Freeze it for less long or at a quiet hour. A sync just before the freeze shortens it.",
        )
    if hold.kind in ("cpu", "quota"):
        return Explanation(
            cause="cpu-shortage",
            confidence="proven" if not user or user.share >= _MOST else "likely",
            summary=f"{name} took the CPUs." if user else "Its control group had used up its CPU time.",
            holder=Holder(kind="cpu", name=name, pid=pid),
            links=["a CPU", f"{named(user)}, which took the CPUs"]
            if user
            else ["the next period of its CPU quota"],
            advice=f"Give {name} a lower cpu.weight, or CPUs of its own." if user else "Raise cpu.max.",
        )
    if hold.kind == "memory":
        return Explanation(
            cause="memory-shortage",
            confidence="likely",
            summary="The kernel had to free memory before a write could go on.",
            holder=Holder(kind="memory", name=name, pid=pid),
            links=["free memory", *([f"{named(user)}, which took the memory"] if user else [])],
            advice="Leave more memory for the page cache. In a container, raise memory.high and memory.max.",
        )
    return _at_disk(hold, load, limits) if load else _unexplained(hold)


def named(program: Program) -> str:
    about = [f"pid {program.pid}"] * bool(program.pid) + [f"a child of {program.parent}"] * bool(
        program.parent
    )
    return program.name + f" ({', '.join(about)})" * bool(about)


def _at_disk(hold: Hold, load: DiskLoad, limits: Mapping[str, int]) -> Explanation:
    disk = units.listing(load.disks) or "the disk"
    device, usage = Holder(kind="device", name=disk), load.usage if load.heavy else None
    link = AT_DISK[hold.kernel].format(disk) if hold.kernel in AT_DISK else f"the disk {disk}"
    if limit := load.limit:
        return Explanation(
            cause="device-limit",
            confidence="likely",
            summary=f"Its control group may write only {_LIMITS[limit.key](limit.per_s)} to "
            f"{limit.disk_name}.",
            holder=device,
            links=[f"the limit in {limit.file}"],
            advice=f"Raise {limit.key} in {limit.file}, or write less at a time.",
        )
    if usage:
        return _behind(hold, load, usage, link, limits)
    if hold.kernel == sleeps.THROTTLED:
        return _throttled(device, [link], [], limits)
    if load.busy < 1 / 2:
        return _unexplained(hold)
    return Explanation(
        cause="slow-device",
        confidence="likely",
        summary=f"{disk} was slow to answer, with no heavy load from this host.",
        holder=device,
        links=[link],
        advice="Look below this host: at a volume's credits, others who share the storage, and dmesg.",
    )


def _behind(
    hold: Hold, load: DiskLoad, usage: DiskUsage, link: str, limits: Mapping[str, int]
) -> Explanation:
    program, buffered = load.program, load.sender in _SENT
    who = "it" if load.own else named(program) if program else "an unknown program"
    verb = "read" if load.sender == "read" else "wrote"
    place = f" {'from' if verb == 'read' else 'to'} {load.path}" * bool(load.path)
    links = [
        link,
        f"{units.size(usage.bytes)} that {who} {verb}{place}"
        + (f", {_SENT[load.sender or '']}" if buffered else ""),
    ]
    evidence = [
        f"That was {units.plural(usage.requests, 'request')} averaging {units.size(usage.mean_bytes)}, and "
        f"{units.percent(usage.share)} of what the disk had before it."
    ]
    if ceiling := usage.ceiling:
        rate = (
            units.size(ceiling.per_s) if ceiling.unit == "bytes" else units.plural(ceiling.per_s, "request")
        )
        evidence.append(f"The disk held steady at {rate} a second.")
    holder = Holder(kind="program", name=program and program.name, pid=program and program.pid)
    if hold.kernel == sleeps.THROTTLED and (load.own or load.path):
        return _throttled(holder, links, evidence, limits)
    sure = (load.only_then or load.own) and usage.share >= _MOST and not hold.lossy
    cause: Cause
    if not (load.own or (buffered and load.path)):
        cause, summary = (
            "noisy-neighbour",
            f"Another program{f', {program.name},' if program else ''} took up the disk.",
        )
        advice = (
            f"Move {program.name if program else 'it'} to another disk or a quiet hour, or limit it with "
            "io.max."
        )
    elif buffered and load.sender != "sync_file_range":
        cause, summary = (
            "dirty-backlog",
            "Written pages piled up in the page cache and then went to the disk all at once.",
        )
        advice = _less_backlog(hold, load, usage, limits)
    else:
        cause, summary = (
            "device-limit",
            f"The disk could not keep up with the {'reads' if verb == 'read' else 'writes'}.",
        )
        advice = (
            "Keep fewer requests in flight or spread them over more time, or use a separate disk for them."
        )
    return Explanation(
        cause=cause,
        confidence="proven" if sure else "likely",
        summary=summary,
        holder=holder,
        links=links,
        evidence=evidence,
        advice=advice,
    )


def _less_backlog(hold: Hold, load: DiskLoad, usage: DiskUsage, limits: Mapping[str, int]) -> str:
    level = limits.get("cgroup_background_threshold_bytes") or limits.get("background_threshold_bytes")
    said = [
        f"Pace the writes to {load.path or 'that file'} with sync_file_range, a few MB at a time. Or lower "
        f"vm.dirty_background_bytes{f' (in effect {units.size(level)})' * bool(level)} to what the "
        "disk writes in the time that a sync may take. With either, the kernel has fewer writes to join."
    ]
    if load.path != hold.path and hold.path != "every file":
        said.append(f"A separate disk for {hold.path or 'the other files'} ends the contention.")
    if usage.mean_bytes < SMALL_BYTES / 2 and usage.adjacent_share < 1 / 2:
        said.append("The pages were scattered, so writing neighbours together would save requests.")
    return " ".join(said)


def _throttled(
    holder: Holder, links: list[str], evidence: list[str], limits: Mapping[str, int]
) -> Explanation:
    choices = (
        ("device_dirty_threshold_bytes", "the disk's max_bytes in /sys/class/bdi"),
        ("cgroup_dirty_threshold_bytes", "the control group's memory limit"),
        ("dirty_threshold_bytes", "vm.dirty_bytes"),
    )
    value, name = next(
        ((limits[key], name) for key, name in choices if key in limits), (None, "vm.dirty_bytes")
    )
    return Explanation(
        cause="dirty-throttling",
        confidence="proven",
        summary="The kernel put writers to sleep at its limit of dirty pages.",
        holder=holder,
        links=links,
        evidence=evidence,
        advice=f"Raise {name}{f' (it allows {units.size(value)} of dirty pages)' * bool(value)}, though more "
        "can then pile up for a sync. If the writing outruns the disk for long, only a faster disk helps.",
    )


def _unexplained(hold: Hold) -> Explanation:
    examined = hold.kind != "unexamined"
    return Explanation(
        cause="unexplained",
        confidence="possible",
        summary="No traced disk was busy enough to explain it." if examined else "This one was not examined.",
        holder=Holder(kind="unknown"),
        links=[f"the kernel ({hold.kernel})"] * bool(hold.kernel),
        advice="--at shows the kernel's stacks." if examined else "Choose its time with --since and --until.",
    )
