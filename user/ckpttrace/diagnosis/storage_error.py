"""The finding for a read, write or sync that failed. It outranks every other finding."""

from ckpttrace import units
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Finding, Period
from ckpttrace.kernel.failures import SHORT_WRITE, Failure

_MOST_LISTED = 4
_FULL = ("No space left on device", "Disk quota exceeded", "Quota exceeded", SHORT_WRITE)
_MAKE_ROOM = (
    "Make room, or enlarge the filesystem. Never delete files in pg_wal: look for a failing archive_command, "
    "a stale replication slot, temporary files and old logs."
)
_SPILL = "It was a query's temporary files that found no room: temp_file_limit bounds those."
_REPAIR = (
    "Read the kernel's log with dmesg, and check the device and the filesystem. Make sure of a good backup "
    "before any repair, and check the data afterwards. No checkpoint setting helps."
)


def findings(report: Report) -> list[Finding]:
    """A list with the one finding for all failures, or an empty one."""
    traced = [failure for recording in report.recordings for failure in recording.failures]
    logged = [failure for failure in report.log.failures if failure.error] if report.log else []
    if not (failures := sorted(traced + logged, key=lambda each: (not each.panic, each.first_s or 0))):
        return []
    full = [*map(is_lack_of_space, failures)]
    spilled = all(full) and all("pgsql_tmp" in (failure.name or "") for failure in failures)
    temporary = sum(each.temporary_bytes for each in report.recordings) * any(full)
    beside = (
        f"Queries wrote {units.size(temporary)} of temporary files meanwhile: temp_file_limit bounds those."
    )
    blame = [_SPILL] if spilled else [beside] * bool(temporary)
    crashed = ", and the server crashed" * any(failure.panic for failure in failures)
    if report.log and report.log.start_failed:
        crashed = ", and the server did not start"
    damaged = any(failure.error == "Structure needs cleaning" for failure in failures)
    what = "The filesystem is damaged" if damaged else "The storage returned an error"
    given_up = [each.number for each in report.checkpoints if "abandoned" in each.partial]
    evidence = sentences(failures)
    if given_up:
        evidence.append(f"{units.plural(len(given_up), 'checkpoint')} failed.")
    timed = [(each.first_s, each.last_s) for each in traced if each.first_s and each.last_s]
    start_s, end_s = (
        min((first for first, _ in timed), default=0),
        max((last for _, last in timed), default=0),
    )
    return [
        Finding(
            cause="storage-error",
            confidence="proven",
            summary=f"{'The disk is full' if all(full) else what}{crashed}.",
            checkpoints=given_up,
            periods=[Period(start_s=start_s, seconds=end_s - start_s)] * bool(timed),
            evidence=evidence,
            # A trace and a log of the same time show the same failures.
            figures={"failures": max(sum(each.count for each in source) for source in (traced, logged))},
            advice=" ".join([_REPAIR] * (not all(full)) + blame + [_MAKE_ROOM] * any(full)),
        )
    ]


def is_lack_of_space(failure: Failure) -> bool:
    return failure.error in _FULL


def sentences(failures: list[Failure]) -> list[str]:
    evidence = [_sentence(failure) for failure in failures[:_MOST_LISTED]]
    if rest := failures[_MOST_LISTED:]:
        evidence.append(f"{units.count(sum(failure.count for failure in rest))} more failed in other ways.")
    return evidence


def _sentence(failure: Failure) -> str:
    which = "the first on " * (failure.count > 1)
    name = f" ({which}{failure.name})" * bool(failure.name and failure.name not in str(failure.error))
    when = f" at {units.moment(failure.first)}" * bool(failure.first)
    often = f", {units.count(failure.count)} times in all" * (failure.count > 1)
    article = (
        "An" if failure.operation[0] in "aeiou" or failure.operation.startswith(("fs", "fd", "ms")) else "A"
    )
    crash = " with a PANIC" * failure.panic
    operation = failure.operation.replace("extend", "extension of a file")
    return f"{article} {operation}{name} failed{crash}{when}{often}: {failure.error}."
