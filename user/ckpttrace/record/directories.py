"""The directories that --dir names, for tracing any program that writes there."""

import os
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.record.cluster import Cluster
from ckpttrace.units import listing

# As MAX_ROOTS in bpf/events.h.
_MOST = 64


@dataclass(frozen=True)
class Directories:
    paths: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"whoever writes under {listing(self.paths)}"

    @property
    def recorder_arguments(self) -> list[str]:
        return [f"--dir={path}" for path in self.paths]


Target = Cluster | Directories


def find_directories(given: Sequence[str]) -> Directories:
    """Each directory once, with the disks that are mounted beneath it. Their contents are never listed."""
    found: dict[tuple[int, int], str] = {}
    for path in (each for path in given for each in [_checked(path), *_mounted_under(path)]):
        status = os.stat(path)
        found.setdefault((status.st_dev, status.st_ino), path)
    if len(found) > _MOST:
        raise UsageProblem(
            f"these are {len(found)} directories and mounts beneath them, and at most {_MOST} can be traced",
            "name a common parent of those on one filesystem, or fewer of them",
        )
    return Directories(tuple(found.values()))


def _checked(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError as error:
        raise Problem(f"cannot trace {path!r}: {error.strerror}", "name a directory that exists") from None
    if not stat.S_ISDIR(status.st_mode):
        raise Problem(f"{path} is not a directory", "name the directory that holds it")
    if os.path.samestat(status, os.stat("/")):
        raise Problem(
            "--dir does not take /, where every program is a writer and none a neighbour",
            "name the directory that holds the data",
        )
    # A link that /proc/PID/root passes through leads elsewhere once it is resolved.
    whole = os.path.realpath(path)
    return (
        whole if os.path.exists(whole) and os.path.samestat(os.stat(whole), status) else os.path.abspath(path)
    )


def _mounted_under(path: str) -> list[str]:
    top, found = Path(_checked(path)), []
    for line in os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines():
        ours, _, filesystem = line.partition(" - ")
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), ours.split(" ")[4])
        if (
            top in Path(point).parents
            and filesystem.split(" ")[1].startswith("/dev/")
            and os.path.isdir(point)
        ):
            found.append(point)
    return found
