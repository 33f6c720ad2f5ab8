"""Short runs of the real recorder. What they write stays in memory."""

import json
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import msgspec

from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.diagnosis.report import Report
from ckpttrace.errors import Problem
from ckpttrace.record.directories import Directories, Target
from ckpttrace.record.doctor.types import Probe
from ckpttrace.record.memory_file import memory_file
from ckpttrace.record.preflight import find_recorder
from ckpttrace.record.recorder import RecorderOptions, describe_exit
from ckpttrace.report.build import build_report
from ckpttrace.trace.facts import Snapshot
from ckpttrace.trace.reader import Trace

TRIAL_S = 1
# Verifying the programs takes a fraction of a second, and far longer in an emulated guest.
_PATIENCE_S = 120


@dataclass(frozen=True)
class Probes:
    """What the recorder attached, and the optional probes that it could not."""

    attached: list[Probe]
    missing: list[str]


@dataclass(frozen=True)
class TrialRecording:
    """A recording that was made, and read back as `report` reads it."""

    probes: Probes
    snapshot: Snapshot
    report: Report | DirectoryReport


def try_kernel(options: RecorderOptions, target: Target | None = None) -> Probes:
    """Attach only the kernel's probes, which need no server. Raises Problem with the recorder's error."""
    with memory_file() as nothing:
        which = target.recorder_arguments if isinstance(target, Directories) else []
        return _run(["--try-kernel", *which, *options.arguments()], nothing, "tried")


def try_recording(target: Target, options: RecorderOptions) -> TrialRecording:
    """Record `target` for TRIAL_S seconds. Raises Problem with the recorder's error."""
    brief = replace(options, seconds=TRIAL_S, min_free=0)
    with memory_file() as trace:
        probes = _run([*target.recorder_arguments, *brief.arguments()], trace, "ready")
        path = f"/proc/self/fd/{trace.fileno()}"
        return TrialRecording(probes, Trace.open(path).snapshots[-1], build_report([path]))


def _run(arguments: Sequence[str], output: IO[bytes], awaited: str) -> Probes:
    with memory_file() as status:
        try:
            done = subprocess.run(
                [find_recorder(), f"--status-fd={status.fileno()}", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=None if "--verbose" in arguments else subprocess.PIPE,
                pass_fds=[status.fileno()],
                timeout=_PATIENCE_S,
            )
        except subprocess.TimeoutExpired:
            message = f"the recorder had not finished after {_PATIENCE_S} s"
            raise Problem(message, "see whether the server's disk hangs, in `dmesg`") from None
        status.seek(0)
        events: dict[str, Any] = {}
        for line in status:
            with suppress(ValueError):
                event = json.loads(line.decode(errors="backslashreplace"))
                events[event["event"]] = event
    if error := events.get("error"):
        raise Problem(error["message"], error["hint"])
    if done.returncode or "attached" not in events.get(awaited, ()):
        said = (done.stderr or b"").decode(errors="backslashreplace").strip()
        raise Problem(
            f"the recorder {describe_exit(done.returncode)} before it was done" + f":\n{said}" * bool(said),
            "install ckpttrace again, so that its recorder is of the same release",
        )
    return msgspec.convert(events[awaited], Probes)
